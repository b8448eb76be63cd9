import type { Goal, Wish } from "../model/goal.ts";
import { currentRevision } from "../model/history.ts";
import type { ReplicaRef, ServicePlan } from "../model/plan.ts";
import type { Replica } from "../model/replica.ts";
import type { RolloutLink } from "../model/target.ts";
import type { Host } from "./host.ts";
import type { StopSettings } from "./lifecycle.ts";
import type { Watch } from "./watch.ts";

/** What the services of one run know of each other. */
export interface Run {
  readonly host: Host;
  readonly watch: Watch;
  /** The IDs of the replicas that ran when the run was planned. */
  readonly serving: ReadonlySet<string>;
  /** Replicas that gave a port up before their own service's turn, with the one that took it. */
  readonly evicted: Map<string, { readonly holder: Replica; readonly takers: readonly ReplicaRef[] }>;
  /** The copied files of replicas that could not be fenced and so were removed, by ID, in case they must come back. */
  readonly removed: Map<string, Readonly<Record<string, string>>>;
}

/** One service's part of a run. */
export interface Job extends Run {
  readonly plan: ServicePlan;
  readonly link: RolloutLink;
  readonly wish: Wish;
}

export const say = ({ host, plan }: Job, text: string): void =>
  host.emit({ type: "progress", service: plan.service, text });

export const goalOf = ({ wish }: Job, service: string): Goal | undefined =>
  wish.goals.find((goal) => goal.workload.name === service);

/** As in Compose, the wanted definition says how the present containers are stopped. */
export function stopSettings(job: Job, service: string): StopSettings {
  const goal = goalOf(job, service);
  return {
    workload: goal?.workload ?? currentRevision(job.link.history().services[service])?.workload,
    hooks: goal?.hooks,
  };
}
