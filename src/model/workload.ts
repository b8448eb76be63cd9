import { failure, filterEntries } from "#util";
import type { Resources, ServiceDefinition } from "./definition.ts";
import type { ContainerConfig, EndpointConfig, HostConfig, ServiceSpec } from "./engine-api.ts";
import type { ImageIdentity } from "./images.ts";
import type { Manifest, Pod } from "./pod.ts";

export type Order = "start-first" | "stop-first";
export type FailureAction = "pause" | "rollback" | "continue";

/** An `update_config` or `rollback_config`. What the file leaves out stays unset where that makes a difference. */
export interface Pace {
  /** 0 is all at once. */
  readonly parallelism?: number;
  readonly delayMs: number;
  readonly order?: Order;
  readonly monitorMs?: number;
}

/** A Deployment's strategy: each is a number of pods, or a percentage of the count. */
export interface Limits {
  readonly maxSurge: number | string;
  readonly maxUnavailable: number | string;
  /** They are not the defaults. */
  readonly stated: boolean;
}

/** One stage of a canary. */
export interface CanaryStep {
  /** The percentage of requests that the canary gets. */
  readonly share: number;
  /** How long the step lasts. With none, it lasts until `rollout resume`. */
  readonly pauseMs?: number;
  /** A fraction. */
  readonly maxErrorRate?: number;
  readonly maxLatencyMs?: number;
}

/** How real traffic judges a rollout. A flag can say the same as the file. */
export interface Analysis {
  /** On, unless it is false. */
  readonly trial?: boolean;
  readonly retryOnOld?: boolean;
  readonly verifyMs?: number;
}

/** How pods come and go that each have an ordinal for life. */
export interface Ordinals {
  /** This many of the lowest keep their version. */
  readonly partition: number;
  /** A pod is added or removed without waiting for its neighbour. */
  readonly parallel: boolean;
}

export interface Strategy extends Analysis {
  readonly ordinals?: Ordinals;
  /** A pod keeps its version until it is deleted. */
  readonly onDelete?: boolean;
  readonly canary?: readonly CanaryStep[];
  /** Takes the place of the order and parallelism of `update`. */
  readonly limits?: Limits;
  readonly update: Pace;
  readonly rollback: Pace;
  readonly onFailure: FailureAction;
  readonly maxFailureRatio: number;
  /** `x-healthcheck-wait` */
  readonly upForMs?: number;
  /** `x-wait-after-healthy` */
  readonly afterReadyMs?: number;
  /** `x-pre-stop-command`, which runs in the container. */
  readonly preStopScript?: string;
}

export const DEFAULT_DELAY_MS = 10_000;
export const DEFAULT_MONITOR_MS = 5000;
export const DEFAULT_GRACE_MS = 10_000;
export const DEFAULT_HISTORY_LIMIT = 10;

export const DEFAULT_STRATEGY: Strategy = {
  update: { delayMs: DEFAULT_DELAY_MS },
  rollback: { delayMs: DEFAULT_DELAY_MS },
  onFailure: "pause",
  maxFailureRatio: 0,
};

/** Where a service's files were, as Compose writes it in its labels. */
export interface Origin {
  readonly directory: string;
  readonly files: readonly string[];
  readonly envFiles: readonly string[];
}

/** A file or folder that `--send` has put in a volume, which containers mount in its place. */
export interface SentPath {
  readonly kind: "config" | "secret" | "mount";
  /** On the machine that sent it. */
  readonly source: string;
  readonly target: string;
  readonly folder: boolean;
  /** Keyed, like that of a copied file. */
  readonly digest: string;
  readonly volume: string;
}

/** One service, complete in itself. History stores it, so it holds no secret's value and no host command. */
export type Workload = ComposeWorkload | PodWorkload | ServiceWorkload;

interface WorkloadBase {
  readonly name: string;
  readonly image: string;
  readonly definition: ServiceDefinition;
  /** Only those that the service uses. */
  readonly resources: Resources;
  readonly strategy: Strategy;
  readonly oneShot?: "declared" | "inferred";
  readonly historyLimit: number;
  /** The keys of the host commands that its file had, so that a run without the file can name them. */
  readonly hostHookKeys: readonly string[];
  /** Text of the definition that came from sensitive variables, so that output can hide it without the files. */
  readonly sensitive?: readonly string[];
  /** Text of the definition that came from an env file, whatever the variable's name. A diff hides it. */
  readonly fromEnvFiles?: readonly string[];
  readonly sent?: readonly SentPath[];
  /** Read back from a container that Compose made: the definition has only the main keys. */
  readonly reconstructed?: true;
  /** It runs on several machines, each with ports of its own. */
  readonly clustered?: true;
}

/** A service of a Compose file. Each replica is one container. */
export interface ComposeWorkload extends WorkloadBase {
  readonly kind: "Compose";
}

/** Each replica is a pod, whose main container `definition` describes. */
export interface PodWorkload extends WorkloadBase {
  readonly kind: "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "Pod";
  readonly manifest: Manifest;
  readonly pod: Pod;
  /** Its kind has no `replicas`, so its count is not the user's to set. */
  readonly fixedCount?: true;
  readonly job?: Job;
}

/** How a one-shot's pods run. Its count is that of the pods that must succeed. */
export interface Job {
  readonly parallelism: number;
  readonly backoffLimit: number;
  readonly deadlineMs?: number;
  /** For each try. */
  readonly podDeadlineMs?: number;
  /** A container that fails is started again in its pod, and not in a new one. */
  readonly inPlace: boolean;
}

/** The gateway that carries a Kubernetes Service. */
export interface ServiceWorkload extends WorkloadBase {
  readonly kind: "Service";
  readonly manifest: Manifest;
  /** Its backends: the deployments that its selector picks. Format 1 stores them under this name. */
  readonly fronts: readonly string[];
  /** The ports of a LoadBalancer that it does not publish, since another has them. */
  readonly pending?: readonly number[];
}

export const hasPods = (workload: Workload | undefined): workload is PodWorkload =>
  workload !== undefined && "pod" in workload;

export const podOf = (workload: Workload | undefined): Pod | undefined =>
  hasPods(workload) ? workload.pod : undefined;

export const jobOf = (workload: Workload | undefined): Job | undefined =>
  hasPods(workload) ? workload.job : undefined;

/** The replica of that number stays at its version when the template changes. */
export const isHeld = ({ strategy }: Workload, number: number): boolean =>
  Boolean(strategy.onDelete) || number <= (strategy.ordinals?.partition ?? 0);

export const manifestOf = (workload: Workload | undefined): Manifest | undefined =>
  workload?.kind === "Compose" ? undefined : workload?.manifest;

export const backendsOf = (workload: Workload | undefined): readonly string[] | undefined =>
  workload?.kind === "Service" ? workload.fronts : undefined;

/** What tells one replica set from another. */
export interface Identity extends ImageIdentity {
  /** Every config hash that is known to mean this configuration. The first is the one that we label replicas with. */
  readonly hashes: readonly string[];
  /** A keyed digest of each config and secret that is copied in, and of what was sent, by its path in the container. */
  readonly files: Readonly<Record<string, string>>;
}

/** A workload fixed to one image and one container specification, so that it can run again without the files. */
export interface Pinned extends Identity {
  readonly imageId: string;
  /** `name@sha256:…`, if a registry has the image. */
  readonly imageDigest?: string;
  /** The images of a pod's other containers, by container. */
  readonly others?: Readonly<Record<string, { readonly imageId: string; readonly imageDigest?: string }>>;
  /** The target's own specification of a replica. */
  readonly template: ContainerTemplate | SwarmTemplate;
}

/** Only a manifest's pod template belongs to a revision. The rest stays as it is now, also through an undo. */
export function withSettingsOf(current: Workload | undefined, workload: Workload): Workload {
  if (!hasPods(current) || !hasPods(workload) || current.kind === "Pod") return workload;
  return {
    ...workload,
    strategy: { ...current.strategy, upForMs: workload.strategy.upForMs },
    historyLimit: current.historyLimit,
    manifest: {
      ...current.manifest,
      spec: {
        ...current.manifest.spec,
        ...filterEntries(
          { ...workload.manifest.spec },
          (key, value) => /^(template|selector)$/.test(key) && Boolean(value),
        ),
      },
    },
    pod: { ...workload.pod, deadlineMs: current.pod.deadlineMs, toolsImage: current.pod.toolsImage },
  };
}

/** A container's specification, less all that belongs to one container. Another service's container is `service:NAME`. */
export interface ContainerTemplate {
  readonly Config: ContainerConfig;
  readonly HostConfig: HostConfig;
  readonly Endpoints: Readonly<Record<string, EndpointConfig>>;
}

export function containerTemplate({ template }: Pinned): ContainerTemplate {
  if ("Config" in template) return template;
  throw failure("This revision was made for a Swarm.");
}

export interface ImageFacts {
  /** What the nodes are told to run. */
  readonly reference: string;
  /** Its digest in a registry, or else its ID. */
  readonly id: string;
  readonly volumes: readonly string[];
  readonly hasCheck: boolean;
}

/** A Swarm service, less its count, pace and node. */
export interface SwarmTemplate {
  readonly spec: ServiceSpec;
  readonly image: ImageFacts;
}

export function swarmTemplate({ template }: Pinned): SwarmTemplate {
  if ("spec" in template) return template;
  throw failure("This revision was made for plain containers.");
}

export const MOST_REPLICAS = 10_000;
export const MOST_CANARIES = 32;
