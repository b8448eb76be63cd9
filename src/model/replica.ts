import type { Counts, TimedCounts } from "#util";
import type { Labels } from "./definition.ts";
import type { ImageIdentity } from "./images.ts";
import { LABEL } from "./labels.ts";

export interface Mount {
  readonly type: string;
  /** A volume's name, or a path on the host. */
  readonly source: string;
  readonly target: string;
  readonly writable: boolean;
  /** The part of the volume that is mounted, if that is known and not all of it. */
  readonly subpath?: string;
}

export interface HostPort {
  /** Empty for every address. */
  readonly address: string;
  readonly port: number;
  readonly protocol: string;
}

/** One container of a pod. */
export interface Member {
  readonly id: string;
  readonly name: string;
  readonly role: "main" | "app" | "sidecar" | "init" | "sandbox";
  readonly state: Replica["state"];
  readonly health?: Replica["health"];
}

export interface JoinedNetwork {
  readonly name: string;
  readonly aliases: readonly string[];
  /** The addresses that it was given, which have one holder. */
  readonly ipv4?: string;
  readonly ipv6?: string;
}

/** One instance of a service as the engine shows it now. */
export interface Replica extends ImageIdentity {
  readonly id: string;
  readonly name: string;
  readonly service: string;
  readonly number: number;
  readonly state: "created" | "running" | "restarting" | "stopped";
  readonly health?: "starting" | "healthy" | "unhealthy";
  /** The engine's words, such as "Up 3 minutes". */
  readonly status: string;
  readonly createdAt: number;
  readonly image: string;
  readonly imageId: string;
  readonly command: string;
  readonly hash: string;
  /** The digest of its copied files. Unknown for a container that Compose made, until they are read. */
  readonly files?: string;
  /** The replica that it was made to replace. While that one exists, the replacement is not finished. */
  readonly replaces?: string;
  readonly labels: Labels;
  readonly mounts: readonly Mount[];
  readonly ports: readonly HostPort[];
  readonly networks: Readonly<Record<string, { readonly id: string; readonly address: string }>>;
  /** The containers whose namespaces or volumes it shares. */
  readonly parents: readonly string[];
  /** It ended by itself with status 0, and nothing says that it is a server. */
  readonly finished?: boolean;
  /** It is not on the network of a gateway that stands in front of its service, and so gets no request there. */
  readonly unadmitted?: boolean;
  /** The networks that it was joined to by hand. */
  readonly joined?: readonly JoinedNetwork[];
  /** A pod's containers. Its `id` is then that of the main one, and its `name` is no container's. */
  readonly members?: readonly Member[];
}

/** How the new version and the old one answered. */
export type Responses = Readonly<Record<"new" | "old", Counts>>;

/** What a gateway has counted of one replica. */
export interface ReplicaTraffic extends TimedCounts {
  /** The fraction of requests that it is given now. */
  readonly share: number;
}

/** It runs beside the service's count, and gets only the share of requests that its gateway is told. */
export const isCanary = ({ labels }: Pick<Replica, "labels">): boolean => LABEL.canary in labels;

/** A container of `run`. It is no replica, and lasts as long as its command. */
export const isOneOff = ({ labels }: Pick<Replica, "labels">): boolean => LABEL.runBy in labels;

export const isLive = (replica: Replica): boolean => replica.state === "running" || replica.state === "restarting";

export const isReady = (replica: Replica): boolean =>
  replica.state === "running" && (replica.health ?? "healthy") === "healthy";

/** On a Swarm, each slot has a named volume in place of an anonymous one. */
export const isAnonymous = (mount: Mount): boolean =>
  mount.type === "volume" && /^[0-9a-f]{64}$|\{\{\.Task\.Slot\}\}/.test(mount.source);

/** A container on the engine, or a service of the Swarm, that is not one of the project's. */
export interface ForeignContainer
  extends Pick<Replica, "id" | "name" | "image" | "command" | "labels" | "mounts" | "ports" | "networks"> {
  readonly imageId?: string;
  readonly project?: string;
  readonly live: boolean;
  /** The folder that its `PGDATA` names. */
  readonly dataFolder?: string;
}

/** What takes a closer look than a listing. */
export interface ReplicaDetails {
  readonly restarts: number;
  readonly exitCode?: number;
  /** The machine that it runs on, where there are several. */
  readonly node?: string;
  /** The names of its environment variables. */
  readonly variables: readonly string[];
}

/** The container that a running pod has lost. */
export const lostMember = (replica: Replica): Member | undefined =>
  isLive(replica)
    ? replica.members?.find(({ role, state }) => role !== "init" && ["created", "stopped"].includes(state))
    : undefined;

export const ofService = (replicas: readonly Replica[], name: string): Replica[] =>
  replicas.filter(({ service }) => service === name);
