// All that the loop knows of the world. The host has the real drivers and routers, and the tests have fakes.
import type {
  CanaryState,
  Emit,
  PinnedGoal,
  Policy,
  PrivateData,
  Replica,
  ReplicaFailure,
  ReplicaRef,
  ServiceHistory,
  ServicePlan,
} from "#model";
import type { Clock, Counts, TimedCounts } from "#util";

export interface ReplicaRequest {
  readonly number: number;
  /** The replica whose number, volumes and networks it takes over. */
  readonly predecessor?: Replica;
  /** The service's replicas now. */
  readonly others: readonly Replica[];
  /** How many are being created at once. */
  readonly together: number;
  readonly canary?: boolean;
}

export interface Readiness {
  /** It exited with status 0, which is all that it was meant to do. */
  readonly finished: boolean;
  /** How long after its start it first passed its health check. */
  readonly readyMs?: number;
}

/** Makes and runs the replicas of one service. A `Problem` from a step on a new replica fails that replica alone. */
export interface ReplicaDriver {
  /** The service's replicas, and those of the services whose containers it shares. */
  list(): Promise<Replica[]>;
  /** Does what can be done before the first replica is created. */
  prepare(): Promise<void>;
  create(request: ReplicaRequest): Promise<ReplicaRef>;
  start(replica: ReplicaRef): Promise<void>;
  /** Throws with the reason if it fails. */
  awaitReady(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Readiness>;
  /** Why a replica that was ready no longer is. */
  check(replica: ReplicaRef): Promise<string | undefined>;
  /** Whether an event has come since its last check. Events can be lost. */
  hasNewEvents(replica: ReplicaRef): boolean;
  /** Adds what the user needs to see of a failed replica. */
  diagnose(replica: ReplicaRef, reason: string): Promise<ReplicaFailure>;
  stop(replica: ReplicaRef): Promise<void>;
  /** Stops a replica so that no reboot starts it. If it is `fenced`, nothing else can either. */
  suspend(replica: Replica, fenced: boolean): Promise<void>;
  /** Ends a suspension, and leaves the replica stopped. */
  release(replica: Replica): Promise<void>;
  /** Has a replica serve again, or a copy of it. */
  resume(replica: Replica): Promise<void>;
  /** Those of the replicas that nobody else has removed. */
  remaining(replicas: readonly Replica[]): Promise<Replica[]>;
  /** Stops a new replica and removes it. */
  discard(replica: ReplicaRef): Promise<void>;
  /** Removes stopped replicas, and never their volumes. */
  remove(replicas: readonly Replica[]): Promise<void>;
  /** Names the replicas 1 to N, but for those `aside`. */
  rename(aside: readonly string[], succeeded: boolean): Promise<void>;
  /** The replicas of other services that still hold a port, an address or data that the plan gives to this one. */
  holders(): Promise<Replica[]>;
  /** Records that `takers` now have what the holder had. */
  handOver(holder: Replica, takers: readonly ReplicaRef[]): Promise<void>;
}

/** Whatever sends requests to the service's replicas. */
export interface Router {
  open(): Promise<void>;
  /** From now on the replica gets requests whenever it runs, whatever becomes of this process. */
  admit(replica: ReplicaRef, canary?: boolean): Promise<void>;
  /** Ends a replica's drain. One that was never admitted still gets nothing. */
  readmit(replica: ReplicaRef): Promise<void>;
  /** Takes a drained replica's admission back for good. */
  expel(replica: ReplicaRef): Promise<void>;
  /** Sends the replica nothing new until the rollout ends, and waits for its requests to finish. */
  drain(replica: ReplicaRef): Promise<void>;
  /** Takes up the addresses of the replicas that run now. */
  refresh(): Promise<void>;
  /** How long it needs to notice new replicas, before these old ones may stop. */
  noticeMs(outgoing: readonly Replica[]): number;
  close(): Promise<void>;
}

export interface ReplicaReading extends TimedCounts {
  /** The requests that it has taken, answered or not. */
  readonly taken: number;
  /** It is meant to get a share of the requests, even if it is too sick to take any just now. */
  readonly offered: boolean;
}

export interface Reading {
  /** What each replica has answered since the rollout began, by ID. */
  readonly replicas: ReadonlyMap<string, ReplicaReading>;
  /** The time since the last request. */
  readonly idleMs: number;
}

/** The part of a router that counts responses and shares requests out. It works while the router is open. */
export interface Traffic {
  readonly openedAt?: number;
  /** What each replica had answered before this rollout. Undefined if nothing reads the service's responses. */
  before(): ReadonlyMap<string, Counts> | undefined;
  /** Also carries out what `throttle` and `withdraw` have asked for. */
  read(): Promise<Reading>;
  /** From now on there is a reading several times a second. */
  onReading(listener: (reading: Reading) => void): void;
  /** Gives these replicas about this fraction of the requests, from before they are admitted. With none, all get the same. */
  throttle(replicas: readonly ReplicaRef[], share: number): void;
  /** Begins their drain. */
  withdraw(replicas: readonly ReplicaRef[]): void;
  /** Gives the canary its share, whatever becomes of this process. */
  split(canary: CanaryState): Promise<void>;
}

export interface Checkpoint {
  /**
   * In a batch: old replicas are about to stop first, the new ones are ready, they have traffic, a wait after that is over,
   * the old have stopped.
   * Then the next batch or a canary's next step is due, the whole is being verified, or all is done.
   */
  readonly at: "stopping" | "ready" | "admitted" | "waited" | "stopped" | "between batches" | "verifying" | "end";
  /** The replicas that served when the rollout began, and that it replaces. */
  readonly old: readonly ReplicaRef[];
  /** The new replicas that have passed, and those of them that are of the batch under way. */
  readonly passed: readonly ReplicaRef[];
  readonly batch: readonly ReplicaRef[];
}

export type Decision =
  | { readonly verdict: "go" }
  /** No further batch begins, and the rollout ends as paused. */
  | { readonly verdict: "hold" }
  /** These replicas have failed. `failure_action` says what that means for the rest. */
  | {
      readonly verdict: "abort";
      readonly faults: readonly Fault[];
    };

export interface Fault extends Pick<ReplicaFailure, "reason" | "hint" | "responses"> {
  readonly replica: ReplicaRef;
}

export type Gate = (checkpoint: Checkpoint) => Promise<Decision>;

export interface RolloutContext {
  readonly plan: ServicePlan;
  readonly goal: PinnedGoal;
  readonly policy: Policy;
  /** The data that each replica has to itself. */
  readonly data?: PrivateData;
  /** Nothing checks a new replica, and no other service waits for it to be healthy. */
  readonly unchecked: boolean;
  /** The IDs of the replicas that ran when the run was planned. */
  readonly serving: ReadonlySet<string>;
  readonly driver: ReplicaDriver;
  readonly router: Router;
  readonly traffic: Traffic;
  readonly gates: readonly Gate[];
  readonly clock: Clock;
  readonly history: ServiceHistory;
  readonly emit: Emit;
  /** Aborts on Ctrl-C, or when the lock is lost. Reverting does not heed it. */
  readonly signal: AbortSignal;
}
