import type { DesiredState, Emit, HostHooks, Replica, ReplicaRef, ServiceHistory, ServicePlan, Workload } from "#model";
import { currentWorkload, goalOf } from "#model";
import type { Host } from "#targets/shared/target";
import type { ContainerEvents } from "./replicas/events.ts";

/** What the services of one run know of each other. */
export interface HostRun {
  readonly host: Host;
  readonly emit: Emit;

  readonly events: ContainerEvents;
  /** The IDs of the replicas that ran when the run was planned. */
  readonly serving: ReadonlySet<string>;
  /** Replicas that gave a port up before their own service's step, with those that took it. */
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

export interface StopSettings {
  readonly workload?: Workload;
  readonly hooks?: HostHooks;
  /** Overrides `stop_grace_period`. */
  readonly graceMs?: number;
  /** Ctrl-C during a hook leaves the container running. */
  readonly interruptible?: boolean;
}

/** As in Compose, the wanted definition says how the present containers are stopped. */
export function stopSettings(run: ServiceRun, service: string): StopSettings {
  const goal = goalOf(run.desired, service);
  return {
    workload: goal?.workload ?? currentWorkload(run.history.current().services[service]),
    hooks: goal?.hooks,
  };
}
