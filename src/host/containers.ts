// The engine's view of containers, and its translation into replicas.

import { type Engine, tolerate } from "../docker/engine.ts";
import { mapValues } from "../model/data.ts";
import type { Labels } from "../model/definition.ts";
import { COMPOSE_LABEL, LABEL } from "../model/labels.ts";
import { type HostPort, isLive, type Mount, type Replica, type Stranger } from "../model/replica.ts";
import type { Host } from "./host.ts";
import { asPod } from "./pod-members.ts";

export interface Healthcheck {
  readonly Test?: readonly string[];
  /** In nanoseconds, like the other durations. */
  readonly Interval?: number;
  readonly Timeout?: number;
  readonly StartPeriod?: number;
  readonly StartInterval?: number;
  readonly Retries?: number;
}

export interface ContainerConfig {
  readonly Image: string;
  readonly Labels: Labels;
  readonly Env?: readonly string[] | null;
  readonly Entrypoint?: readonly string[] | null;
  readonly Hostname?: string;
  readonly MacAddress?: string;
  readonly Healthcheck?: Healthcheck;
  readonly Volumes?: Readonly<Record<string, object>> | null;
  readonly Cmd?: readonly string[] | null;
  readonly StopTimeout?: number;
  readonly Tty?: boolean;
  readonly [key: string]: unknown;
}

export interface MountRequest {
  readonly Type: string;
  readonly Source?: string;
  readonly Target: string;
  readonly ReadOnly?: boolean;
  readonly VolumeOptions?: { readonly Subpath?: string; readonly [key: string]: unknown };
}

export interface RestartPolicy {
  readonly Name: string;
  readonly MaximumRetryCount?: number;
}

export interface HostConfig {
  readonly NetworkMode: string;
  readonly IpcMode?: string;
  readonly PidMode?: string;
  readonly UTSMode?: string;
  readonly VolumesFrom?: readonly string[] | null;
  readonly Binds?: readonly string[] | null;
  readonly ExtraHosts?: readonly string[] | null;
  readonly Mounts?: readonly MountRequest[];
  readonly Links?: readonly string[] | null;
  readonly RestartPolicy: RestartPolicy;
  readonly PortBindings?: Readonly<Record<string, readonly { HostIp: string; HostPort: string }[] | null>> | null;
  readonly [key: string]: unknown;
}

export interface EndpointConfig {
  readonly Aliases?: readonly string[] | null;
  readonly Links?: readonly string[] | null;
  readonly MacAddress?: string;
  readonly IPAMConfig?: { readonly IPv4Address?: string; readonly IPv6Address?: string } | null;
  readonly DriverOpts?: Labels | null;
  readonly GwPriority?: number;
}

interface Attached {
  readonly Id: string;
  readonly Mounts?: readonly { Type: string; Name?: string; Source: string; Destination: string; RW: boolean }[];
  readonly NetworkSettings: {
    readonly Networks: Readonly<Record<string, EndpointConfig & { NetworkID: string; IPAddress: string }>> | null;
  };
}

export interface Inspection extends Attached {
  readonly Name: string;
  readonly Image: string;
  readonly RestartCount: number;
  readonly Config: ContainerConfig;
  readonly HostConfig: HostConfig;
  readonly State: {
    readonly Status: string;
    readonly Running: boolean;
    readonly Restarting: boolean;
    readonly OOMKilled: boolean;
    readonly ExitCode: number;
    readonly StartedAt: string;
    readonly FinishedAt: string;
    readonly Health?: {
      readonly Status: "starting" | "healthy" | "unhealthy";
      readonly Log: readonly { Start: string; End: string; ExitCode: number; Output: string }[] | null;
    };
  };
}

export interface Listing extends Attached {
  readonly Names: readonly string[];
  readonly Image: string;
  readonly ImageID: string;
  readonly ImageManifestDescriptor?: { readonly digest: string };
  readonly Command: string;
  readonly Created: number;
  readonly State: string;
  readonly Status: string;
  readonly Labels: Labels;
  readonly Ports: readonly { IP?: string; PublicPort?: number; Type: string }[] | null;
  readonly HostConfig: { readonly NetworkMode: string };
}

export const inspect = (engine: Engine, id: string): Promise<Inspection | undefined> =>
  engine.get<Inspection>(`/containers/${id}/json`).catch(tolerate(404));

export const listContainers = (engine: Engine, ...label: string[]): Promise<Listing[]> =>
  engine.get<Listing[]>("/containers/json", { all: true, filters: { label } });

/** Not one that `compose run` made, nor one that only has the labels of an image that Compose built. */
export const isReplicaOf = (project: string, { Labels }: Listing): boolean =>
  Labels[COMPOSE_LABEL.project] === project && COMPOSE_LABEL.hash in Labels && Labels[COMPOSE_LABEL.oneOff] !== "True";

export async function listReplicas({ engine, project }: Host, service?: string): Promise<Replica[]> {
  const labels = [`${COMPOSE_LABEL.project}=${project}`, ...(service ? [`${COMPOSE_LABEL.service}=${service}`] : [])];
  const found = await listContainers(engine, ...labels);
  const partial = service && found.some(({ Labels }) => LABEL.pod in Labels);
  return replicasIn(
    project,
    found,
    partial ? await listContainers(engine, `${COMPOSE_LABEL.project}=${project}`) : found,
  );
}

/** `all` has the other containers of their pods. */
export const replicasIn = (
  project: string,
  listings: readonly Listing[],
  all: readonly Listing[] = listings,
): Replica[] =>
  listings
    .filter((listing) => isReplicaOf(project, listing))
    .map((listing) => {
      const pod = listing.Labels[LABEL.pod];
      if (!pod) return toReplica(listing);
      const others = all.filter(
        ({ Id, Labels }) => Id !== listing.Id && Labels[LABEL.pod] === pod && Labels[COMPOSE_LABEL.project] === project,
      );
      return asPod(toReplica(listing), others.map(toReplica));
    });

/** A linked container has further names, each with a second slash. */
export const nameOf = ({ Names, Id }: Listing): string =>
  Names.find((name) => name.lastIndexOf("/") === 0)?.slice(1) ?? Id;

export const portsOf = ({ Ports }: Listing): HostPort[] =>
  (Ports ?? []).flatMap(({ IP = "", PublicPort, Type }) =>
    PublicPort ? { address: IP, port: PublicPort, protocol: Type } : [],
  );

export const mountsOf = ({ Mounts }: Attached): Mount[] =>
  (Mounts ?? []).map(({ Type, Name, Source, Destination, RW }) => ({
    type: Type,
    source: Name ?? Source,
    target: Destination,
    writable: RW,
  }));

export const subpathOf = ({ Mounts }: HostConfig, target: string): string | undefined =>
  Mounts?.find(({ Target }) => Target === target)?.VolumeOptions?.Subpath || undefined;

export const networksOf = ({ NetworkSettings }: Attached): Replica["networks"] =>
  mapValues(NetworkSettings.Networks ?? {}, ({ NetworkID, IPAddress }) => ({ id: NetworkID, address: IPAddress }));

export const containerIn = (mode: string | undefined): string[] => /^container:(.+)/.exec(mode ?? "")?.slice(1) ?? [];

const STATES: Readonly<Record<string, Replica["state"]>> = {
  created: "created",
  running: "running",
  paused: "running",
  restarting: "restarting",
};

export const toStranger = (listing: Listing): Stranger => {
  const replica = toReplica(listing);
  return { ...replica, project: listing.Labels[COMPOSE_LABEL.project], live: isLive(replica) };
};

export function toReplica(listing: Listing): Replica {
  const { Labels: labels } = listing;
  return {
    id: listing.Id,
    name: nameOf(listing),
    service: labels[COMPOSE_LABEL.service] ?? "",
    number: Number(labels[COMPOSE_LABEL.number] ?? 1),
    state: STATES[listing.State] ?? "stopped",
    health: /\((?:health: )?(starting|healthy|unhealthy)\)/.exec(listing.Status)?.[1] as Replica["health"],
    status: listing.Status,
    createdAt: listing.Created * 1000,
    image: listing.Image,
    imageId: listing.ImageID,
    imageAliases: listing.ImageManifestDescriptor && [listing.ImageManifestDescriptor.digest],
    command: listing.Command,
    hash: labels[LABEL.hash] ?? labels[COMPOSE_LABEL.hash] ?? "",
    // A reload changes a gateway's files, and cannot change its label.
    files: LABEL.gatewayFor in labels ? undefined : labels[LABEL.files],
    replaces: labels[LABEL.replaces],
    labels,
    mounts: mountsOf(listing),
    ports: portsOf(listing),
    networks: networksOf(listing),
    parents: containerIn(listing.HostConfig.NetworkMode),
  };
}
