import type { RolloutResult } from "#model/events";
import type { DesiredState, Goal } from "#model/goal";
import type { Findings, History, ServiceHistory } from "#model/history";
import type { ProjectPlan, ServicePlan } from "#model/plan";
import type { Replica, ReplicaDetails } from "#model/replica";
import type { Identity, Origin, Pinned, Workload } from "#model/workload";

export interface Assessment {
  readonly plan: ProjectPlan;
  /** The wish's goals, pinned where the target knows how they run. */
  readonly goals: readonly Goal[];
  readonly identities: Readonly<Record<string, Identity>>;
  /** What history is to remember of each service. */
  readonly findings: Readonly<Record<string, Findings>>;
  /** The project's replicas when the plan was made. */
  readonly replicas: readonly Replica[];
}

/** A service that runs in a way that history does not know. */
export interface Adoption {
  readonly workload: Workload;
  readonly pinned: Pinned;
  readonly origin: Origin;
  readonly count: number;
  readonly ready: boolean;
  readonly createdAt: number;
}

/** Services, each with the best guess at its workload. */
export type Hints = Readonly<Record<string, Workload | undefined>>;

/** For each image that runs and yet is gone, the ID of one that takes its place. */
export type StandIns = Readonly<Record<string, string>>;

/** Where a project runs. Order, history, hooks and the lock are the caller's. */
export interface Target {
  replicas(): Promise<Replica[]>;
  details(replica: Replica): Promise<ReplicaDetails>;
  /** Finds the given services where they run unknown to history. */
  adopt(hints: Hints, history: History): Promise<Adoption[]>;
  /** Keeps the images that the given services run from being deleted. */
  holdImages(hints: Hints, history: History): Promise<StandIns>;
  /** Plans, and changes nothing. Throws when the wish cannot be met. */
  assess(desired: DesiredState, history: History): Promise<Assessment>;
  /** Gets images and pins every goal that has work, touching nothing that runs. Returns the final plan. */
  prepare(desired: DesiredState, history: History, first: Assessment): Promise<Assessment>;
  /** Does the steps of the plan that belong to no one service. */
  begin(assessment: Assessment, history: History): Promise<void>;
  /** Carries out one service's part. There is no goal for a removal. */
  rollOut(
    plan: ServicePlan,
    goal: Goal | undefined,
    link: ServiceHistory,
    desired: DesiredState,
  ): Promise<RolloutResult>;
  /** Ends a run, however it went: keeps what the history needs, such as images, and lets the rest go. */
  end(history: History | undefined): Promise<void>;
  /** Removes what is left of the project once its services are gone. Never a volume. */
  dismantle(): Promise<void>;
  close(): void;
}
