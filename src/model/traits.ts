// What a service's definition implies for a rollout.

import { filterEntries, isRecord, omit, parseDuration, unique } from "#util";
import { type FileReference, filePath, type Labels, type ServiceDefinition } from "./definition.ts";
import { LABEL } from "./labels.ts";
import type { HostPort } from "./replica.ts";
import type { Workload } from "./workload.ts";

export const NAMESPACE_KEYS = ["network_mode", "ipc", "pid"] as const;

export const serviceIn = (mode: string | undefined): string | undefined => /^service:(.+)/.exec(mode ?? "")?.[1];

/** The services whose namespaces or volumes it shares, and with whose container it is therefore replaced. */
export const parentsOf = (definition: ServiceDefinition): string[] =>
  unique([
    ...NAMESPACE_KEYS.flatMap((key) => serviceIn(definition[key]) ?? []),
    ...(definition.volumes_from ?? []).flatMap((from) => (from.startsWith("container:") ? [] : from.split(":", 1))),
  ]);

export const statedCount = (definition: ServiceDefinition): number | undefined =>
  definition.deploy?.replicas ?? definition.scale;

/** Swarm gives it one replica on every node, so its count is not ours to set. */
export const isGlobal = ({ clustered, definition }: Workload): boolean =>
  Boolean(clustered) && Boolean(definition.deploy?.mode?.startsWith("global"));

export const gatewayFor = (workload: Workload): string | undefined => workload.definition.labels?.[LABEL.gatewayFor];

export const traefikLabels = (labels: Labels | undefined): Labels =>
  labels?.["traefik.enable"] === "false" ? {} : filterEntries(labels, (key) => key.startsWith("traefik."));

export const networkNames = ({ definition, resources }: Workload): string[] =>
  Object.keys(definition.networks ?? {}).map((key) => resources.networks?.[key]?.name ?? key);

/** Each published port that the file names, with how many containers can have it: more than one for a range. */
export function publishedPorts(definition: ServiceDefinition): (HostPort & { readonly holders: number })[] {
  if (definition.network_mode === "host") return [];
  return (definition.ports ?? []).flatMap(({ published, host_ip: address = "", protocol = "tcp" }) => {
    const [port = 0, last = port] = String(published ?? 0)
      .split("-")
      .map(Number);
    return port > 0 ? [{ address, port, protocol, holders: last - port + 1 }] : [];
  });
}

export const fixedPorts = (definition: ServiceDefinition): HostPort[] =>
  publishedPorts(definition).filter((port) => port.holders === 1);

export const API_SOCKET_CONFIG = "/run/secrets/docker/config.json";

/** A config or secret that is copied into the container, not mounted. */
export interface CopiedFile extends FileReference {
  readonly kind: "config" | "secret";
  readonly path: string;
  /** A config's content. A secret's is never part of a workload. */
  readonly content?: string;
}

export function copiedFiles({ definition, resources }: Workload): CopiedFile[] {
  const secrets = (definition.secrets ?? [])
    .filter(({ source }) => resources.secrets?.[source]?.environment)
    .map((reference): CopiedFile => ({ ...reference, kind: "secret", path: filePath("secret", reference) }));
  const configs = (definition.configs ?? []).flatMap((reference): CopiedFile[] => {
    const content = resources.configs?.[reference.source]?.content;

    return content ? [{ ...reference, kind: "config", path: filePath("config", reference), content }] : [];
  });
  return [...secrets, ...configs];
}

/** The part of a definition that Compose's hash covers. */
export function hashedPart(definition: ServiceDefinition): ServiceDefinition {
  const withoutExtensions = <T>(value: T): T =>
    isRecord(value) ? (filterEntries(value, (key) => !key.startsWith("x-")) as T) : value;
  const { deploy } = definition;
  return {
    ...withoutExtensions(omit(definition, "build", "pull_policy", "scale", "depends_on", "profiles")),
    deploy: deploy && {
      ...withoutExtensions(omit(deploy, "replicas")),
      update_config: withoutExtensions(deploy.update_config),
      rollback_config: withoutExtensions(deploy.rollback_config),
    },
  };
}

export const graceOf = (workload: Workload | undefined): number | undefined =>
  parseDuration(workload?.definition.stop_grace_period ?? "");

export const secretPaths = (workloads: readonly Workload[]): string[] =>
  unique(workloads.flatMap(({ definition }) => definition.secrets ?? []).map((secret) => filePath("secret", secret)));
