// Compose makes one stopped container of each service, under a project name of its own, so that it cannot touch the
// user's containers and no later `docker compose up` can start one. Replicas are cloned from what it made.

import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { inspectContainer, listContainers, readContainerFile, removeContainer } from "#docker";
import type {
  Container,
  ContainerTemplate,
  EndpointConfig,
  Goal,
  ListedContainer,
  Resources,
  ServiceDefinition,
} from "#model";
import { API_SOCKET_CONFIG, COMPOSE_LABEL, LABEL, NAMESPACE_KEYS, projectLabel, serviceIn } from "#model";
import { LOCAL_KEYS, mergedResources } from "#sources/compose/hash";
import { type Compose, onModel, runCompose } from "#sources/compose/run";
import type { Host } from "#targets/shared/target";
import { failure, mapValues, omit } from "#util";
import { sentMounts, withoutSent } from "../sending/sent-volumes.ts";
import { templateOf } from "./template.ts";

export async function makeTemplates(host: Host, goals: readonly Goal[]): Promise<Map<string, ContainerTemplate>> {
  if (goals.length === 0) return new Map();
  const { networks, volumes, ...files } = mergedResources(goals.map((goal) => goal.workload));
  // Compose must only look these up. It would stop every container on a network whose definition has changed.
  const external = ({ name }: { name: string }): { name: string; external: true } => ({ name, external: true });
  const resources = { ...files, networks: mapValues(networks, external), volumes: mapValues(volumes, external) };
  const services = Object.fromEntries(goals.map((goal) => [goal.workload.name, standAlone(goal)]));
  const model = { services, resources, directory: goals[0]?.origin.directory };
  const containers = await withTemplateProject(host, model, async (compose, inspect) => {
    await runCompose(compose, ["create", "--pull=never"], { signal: host.signal });
    return inspect();
  });
  return new Map(
    goals.map((goal) => {
      const template = containers.find(({ Config }) => Config.Labels[COMPOSE_LABEL.service] === goal.workload.name);
      if (!template) throw failure(`Compose made no container for service ${goal.workload.name}.`);
      return [goal.workload.name, restore(templateOf(template, goal.workload.definition), goal, host.project)];
    }),
  );
}

/** The registry credentials that Compose gives a service with `use_api_socket`, which it writes just before a start. */
export function apiSocketCredentials(host: Host, image: string): Promise<Buffer | undefined> {
  // The start must fail, and does, for want of a network.
  const service = {
    image,
    command: ["true"],
    use_api_socket: true,
    environment: { A: "" },
    network_mode: "container:-",
  };
  return withTemplateProject(host, { services: { credentials: service } }, async (compose, inspect) => {
    await runCompose(compose, ["up", "--detach", "--pull=never"]).catch(() => {});
    const [container] = await inspect();
    return readContainerFile(host.engine, container?.Id ?? "-", API_SOCKET_CONFIG);
  });
}

/** Gives `use` a Compose project of its own, and removes that project's containers afterwards. */
async function withTemplateProject<T>(
  host: Host,
  model: { services: Record<string, ServiceDefinition>; resources?: Resources; directory?: string },
  use: (compose: Compose, inspect: () => Promise<Container[]>) => Promise<T>,
): Promise<T> {
  const name = `${host.project}-template-${randomBytes(3).toString("hex")}`;
  const services = mapValues(model.services, (service) => ({
    ...service,
    labels: { ...service.labels, [LABEL.template]: host.project },
  }));
  const made = (): Promise<ListedContainer[]> => listContainers(host.engine, projectLabel(name));
  const inspect = async (): Promise<Container[]> => {
    const containers = await Promise.all((await made()).map(({ Id }) => inspectContainer(host.engine, Id)));
    return containers.filter((container) => container !== undefined);
  };
  // The folder matters only for a seccomp profile, whose path Compose leaves relative.
  const directory = model.directory && existsSync(model.directory) ? model.directory : undefined;
  try {
    return await use(onModel(host.cli, { name, services, ...model.resources }, directory), inspect);
  } finally {
    await removeTemporary(host, await made());
  }
}

export const isTemporary = (project: string, { Labels }: ListedContainer): boolean =>
  Labels[LABEL.template] === project || Labels[LABEL.helper] === project;

/** A template container never ran, so its anonymous volumes are empty. We delete no other of a Compose project. */
export async function removeTemporary({ engine }: Host, containers: readonly ListedContainer[]): Promise<void> {
  await Promise.all(
    containers.map(({ Id, Labels, State }) =>
      removeContainer(engine, Id, LABEL.template in Labels && State === "created"),
    ),
  );
}

/** The definition without its dependencies on other containers, or on a network that is yet to be replaced. */
function standAlone({ workload }: Goal): ServiceDefinition {
  const definition = withoutSent(workload);
  const shared = NAMESPACE_KEYS.filter((key) => serviceIn(definition[key]));
  const references = ["container_name", "depends_on", "links", "volumes_from", ...shared];
  return {
    ...omit(definition, ...references, "build", "pull_policy", "scale", "develop", "pre_start", ...LOCAL_KEYS),
    image: workload.image,
    ...(shared.includes("network_mode") && { network_mode: "none" }),
    networks:
      definition.networks &&
      mapValues(definition.networks, (network) => network && omit(network, "ipv4_address", "ipv6_address")),
    deploy: definition.deploy && omit(definition.deploy, "replicas"),
  };
}

/** Puts back what `standAlone` took out. */
function restore(
  { Config, HostConfig, Endpoints }: ContainerTemplate,
  { workload, origin }: Goal,
  project: string,
): ContainerTemplate {
  const { definition, resources } = workload;
  const shared = (mode: string | undefined, otherwise: string | undefined): string | undefined =>
    serviceIn(mode) ? mode : otherwise;
  const endpoints: Record<string, EndpointConfig> = serviceIn(definition.network_mode) ? {} : { ...Endpoints };
  for (const [key, network] of Object.entries(definition.networks ?? {})) {
    const name = resources.networks?.[key]?.name ?? key;
    const addresses = { IPv4Address: network?.ipv4_address, IPv6Address: network?.ipv6_address };
    if (addresses.IPv4Address || addresses.IPv6Address) {
      endpoints[name] = { ...endpoints[name], IPAMConfig: { ...endpoints[name]?.IPAMConfig, ...addresses } };
    }
  }
  const dependencies = Object.entries(definition.depends_on ?? {});
  const Labels = {
    ...omit(Config.Labels, COMPOSE_LABEL.envFiles),
    [COMPOSE_LABEL.project]: project,
    [COMPOSE_LABEL.dependsOn]: dependencies
      .map(([name, { condition, restart = false }]) => `${name}:${condition}:${restart}`)
      .join(","),
    [COMPOSE_LABEL.directory]: origin.directory,
    [COMPOSE_LABEL.files]: origin.files.join(","),
    ...(origin.envFiles.length > 0 && { [COMPOSE_LABEL.envFiles]: origin.envFiles.join(",") }),
  };
  return {
    Config: { ...Config, Labels },
    HostConfig: {
      ...HostConfig,
      ...(workload.sent && { Mounts: [...(HostConfig.Mounts ?? []), ...sentMounts(workload)] }),
      NetworkMode: shared(definition.network_mode, HostConfig.NetworkMode) ?? "",
      IpcMode: shared(definition.ipc, HostConfig.IpcMode),
      PidMode: shared(definition.pid, HostConfig.PidMode),
      VolumesFrom: definition.volumes_from?.map((entry) => {
        const [first, second = ""] = entry.split(":");
        return first === "container" ? second : `service:${first}`;
      }),
    },
    Endpoints: endpoints,
  };
}
