import type { CanaryStep, Order, Ordinals } from "./workload.ts";

/** One policy for every rollout: Compose's `order` and `parallelism` are translated into it. */
export interface Policy {
  /** How many replicas may run beyond the count. */
  readonly surge: number;
  /** How many of the count may be missing. */
  readonly unavailable: number;
  readonly delayMs: number;
  /** Old replicas stay until every batch has passed, so that they can be put back. */
  readonly keepOld: boolean;
  /** Old replicas stop batch by batch all the same, and are removed once the new ones have run for this long. */
  readonly verifyMs?: number;
  /** A replica and its successor must never run at once, whoever starts them. */
  readonly exclusive?: boolean;
  /** Each slot keeps its number, and they take their turns by it. */
  readonly ordinals?: Ordinals;
}

export interface ReplicaRef {
  readonly id: string;
  readonly name: string;
}

/** What happens to one slot of a service: a replica comes, one goes, or both. */
export interface Move {
  readonly number: number;
  /** A replica to create, or one that an earlier run started and did not see pass. */
  readonly incoming?: "new" | ReplicaRef;
  readonly outgoing?: ReplicaRef;
  /** The outgoing replica stops before any of the batch starts. */
  readonly stopFirst: boolean;
  readonly canary?: true;
}

/** What comes before the first batch. The canary's replicas go once all batches have passed. */
export interface CanaryPlan {
  /** Replicas of another canary, which go first. */
  readonly sweep: readonly ReplicaRef[];
  readonly moves: readonly Move[];
  /** The steps that are left, and the index of the first of them. */
  readonly steps: readonly CanaryStep[];
  readonly first: number;
}

export interface RolloutPlan {
  /** Leftovers of earlier runs, removed before the first batch. */
  readonly sweep: readonly ReplicaRef[];
  readonly batches: readonly (readonly Move[])[];
  /** Removed when every batch has passed. */
  readonly retire: readonly ReplicaRef[];
}

export type Action = "skip" | "create" | "update" | "scale" | "run" | "reload" | "tidy" | "remove";

export interface ServicePlan extends RolloutPlan {
  readonly service: string;
  readonly action: Action;
  readonly causes: readonly string[];
  /** What runs differs from what is wanted. A one-shot runs either way. */
  readonly changed: boolean;
  /** What the step hangs on that only a real run can tell. */
  readonly condition?: string;
  readonly from: number;
  readonly to: number;
  readonly order?: Order;
  readonly policy?: Policy;
  readonly canary?: CanaryPlan;
  /** A `pause` recorded the change; only the count is acted on. */
  readonly held?: boolean;
  /** A one-shot runs in the container that it has, because another service shares that. */
  readonly reuses?: boolean;
  /** It is known to exit with status 0, which is then no failure. */
  readonly finishes?: boolean;
  readonly notes: readonly string[];
  /** The services that must be done first. */
  readonly after: readonly string[];
  /** Replicas of other services that hold a port, an address or data which this one needs. */
  readonly evicts: readonly (ReplicaRef & { readonly service: string; readonly forData?: boolean })[];
  /** The IDs of its own replicas that another service evicts, and that it therefore leaves running. */
  readonly yields: readonly string[];
  /** Services whose nginx is reloaded when this one's addresses change. */
  readonly reloads: readonly string[];
  /** The same, for the containers of other projects. */
  readonly foreignReloads?: readonly ReplicaRef[];
  /** Services that are replaced once this one has been. */
  readonly restarts: readonly string[];
}

export interface ResourceStep {
  readonly kind: "network" | "volume" | "image" | "file" | "folder" | "project" | "site";
  readonly name: string;
  /** `need`: there is no way to get it, so it must be there by the time that the plan is carried out. */
  readonly action: "create" | "replace" | "remove" | "pull" | "build" | "send" | "need";
  readonly cause: string;
}

export interface ProjectPlan {
  readonly project: string;
  readonly resources: readonly ResourceStep[];
  /** In the order in which they begin. */
  readonly services: readonly ServicePlan[];
  /** Risks that the user must accept first. */
  readonly questions: readonly string[];
}

export const changesEdge = ({ resources }: ProjectPlan): boolean =>
  resources.some(({ kind }) => kind === "site" || kind === "project");

export const startsAny = (batch: readonly Move[]): boolean => batch.some((move) => move.incoming === "new");

export const startsReplicas = (plan: RolloutPlan): boolean => plan.batches.some(startsAny);

/** Old replicas go on serving until every batch has passed. */
export const keepsServing = ({ keepOld, verifyMs }: Policy): boolean => keepOld && !verifyMs;

export const emptyPlan = (service: string, action: Action): ServicePlan => ({
  service,
  action,
  causes: [],
  changed: action !== "skip",
  from: 0,
  to: 0,
  sweep: [],
  batches: [],
  retire: [],
  notes: [],
  after: [],
  evicts: [],
  yields: [],
  reloads: [],
  restarts: [],
});

/** It runs the goal's configuration, which may be a new one. */
export const deploysVersion = (action: Action | undefined): boolean =>
  action === "create" || action === "update" || action === "run";

export const stepOf = ({ services }: ProjectPlan, name: string): ServicePlan | undefined =>
  services.find(({ service }) => service === name);

export const toRef = ({ id, name }: ReplicaRef): ReplicaRef => ({ id, name });
