// The Engine API's objects, from Docker's own SDK. History stores templates in these shapes.
import type * as Api from "@docker/node-sdk";

/** Read-only, and with plain strings for enums: Compose and newer engines pass values that the SDK does not list. */
type Plain<T> = T extends string
  ? string
  : T extends readonly (infer Item)[]
    ? readonly Plain<Item>[]
    : T extends object
      ? { readonly [K in keyof T]: Plain<T[K]> }
      : T;

/** The SDK makes every field optional. `Always` are those that the engine always sends, and `Own` replaces fields. */
type Shape<T, Always extends keyof T = never, Own = unknown> = Plain<
  Omit<T, Always | keyof Own> & { [K in Always]-?: NonNullable<T[K]> }
> &
  Readonly<Own>;

export type Healthcheck = Shape<Api.HealthConfig>;
export type RestartPolicy = Shape<Api.RestartPolicy, "Name">;
export type MountSpec = Shape<Api.Mount, "Type" | "Target">;
export type EndpointConfig = Shape<Api.EndpointSettings>;
export type ContainerConfig = Shape<Api.ContainerConfig, "Image" | "Labels">;
export type HostConfig = Shape<
  Api.HostConfig,
  "NetworkMode",
  { Mounts?: readonly MountSpec[]; RestartPolicy: RestartPolicy }
>;
export type ContainerRequest = Shape<
  Api.ContainerConfig,
  "Image",
  { HostConfig: Partial<HostConfig>; NetworkingConfig?: Shape<Api.NetworkingConfig> }
>;

/** What a listing and an inspection have in common. */
export interface Attachments {
  readonly Mounts?: readonly Shape<Api.MountPoint, "Type" | "Source" | "Destination" | "RW">[];
  readonly NetworkSettings: {
    readonly Networks: Readonly<Record<string, Shape<Api.EndpointSettings, "NetworkID" | "IPAddress">>> | null;
  };
}

type ProbeResult = Shape<Api.HealthcheckResult, "End" | "ExitCode" | "Output", { Start: string }>;
type ContainerState = Shape<
  Api.ContainerState,
  "Status" | "Running" | "Restarting" | "ExitCode" | "StartedAt" | "FinishedAt",
  { Health?: Shape<Api.Health, "Status", { Log: readonly ProbeResult[] | null }> }
>;
export type Container = Shape<
  Api.ContainerInspectResponse,
  "Id" | "Name" | "Image" | "RestartCount",
  Attachments & { Config: ContainerConfig; HostConfig: HostConfig; State: ContainerState }
>;
export type ListedContainer = Shape<
  Api.ContainerSummary,
  "Id" | "Names" | "Image" | "ImageID" | "Command" | "Created" | "State" | "Status" | "Labels" | "HostConfig",
  Attachments
>;

export type Image = Shape<Api.ImageInspect, "Id" | "Architecture">;
export type ListedImage = Shape<Api.ImageSummary, "Id", { RepoTags: readonly string[] | null }>;
export type Network = Shape<Api.Network, "Id" | "Name" | "Created" | "IPAM">;
export type NetworkRequest = Shape<Api.NetworkCreateRequest>;
export type Volume = Shape<Api.Volume>;
export type VolumeRequest = Shape<Api.VolumeCreateOptions>;
export type EngineInfo = Shape<Api.SystemInfo, "Name">;

/** A config or a secret of a Swarm. */
export type SwarmObject = Shape<Api.Config, "ID" | "CreatedAt", { Spec: SwarmObjectSpec }>;
export type SwarmObjectSpec = Shape<Api.ConfigSpec, "Name">;
export type SwarmNode = Shape<Api.Node, "ID" | "Spec" | "Status">;
export type FileSpec = Shape<Api.TaskSpecContainerSpecConfigsInner & Api.TaskSpecContainerSpecSecretsInner>;
export type UpdateSpec = Shape<Api.ServiceSpecUpdateConfig, "Parallelism">;
/** The SDK spells it `HealthCheck`, and the engine does not. */
export type TaskContainerSpec = Shape<
  Omit<Api.TaskSpecContainerSpec, "HealthCheck">,
  "Image",
  {
    Healthcheck?: Healthcheck;
    Mounts?: readonly MountSpec[];
    Configs?: readonly FileSpec[];
    Secrets?: readonly FileSpec[];
  }
>;
export type TaskSpec = Shape<Api.TaskSpec, never, { ContainerSpec: TaskContainerSpec }>;
export type ServiceSpec = Shape<
  Api.ServiceSpec,
  "Name" | "Labels" | "Mode",
  { TaskTemplate: TaskSpec; UpdateConfig?: UpdateSpec; RollbackConfig?: UpdateSpec }
>;
export type SwarmService = Shape<Api.Service, "ID" | "Version" | "UpdatedAt", { Spec: ServiceSpec }>;
export type Task = Shape<
  Api.Task,
  "ID" | "CreatedAt" | "DesiredState",
  {
    Spec: TaskSpec;
    Status: Shape<Api.TaskStatus, "State">;
    NetworksAttachments?: readonly { Network: { ID: string; Spec: { Name: string } }; Addresses?: readonly string[] }[];
  }
>;

export const hasCheck = (check: Healthcheck | undefined): check is Healthcheck =>
  Boolean(check?.Test?.length) && check?.Test?.[0] !== "NONE";

/** The paths that an image or a container declares as volumes. */
export const volumePaths = (config: Image["Config"]): string[] => Object.keys(config?.Volumes ?? {});
