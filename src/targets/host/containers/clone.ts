import { randomBytes } from "node:crypto";
import type { ContainerFile } from "#docker";
import { connectNetwork, createContainer, findImage, renameContainer, writeContainerFiles } from "#docker";
import type {
  ContainerTemplate,
  EndpointConfig,
  Healthcheck,
  Mount,
  MountSpec,
  PinnedGoal,
  Replica,
  ReplicaRef,
  Workload,
} from "#model";
import {
  anonymousPaths,
  COMPOSE_LABEL,
  containerTemplate,
  filesLabel,
  gatewayFor,
  hasCheck,
  isLive,
  isSentVolume,
  LABEL,
  ofService,
  parentsOf,
  serviceIn,
  volumePaths,
} from "#model";
import { admissionNetwork } from "#plan/admission";
import { configHashes } from "#sources/compose/hash";
import type { Host } from "#targets/shared/target";
import { failure, mapValues, omit, same, unique } from "#util";
import { listReplicas } from "../replicas/list.ts";
import { aimedAt } from "./probe.ts";

/** The first API version that takes several networks at creation. */
const MANY_NETWORKS_API = 44;

/** A template with its references resolved, ready to make replicas of. */
export interface ResolvedTemplate {
  readonly workload: Workload;
  readonly template: ContainerTemplate;
  readonly files: readonly ContainerFile[];
  /** The replicas of the services that it links to. */
  readonly linked: readonly Replica[];
}

/** What differs from one replica of a template to the next. */
export interface CloneRequest {
  readonly name: string;
  readonly number: number;
  readonly predecessor?: string;
  /** The mounts to take anonymous volumes over from. */
  readonly inherited: readonly Mount[];
  readonly healthcheck?: Healthcheck;
  /** Another replica runs while it starts. */
  readonly besideOthers: boolean;
  readonly canary?: boolean;
}

export const firstReplicaOf = (replicas: readonly Replica[], service: string): Replica | undefined =>
  ofService(replicas, service).sort((a, b) => Number(isLive(b)) - Number(isLive(a)) || a.name.localeCompare(b.name))[0];

export async function resolveTemplate(
  host: Host,
  { workload, pinned }: Pick<PinnedGoal, "workload" | "pinned">,
  files: readonly ContainerFile[],
): Promise<ResolvedTemplate> {
  const { Config, HostConfig, Endpoints } = containerTemplate(pinned);
  const { definition, name } = workload;
  const hasParents = parentsOf(definition).length > 0;
  const others = hasParents || definition.links ? await listReplicas(host) : [];
  const containerOf = (service: string): string => {
    const parent = firstReplicaOf(others, service);
    if (!parent) throw failure(`Service ${name} shares a container of ${service}, and ${service} has none.`);
    return parent.id;
  };
  const resolve = (mode: string | undefined, prefix: string = "container:"): string | undefined => {
    const parent = serviceIn(mode);
    return parent ? prefix + containerOf(parent) : mode;
  };
  const [hash = ""] = pinned.hashes;
  const rehash = definition.volumes_from || hasParents;
  const hashes =
    rehash && !workload.reconstructed ? await configHashes(host.cli, host.project, [workload], containerOf) : {};
  const tagged = await findImage(host.engine, Config.Image);
  const sharesNetwork = /^(service|container):/.test(HostConfig.NetworkMode);
  const template: ContainerTemplate = {
    Config: {
      // The engine adds the image's ports again, but refuses to be given any for a shared network.
      ...(sharesNetwork ? omit(Config, "ExposedPorts") : Config),
      Image: tagged?.Id === pinned.imageId ? Config.Image : pinned.imageId,
      // Null would bring back an entrypoint that the file has cleared.
      Entrypoint: Config.Entrypoint ?? [""],
      Labels: {
        ...Config.Labels,
        [COMPOSE_LABEL.hash]: hashes[name] ?? hash,
        [LABEL.hash]: hash,
        [LABEL.files]: filesLabel(pinned.files),
      },
    },
    HostConfig: {
      ...HostConfig,
      NetworkMode: resolve(HostConfig.NetworkMode) ?? "",
      IpcMode: resolve(HostConfig.IpcMode),
      PidMode: resolve(HostConfig.PidMode),
      VolumesFrom: HostConfig.VolumesFrom?.map((from) => resolve(from, "") ?? from),
    },
    Endpoints,
  };
  return { workload, template, files, linked: others };
}

export const temporaryName = (name: string): string => `${name}-${randomBytes(3).toString("hex")}`;

/** Creates a stopped replica. It takes a temporary name if its own is still held, and answers to both. */
export async function createReplica(
  host: Host,
  resolved: ResolvedTemplate,
  request: CloneRequest,
): Promise<ReplicaRef> {
  const { template, workload } = resolved;
  const { name, number, predecessor, healthcheck, canary } = request;
  const links = linksOf(host.project, resolved, number);
  const aliases = Object.values(template.Endpoints).flatMap((endpoint) => endpoint.Aliases ?? []);
  const self = temporaryName("self");
  const shared = request.besideOthers && aliases.length > 0 && hasCheck(healthcheck);
  const check = shared ? aimedAt(self, healthcheck, unique([name, ...aliases])) : healthcheck;
  // It joins its gateway's network only once it has passed.
  const withheld = gatewayFor(workload) ? "" : admissionNetwork(host.project, workload.name);
  const endpoints = mapValues(omit(template.Endpoints, withheld), (endpoint): EndpointConfig => {
    // Only a network of the user's has aliases.
    if (!endpoint.Aliases?.length) return endpoint;
    // Whoever calls the service by its name must not reach a canary.
    const Aliases = unique([name, ...(canary ? [] : endpoint.Aliases), ...(same(check, healthcheck) ? [] : [self])]);
    const Links = links.length > 0 ? unique([...links, ...(endpoint.Links ?? [])]) : endpoint.Links;
    return { ...endpoint, Aliases, Links };
  });
  const { NetworkMode: stated } = template.HostConfig;
  const NetworkMode = stated === withheld ? (Object.keys(endpoints)[0] ?? "none") : stated;
  const later = Object.keys(endpoints).filter(
    (network) => host.engine.api < MANY_NETWORKS_API && endpoints[network]?.Aliases && network !== NetworkMode,
  );
  const body = {
    ...template.Config,
    Healthcheck: check,
    Labels: {
      ...template.Config.Labels,
      [COMPOSE_LABEL.number]: String(number),
      ...(predecessor && { [LABEL.replaces]: predecessor }),
      // Compose takes it for outdated. Otherwise `up` might keep it as the only replica, out of most requests' reach.
      ...(canary && { [LABEL.canary]: "true", [COMPOSE_LABEL.hash]: "canary" }),
    },
    HostConfig: {
      ...template.HostConfig,
      NetworkMode,
      Mounts: withInherited(resolved, request.inherited),
      Links: aliases.length > 0 ? undefined : [...links, ...(template.HostConfig.Links ?? [])],
    },
    NetworkingConfig: { EndpointsConfig: omit(endpoints, ...later) },
  };

  // The first name is always unique, so that a call that is sent again finds its own container and no other.
  const first = temporaryName(name);
  const id = await createContainer(host.engine, body, { name: first, platform: workload.definition.platform });
  for (const network of later) await connectNetwork(host.engine, network, id, endpoints[network]);
  await writeContainerFiles(host.engine, id, resolved.files);
  if (predecessor) return { id, name: first };
  return renameContainer(host.engine, id, name).then(
    () => ({ id, name }),
    () => ({ id, name: first }),
  );
}

/** Compose gives a linked container three names. */
export function linksOf(project: string, { workload, linked }: ResolvedTemplate, number: number): string[] {
  return (workload.definition.links ?? []).flatMap((link) => {
    const [service = "", alias = service] = link.split(":");
    return ofService(linked, service)
      .filter(isLive)
      .flatMap(({ name }) =>
        [alias, `${service}-${number}`, `${project}-${service}-${number}`].map((as) => `${name}:${as}`),
      );
  });
}

function withInherited({ workload, template }: ResolvedTemplate, inherited: readonly Mount[]): MountSpec[] | undefined {
  const paths = anonymousPaths(workload.definition, volumePaths(template.Config));
  // As in Compose, whatever was mounted at such a path stays, a named volume or a folder too.
  const taken = inherited.filter(
    (mount) => paths.includes(mount.target) && ["volume", "bind"].includes(mount.type) && !isSentVolume(mount),
  );
  const own = template.HostConfig.Mounts ?? [];
  const pathOf = (mount: MountSpec): string => mount.Target.replace(/\/+$/, "");
  const mounts = [
    ...own.filter((mount) => !taken.some(({ target }) => target === pathOf(mount))),
    ...taken.map(({ type, source, target }) => ({
      Type: type,
      Source: source,
      Target: target,
      ReadOnly: own.find((mount) => pathOf(mount) === target)?.ReadOnly,
    })),
  ];
  return mounts.length > 0 ? mounts : undefined;
}
