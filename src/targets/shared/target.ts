import type { DockerCli, Engine } from "#docker";
import type { Self } from "#history/lock";
import type { HookSetting } from "#hooks/host-command";
import type {
  Assessment,
  Container,
  DesiredState,
  Emit,
  Goal,
  History,
  Objects,
  OneOff,
  Origin,
  Pinned,
  PinnedGoal,
  Pod,
  ProjectPlan,
  Replica,
  ReplicaDetails,
  ReplicaTraffic,
  ResourceStep,
  RolloutResult,
  ServiceDefinition,
  ServiceHistory,
  ServicePlan,
  StandIns,
  Task,
  Workload,
} from "#model";
import type { Located, Place } from "#sources/kubernetes/place";
import type { PodOwnerSpec } from "#sources/kubernetes/pod/template";

/** A service that runs in a way that history does not know. */
export interface Adoption {
  readonly workload: Workload;
  readonly pinned: Pinned;
  readonly origin: Origin;
  readonly count: number;
  readonly ready: boolean;
  readonly createdAt: number;
  /** What started it, for history. */
  readonly startedBy: string;
}

/** Services, each with the best guess at its workload. */
export type Hints = Readonly<Record<string, Workload | undefined>>;

/** Carries out one service's step. There is no goal for a removal. */
export type StepRunner = (step: ServicePlan, goal: Goal | undefined, history: ServiceHistory) => Promise<RolloutResult>;

/** An assessment that can be prepared, and then run. */
export interface Proposal extends Assessment {
  /** Gets images and pins every goal that has work, touching nothing that runs. Returns the final plan. */
  prepare(desired: DesiredState, history: History): Promise<Proposal>;
  /** Does the steps of the plan that belong to no one service. */
  begin(plan: ProjectPlan, desired: DesiredState, history: History): Promise<StepRunner>;
  /** Does those that come after the services. Resolves with the sites that came or went. Throws if one is not served. */
  conclude?(): Promise<readonly ResourceStep[] | undefined>;
}

export interface OneOffPlan {
  /** The risks that the user must accept. */
  readonly questions: readonly string[];
  /** Runs it on this process's input and output, and removes it. Resolves with its exit status. */
  run(): Promise<number>;
}

/** Where a project runs: one host or a Swarm. Order, history, hooks and the lock are the caller's. */
export interface Target {
  /** It has a gateway on every node, which finds the replicas that Swarm lists and is not steered. */
  readonly swarm?: boolean;
  replicas(): Promise<Replica[]>;
  details(replica: Replica): Promise<ReplicaDetails>;
  /** Looks up the container that a replica, or a pod's member, has on the engine that we talk to. */
  localContainers(): Promise<(id: string) => string | undefined>;
  /** Where the output of a replica, or of a pod's member, is read. A task stands for a container on another node. */
  logSource(id: string): Promise<Container | Task | undefined>;
  /** Calls back when one of the project's containers starts, until the signal. Absent where only polling tells. */
  onStart?(listener: () => void, signal: AbortSignal): void;
  readSecret(container: string, path: string): Promise<string>;
  /** The host ports that anything publishes, this project or another. */
  publishedPorts(): Promise<number[]>;
  /** Those of them that other namespaces' Services have, and with no `service`, the edge. */
  sharedPorts?(): Promise<{ readonly port: number; readonly project: string; readonly service?: string }[]>;

  /** Finds the given services where they run unknown to history. */
  adopt(hints: Hints, history: History): Promise<Adoption[]>;
  /** Keeps the images that the given services run from being deleted. */
  holdImages(hints: Hints, history: History): Promise<StandIns>;
  /** Adds to the goals what their surroundings ask of them. Throws for what it cannot give them. */
  adapt<T extends DesiredState>(desired: T): Promise<T>;
  /** Plans, and changes nothing. Throws when the desired state cannot be reached. */
  assess(desired: DesiredState, history: History): Promise<Proposal>;
  /** Ends a run, however it went: keeps what history needs, such as images, and lets the rest go. */
  end(history: History | undefined): Promise<void>;
  /** Removes what is left of the project once its services are gone. Never a volume. */
  dismantle(): Promise<void>;
  /** `references` are the images that the project's files name. */
  pruneImages(history: History, references: readonly string[], dryRun: boolean): Promise<Pruned[]>;

  /** The containers of `run`. */
  oneOffs(): Promise<Replica[]>;
  /** Plans a one-off container of a stored goal, and changes nothing. Throws if there can be none. */
  planOneOff(goal: PinnedGoal, oneOff: OneOff, history: History): Promise<OneOffPlan>;

  /** Has the service's gateways answer 503 with the page, or with none, pass requests on again. */
  maintain(service: string, page: string | undefined, history: History): Promise<void>;

  /** Refuses an object that has no meaning here. */
  checkObject?(object: Located): void;
  /** Refuses a pod that cannot run here. `at` is the manifest that has `spec`. */
  checkPod?(spec: PodOwnerSpec, pod: Pod, at: Place): void;
  /** Has running pods see the files of the `changed` ConfigMaps and Secrets. Absent where only new pods can. */
  updateFiles?(objects: Objects, changed: readonly string[]): Promise<void>;
  /** What the gateways among the `project`'s replicas have counted of the given ones, by ID. Undefined if none runs. */
  traffic?(
    replicas: readonly Replica[],
    project: readonly Replica[],
  ): Promise<ReadonlyMap<string, ReplicaTraffic> | undefined>;
  /** Refuses ports that a gateway could not publish here. */
  checkGatewayPorts?(service: string, definition: ServiceDefinition): void;
  close?(): void;
}

/** One project on one engine, for the length of a command. */
export interface Host {
  readonly project: string;
  readonly engine: Engine;
  readonly cli: DockerCli;
  readonly self: Self;
  readonly emit: Emit;
  /** Aborts on Ctrl-C, or when the lock is lost. Reverting ignores it. */
  readonly signal: AbortSignal;
  readonly hooks: HookSetting;
}

export interface Pruned {
  readonly id: string;
  readonly tags: readonly string[];
}

/** `ORCHESTRATE_GATEWAY_IMAGE`, which also has the tools for a pod's sandbox. */
export const chosenGatewayImage = ({ cli }: Host): string | undefined => cli.env.ORCHESTRATE_GATEWAY_IMAGE || undefined;
