// Swarm's objects as the Engine API has them. Only the fields that we read are named.
import type { Labels } from "../model/definition.ts";

export const NS_PER_MS = 1e6;

export interface MountSpec {
  readonly Type: string;
  readonly Source?: string;
  readonly Target: string;
  readonly ReadOnly?: boolean;
  readonly VolumeOptions?: {
    readonly Labels?: Labels;
    readonly DriverConfig?: { readonly Name?: string; readonly Options?: Labels };
    readonly [key: string]: unknown;
  };
  readonly [key: string]: unknown;
}

export interface FileSpec {
  readonly File?: { readonly Name: string; readonly UID: string; readonly GID: string; readonly Mode: number };
  readonly ConfigName?: string;
  readonly ConfigID?: string;
  readonly SecretName?: string;
  readonly SecretID?: string;
}

export interface ContainerSpec {
  readonly Image: string;
  readonly Labels?: Labels;
  readonly Command?: readonly string[];
  readonly Args?: readonly string[];
  readonly Env?: readonly string[];
  readonly TTY?: boolean;
  readonly Mounts?: readonly MountSpec[];
  readonly Configs?: readonly FileSpec[];
  readonly Secrets?: readonly FileSpec[];
  readonly StopGracePeriod?: number;
  readonly Healthcheck?: {
    readonly Test?: readonly string[];
    readonly Interval?: number;
    readonly StartPeriod?: number;
    readonly [key: string]: unknown;
  };
  readonly [key: string]: unknown;
}

export interface TaskSpec {
  readonly ContainerSpec: ContainerSpec;
  readonly Placement?: { readonly Constraints?: readonly string[]; readonly [key: string]: unknown };
  readonly Networks?: readonly { readonly Target: string; readonly [key: string]: unknown }[];
  readonly RestartPolicy?: {
    readonly Condition?: string;
    readonly MaxAttempts?: number;
    readonly [key: string]: unknown;
  };
  /** Raising it replaces every task. */
  readonly ForceUpdate?: number;
  readonly [key: string]: unknown;
}

export interface PortSpec {
  readonly Protocol?: string;
  readonly TargetPort: number;
  readonly PublishedPort?: number;
  readonly PublishMode?: string;
}

export interface UpdateSpec {
  readonly Parallelism: number;
  readonly Delay?: number;
  readonly Monitor?: number;
  readonly FailureAction?: string;
  readonly MaxFailureRatio?: number;
  readonly Order?: string;
}

export interface ServiceSpec {
  readonly Name: string;
  readonly Labels: Labels;
  readonly TaskTemplate: TaskSpec;
  readonly Mode: {
    readonly Replicated?: { readonly Replicas?: number };
    readonly Global?: object;
    readonly ReplicatedJob?: { readonly MaxConcurrent?: number; readonly TotalCompletions?: number };
    readonly GlobalJob?: object;
  };
  readonly UpdateConfig?: UpdateSpec;
  readonly RollbackConfig?: UpdateSpec;
  readonly EndpointSpec?: { readonly Mode?: string; readonly Ports?: readonly PortSpec[] };
}

export interface Service {
  readonly ID: string;
  readonly Version: { readonly Index: number };
  readonly UpdatedAt: string;
  readonly Spec: ServiceSpec;
  readonly UpdateStatus?: { readonly State?: string; readonly Message?: string };
}

export interface Task {
  readonly ID: string;
  readonly CreatedAt: string;
  readonly ServiceID: string;
  readonly Slot?: number;
  readonly NodeID?: string;
  readonly Spec: TaskSpec;
  readonly DesiredState: string;
  readonly Status: {
    readonly State: string;
    readonly Timestamp: string;
    readonly Err?: string;
    readonly ContainerStatus?: { readonly ContainerID?: string; readonly ExitCode?: number };
    readonly PortStatus?: { readonly Ports?: readonly PortSpec[] };
  };
  readonly NetworksAttachments?: readonly {
    readonly Network: { readonly ID: string; readonly Spec: { readonly Name: string } };
    readonly Addresses?: readonly string[];
  }[];
}

export interface SwarmNode {
  readonly ID: string;
  readonly Spec: { readonly Role: string; readonly Availability: string; readonly Labels?: Labels };
  readonly Status: { readonly State: string; readonly Addr?: string };
  readonly Description?: {
    readonly Hostname?: string;
    readonly Platform?: { readonly Architecture?: string; readonly OS?: string };
    readonly Engine?: { readonly Labels?: Labels };
  };
}

/** A config or a secret. */
export interface StoredObject {
  readonly ID: string;
  readonly Spec: { readonly Name: string; readonly Labels?: Labels };
}

export const isJob = ({ Mode }: ServiceSpec): boolean => Boolean(Mode.ReplicatedJob ?? Mode.GlobalJob);

export const onEveryNode = ({ Mode }: ServiceSpec): boolean => Boolean(Mode.Global ?? Mode.GlobalJob);
