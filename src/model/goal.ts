import type { Findings, FormerVolume } from "./history.ts";
import type { ProjectPlan } from "./plan.ts";
import type { Objects, Spot } from "./pod.ts";
import type { Replica } from "./replica.ts";
import type { Usage } from "./storage.ts";
import type { Analysis, Identity, Origin, Pinned } from "./workload.ts";

/** What is wanted of one service. Every command that changes something comes down to a list of these. */
export interface Goal extends Usage {
  readonly origin: Origin;
  /** Set for a stored revision; a goal from a file gets it when the target has prepared it. */
  readonly pinned?: Pinned;
  /** The values of its secrets, by key, as far as they are known. */
  readonly secrets: Readonly<Record<string, string>>;
  readonly hooks: HostHooks;
  /** Why every replica is to be replaced, changed or not. */
  readonly force?: string;
  /** `--pull` is not meant for it. */
  readonly keepsImage?: boolean;
  /** Replace no replica; only reach the count. */
  readonly scaleOnly?: boolean;
  /** Stop when this many replicas are new. */
  readonly pauseAfter?: number;
  /** The share of `--canary`, which takes the place of the file's steps. */
  readonly canaryShare?: number;
  /** What flags say, over the workload's own settings. */
  readonly analysis?: Analysis;
  /** It was not asked for, and is touched only if a service that it depends on is replaced. */
  readonly follower?: boolean;
  /** It is an undo: its image may be older than its data, and a secret whose old value is gone takes today's. */
  readonly goesBack?: boolean;
  /** For an undo: the anonymous volumes that the revision's replicas had, where later ones got others. */
  readonly formerVolumes?: readonly FormerVolume[];
  /** New replicas get new anonymous volumes, and not those of their predecessors. */
  readonly renewsVolumes?: boolean;
  readonly nameTemplate?: string;
  /** The services whose steps must be done first. */
  readonly after?: readonly string[];
  readonly notes?: readonly string[];
}

export type PullPolicy = "always" | "missing" | "never";

export interface DesiredState {
  readonly goals: readonly Goal[];
  /** Services to remove, with the cause. */
  readonly removals: Readonly<Record<string, string>>;
  /** Removed services get their own `stop_grace_period`, not the default. */
  readonly ownGrace?: boolean;
  /** Pairs of services, the first of which goes before the second, even if it depends on it. */
  readonly order?: readonly (readonly [string, string])[];
  readonly pull?: PullPolicy;
  /** Pulls and builds are done, so none is planned. */
  readonly fetched?: boolean;
  /** Build every image that has a `build` section. */
  readonly rebuild?: boolean;
  /** Images and the project's files come from this machine. */
  readonly send?: boolean;
  /** Builds the images of the given services. Only a deploy from files has it. */
  readonly build?: (services: readonly string[]) => Promise<void>;
  /** The namespace's ConfigMaps, Secrets and claims, if they are about to change. */
  readonly objects?: Objects;
  /** The objects that the command applies, by key. */
  readonly applied?: Readonly<Record<string, Spot>>;
}

export interface HostCommand {
  /** Its key in the file, such as `x-pre-stop-host-command`. */
  readonly key: string;
  readonly script: string;
  readonly detached: boolean;
}

/** Commands for the deployer's machine. They come from files there, and are never stored. */
export interface HostHooks {
  readonly preDeploy?: HostCommand;
  readonly postDeploy?: HostCommand;
  readonly healthcheck?: HostCommand;
  readonly preStop?: HostCommand;
  readonly postStop?: HostCommand;
}

export const HOOK_FIELDS = ["ContainerID", "ContainerShortID", "ContainerIP", "ProjectName", "ServiceName"] as const;

export const NAME_FIELDS = ["ProjectName", "ServiceName", "InstanceID"] as const;

export const DEFAULT_NAME_TEMPLATE = "{{.ProjectName}}-{{.ServiceName}}-{{.InstanceID}}";

export type PinnedGoal = Goal & { readonly pinned: Pinned };

export interface Assessment {
  readonly plan: ProjectPlan;
  /** The goals, pinned where the target knows how they run. */
  readonly goals: readonly Goal[];
  readonly identities: Readonly<Record<string, Identity>>;
  /** What history is to remember of each service. */
  readonly findings: Readonly<Record<string, Findings>>;
  /** The project's replicas when the plan was made. */
  readonly replicas: readonly Replica[];
}

/** An undo goes back to a version that has worked, and is not held up for a longer look. */
export const analysisOf = ({ workload, goesBack, analysis }: Goal): Analysis => ({
  ...workload.strategy,
  ...(goesBack && { verifyMs: undefined }),
  ...analysis,
});

/** It changes no version, and so leaves a canary as it is. */
export const isPassive = ({ scaleOnly, follower }: Goal): boolean => Boolean(scaleOnly || follower);

export const goalOf = ({ goals }: { readonly goals: readonly Goal[] }, service: string): Goal | undefined =>
  goals.find(({ workload }) => workload.name === service);

/** Services without `build` may run what another builds. */
export const isBuilt = (image: string, goals: readonly Goal[]): boolean =>
  goals.some(({ workload }) => workload.image === image && workload.definition.build);

/** How a one-off container differs from the service's replicas. */
export interface OneOff {
  /** Empty for the service's own. */
  readonly command: readonly string[];
  readonly entrypoint?: string;
  /** As `NAME=VALUE`. */
  readonly variables: readonly string[];
  readonly user?: string;
  readonly workdir?: string;
  readonly tty: boolean;
  /** It can write to none of the service's volumes and folders. */
  readonly readOnlyData: boolean;
}
