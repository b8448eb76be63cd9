import type { DockerCli } from "#docker";
import type { ComposeModel, Resources, ServiceDefinition, Workload } from "#model";
import { API_SOCKET_CONFIG, NAMESPACE_KEYS, serviceIn } from "#model";
import { mapValues, omit } from "#util";
import { onModel, requireCompose, runCompose } from "./run.ts";

/** Keys that make Compose read files or run programs on this machine, which a definition from history must not. */
export const LOCAL_KEYS = ["env_file", "label_file", "extends", "provider", "models"] as const;

export function mergedResources(workloads: readonly Workload[]): Required<Resources> {
  const merged = <K extends keyof Resources>(key: K): Required<Resources>[K] =>
    Object.assign({}, ...workloads.map((workload) => workload.resources[key]));
  return {
    networks: merged("networks"),
    volumes: merged("volumes"),
    configs: merged("configs"),
    secrets: merged("secrets"),
  };
}

/**
 * The config hash that `docker compose up` would label each workload's containers with. Compose hashes a service after
 * it has turned references to other services into container IDs; with `containerOf`, so does this.
 */
export async function configHashes(
  cli: DockerCli,
  project: string,
  workloads: readonly Workload[],
  containerOf?: (service: string) => string | undefined,
): Promise<Record<string, string>> {
  if (workloads.length === 0) return {};
  const definitions = Object.fromEntries(
    workloads.map(({ name, definition }) => [name, asHashed(definition, containerOf)]),
  );
  // Compose wants every service that these refer to, if only by name.
  const referred = Object.values(definitions).flatMap((definition) => [
    ...NAMESPACE_KEYS.flatMap((key) => serviceIn(definition[key]) ?? []),
    ...[...(definition.links ?? []), ...(definition.volumes_from ?? [])].flatMap((entry) => entry.split(":", 1)),
  ]);
  const stubs = Object.fromEntries(referred.map((name) => [name, { image: "stub" }]));
  const resources = mergedResources(workloads);
  const model: ComposeModel = { name: project, ...resources, services: { ...stubs, ...definitions } };
  // A hash is the first thing that a changed service needs, so an old Compose is refused before any hook or pull.
  const [{ stdout }] = await Promise.all([
    runCompose(onModel(cli, model), ["config", "--no-consistency", "--hash=*"]),
    requireCompose(cli),
  ]);
  const hashes = new Map(stdout.split("\n").map((line) => line.split(" ") as [string, string]));
  return mapValues(definitions, (_, name) => hashes.get(name) ?? "");
}

function asHashed(
  original: ServiceDefinition,
  containerOf?: (service: string) => string | undefined,
): ServiceDefinition {
  const definition: Record<string, unknown> = {
    ...omit(original, "depends_on", "build", "pull_policy", ...LOCAL_KEYS),
    ...(original.use_api_socket && withApiSocket(original)),
  };
  if (!containerOf) return definition;
  for (const key of NAMESPACE_KEYS) {
    const parent = serviceIn(original[key]);
    if (parent) definition[key] = `container:${containerOf(parent)}`;
  }
  definition.volumes_from = original.volumes_from?.map((entry) => {
    const [first = "", second] = entry.split(":");
    return first === "container" ? second : (containerOf(first) ?? first);
  });
  return definition;
}

function withApiSocket({ volumes = [], environment, configs = [] }: ServiceDefinition): ServiceDefinition {
  const socket = "/var/run/docker.sock";
  return {
    volumes: [...volumes, { type: "bind", source: socket, target: socket }],
    environment: { DOCKER_CONFIG: "/run/secrets/docker", ...environment },
    configs: [...configs, { source: "#apisocket", target: API_SOCKET_CONFIG }],
  };
}
