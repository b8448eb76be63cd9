import type { Emit } from "#model/events";
import { type DesiredState, goalOf } from "#model/goal";
import { currentWorkload, type ServiceHistory } from "#model/history";
import type { ReplicaRef, ServicePlan } from "#model/plan";
import type { Replica } from "#model/replica";
import type { Host } from "#targets/shared/target";
import type { StopSettings } from "./containers/lifecycle.ts";
import type { ContainerEvents } from "./replicas/events.ts";

/** What the services of one run know of each other. */
export interface HostRun {
  readonly host: Host;
  readonly emit: Emit;
  readonly events: ContainerEvents;
  /** The IDs of the replicas that ran when the run was planned. */
  readonly serving: ReadonlySet<string>;
  /** Replicas that gave a port up before their own service's turn, with the one that took it. */
  readonly evicted: Map<string, { readonly holder: Replica; readonly takers: readonly ReplicaRef[] }>;
  /** The copied files of replicas that could not be fenced and so were removed, by ID, in case they must come back. */
  readonly removed: Map<string, Readonly<Record<string, string>>>;
}

/** One service's part of a run. */
export interface ServiceRun extends HostRun {
  readonly plan: ServicePlan;
  readonly history: ServiceHistory;
  readonly desired: DesiredState;
}

/** As in Compose, the wanted definition says how the present containers are stopped. */
export function stopSettings(run: ServiceRun, service: string): StopSettings {
  const goal = goalOf(run.desired, service);
  return {
    workload: goal?.workload ?? currentWorkload(run.history.current().services[service]),
    hooks: goal?.hooks,
  };
}
