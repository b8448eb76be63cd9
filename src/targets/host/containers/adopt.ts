// Containers that history does not know, such as those of `docker compose up`, become a revision.

import { findImage, inspectContainer, subpathOf } from "#docker";
import type {
  ContainerTemplate,
  CopiedFile,
  FileDefinition,
  History,
  Image,
  MountDefinition,
  Origin,
  Replica,
  ServiceDefinition,
  Workload,
} from "#model";
import {
  COMPOSE_LABEL,
  copiedFiles,
  currentRevision,
  DEFAULT_HISTORY_LIMIT,
  DEFAULT_STRATEGY,
  fileDigest,
  isAnonymous,
  isLive,
  isReady,
  LABEL,
  manifestOf,
  networkNames,
  ofService,
  parentsOf,
  parseEnvironment,
  runs,
  serviceIn,
} from "#model";
import { isSettled } from "#plan/changes";
import { configHashes } from "#sources/compose/hash";
import { registryDigest } from "#sources/compose/images";
import type { Adoption, Hints, Host } from "#targets/shared/target";
import { filterEntries, mapValues, omit, unique } from "#util";
import { manifestHash } from "../pods/template.ts";
import { joinedByHand } from "../replicas/joined-networks.ts";
import { listReplicas } from "../replicas/list.ts";
import { firstReplicaOf } from "./clone.ts";
import { readCopiedFiles } from "./copied-files.ts";
import { templateOf } from "./template.ts";

export function originOf({ labels }: Replica): Origin {
  const list = (key: string): string[] => labels[key]?.split(",").filter(Boolean) ?? [];
  return {
    directory: labels[COMPOSE_LABEL.directory] ?? "",
    files: list(COMPOSE_LABEL.files),
    envFiles: list(COMPOSE_LABEL.envFiles),
  };
}

/** Every hash that Compose could give the workloads: as they are written, and with the containers that they share. */
export async function possibleHashes(
  host: Host,
  workloads: readonly Workload[],
  replicas: readonly Replica[],
): Promise<Record<string, string[]>> {
  const sharing = workloads.filter(({ definition }) => parentsOf(definition).length > 0 || definition.volumes_from);
  const fromCompose = workloads.filter(({ kind }) => kind === "Compose");
  const [plain, resolved] = await Promise.all([
    configHashes(host.cli, host.project, fromCompose),
    configHashes(host.cli, host.project, sharing, (service) => firstReplicaOf(replicas, service)?.id),
  ]);
  const own = workloads.filter(manifestOf).map((workload) => [workload.name, [manifestHash(workload)]]);
  return { ...mapValues(plain, (hash, name) => unique([hash, resolved[name] ?? hash])), ...Object.fromEntries(own) };
}

export async function adopt(host: Host, hints: Hints, history: History): Promise<Adoption[]> {
  // A pod's environment holds the values of Secrets, which must not become a revision.
  const all = (await listReplicas(host)).filter(({ members }) => !members);
  const unknown = Object.keys(hints).flatMap((service) => {
    const record = history.services[service];
    const live = ofService(all, service).filter(isLive);
    // After a failure or a pause, an older revision is expected to run.
    const expected =
      record?.state === "complete" && !record.paused
        ? [currentRevision(record) ?? []].flat()
        : (record?.revisions ?? []);
    const known = live.some((replica) => expected.some(({ pinned }) => runs(replica, pinned)));
    const sample = live.find(isReady) ?? live[0];
    return sample && !known && !hints[service]?.oneShot && (isSettled(record) || !sample.labels[LABEL.hash])
      ? { sample, live }
      : [];
  });
  const complete = unknown.flatMap(({ sample }) => hints[sample.service] ?? []).filter((hint) => !hint.reconstructed);
  const hashes = await possibleHashes(host, complete, all);
  const adoptions = await Promise.all(
    unknown.map(async ({ sample, live }): Promise<Adoption | undefined> => {
      const [container, image] = await Promise.all([
        inspectContainer(host.engine, sample.id),
        findImage(host.engine, sample.imageId),
      ]);
      if (!container) return undefined;
      const hint = hints[sample.service];
      const fits = hint && hashes[sample.service]?.includes(sample.hash);
      const whole = templateOf(container, hint?.definition, (id) => all.find((replica) => replica.id === id)?.service);
      const joined = joinedByHand(container, fits ? networkNames(hint) : undefined).map(({ name }) => name);
      const template = { ...whole, Endpoints: omit(whole.Endpoints, ...joined) };
      const contents = hint ? await readCopiedFiles(host, hint, sample) : {};
      const workload = withContents(
        fits ? hint : reconstruct(sample, definitionOf(sample, template, image, hint), hint),
        contents,
      );
      const pinned = {
        hashes: (fits && hashes[sample.service]) || [sample.hash],
        imageId: sample.imageId,
        imageAliases: sample.imageAliases,
        imageDigest: registryDigest(image, workload.image),
        files: mapValues(contents, (content) => fileDigest(history.key, content)),
        template,
      };
      return {
        workload,
        pinned,
        origin: originOf(sample),
        count: live.length,
        ready: sample.state === "running",
        createdAt: sample.createdAt,
        startedBy: "Docker Compose",
      };
    }),
  );
  return adoptions.filter((adoption) => adoption !== undefined);
}

/** The workload with the configs that its container really has, and without the files that it lacks. */
function withContents(workload: Workload, contents: Readonly<Record<string, string>>): Workload {
  const files = copiedFiles(workload);
  const actual = (kind: CopiedFile["kind"]): Record<string, FileDefinition> =>
    mapValues(workload.resources[`${kind}s`], (definition, key) => {
      const file = files.find((candidate) => candidate.kind === kind && candidate.source === key);
      if (!file) return workload.reconstructed ? {} : definition;
      if (contents[file.path] === undefined) return workload.reconstructed ? {} : { ...definition, content: undefined };
      return kind === "config" ? { ...definition, content: contents[file.path] } : definition;
    });
  return { ...workload, resources: { ...workload.resources, configs: actual("config"), secrets: actual("secret") } };
}

/** As much of a definition as planning needs. What a container cannot show, such as its hooks, comes from the hint. */
function definitionOf(
  replica: Replica,
  template: ContainerTemplate,
  image: Image | undefined,
  hint: Workload | undefined,
): ServiceDefinition {
  const { Config, HostConfig, Endpoints } = template;
  const inherited = (entry: string): boolean =>
    Boolean(image?.Config?.Env?.includes(entry)) &&
    !(entry.split("=", 1).join() in (hint?.definition.environment ?? {}));
  const networks = Object.entries(Endpoints).filter(([, endpoint]) => endpoint.Aliases?.length);
  const mounts = replica.mounts.filter((mount) => ["volume", "bind"].includes(mount.type));
  const partOf = (target: string): Pick<MountDefinition, "volume"> => {
    const subpath = subpathOf(HostConfig, target);
    return subpath ? { volume: { subpath } } : {};
  };
  const shared = (mode: string | undefined): string | undefined => (serviceIn(mode) ? mode : undefined);
  const { configs, secrets, post_start, pre_stop, depends_on } = hint?.definition ?? {};
  return {
    image: Config.Image,
    container_name: new RegExp(`[-_]${replica.number}$`).test(replica.name) ? undefined : replica.name,
    environment: parseEnvironment(Config.Env?.filter((entry) => entry.includes("=") && !inherited(entry))),
    labels: filterEntries(
      Config.Labels,
      (key) => !key.startsWith("com.docker.compose.") && !image?.Config?.Labels?.[key],
    ),
    ports: Object.entries(HostConfig.PortBindings ?? {}).flatMap(([port, bindings]) =>
      (bindings ?? []).map(({ HostIp, HostPort }) => ({
        target: Number.parseInt(port, 10),
        protocol: port.split("/")[1],
        host_ip: HostIp || undefined,
        published: HostPort || undefined,
      })),
    ),
    volumes: mounts.map((mount) => ({
      type: mount.type,
      source: isAnonymous(mount) ? undefined : mount.source,
      target: mount.target,
      read_only: !mount.writable,
      ...partOf(mount.target),
    })),
    networks: Object.fromEntries(
      networks.map(([name, { IPAMConfig, MacAddress }]) => [
        name,
        {
          ipv4_address: IPAMConfig?.IPv4Address,
          ipv6_address: IPAMConfig?.IPv6Address,
          mac_address: MacAddress || undefined,
        },
      ]),
    ),
    network_mode: networks.length > 0 ? undefined : HostConfig.NetworkMode,
    ipc: shared(HostConfig.IpcMode),
    pid: shared(HostConfig.PidMode),
    volumes_from: HostConfig.VolumesFrom?.length
      ? HostConfig.VolumesFrom.map((from) => serviceIn(from) ?? `container:${from}`)
      : undefined,
    stop_grace_period: typeof Config.StopTimeout === "number" ? `${Config.StopTimeout}s` : undefined,
    configs,
    secrets,
    post_start,
    pre_stop,
    depends_on,
  };
}

function reconstruct(replica: Replica, definition: ServiceDefinition, hint: Workload | undefined): Workload {
  const strategy = hint?.strategy ?? DEFAULT_STRATEGY;
  const named = replica.mounts.filter((mount) => mount.type === "volume" && !isAnonymous(mount));
  return {
    kind: "Compose",
    name: replica.service,
    image: definition.image ?? "",
    definition,
    resources: {
      ...hint?.resources,
      networks: mapValues(definition.networks, (_, name) => ({ name, external: true })),
      volumes: Object.fromEntries(named.map(({ source }) => [source, { name: source, external: true }])),
    },
    // The file's order may not suit this configuration; with none, a safe one is chosen.
    strategy: {
      ...strategy,
      update: { ...strategy.update, order: undefined },
      rollback: { ...strategy.rollback, order: undefined },
    },
    historyLimit: hint?.historyLimit ?? DEFAULT_HISTORY_LIMIT,
    hostHookKeys: hint?.hostHookKeys ?? [],
    reconstructed: true,
  };
}
