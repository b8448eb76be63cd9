// Creates the stopped containers of one pod. The values of ConfigMaps and Secrets are filled in only here.

import { randomUUID } from "node:crypto";
import {
  containerNetworks,
  createContainer,
  engineInfo,
  findImage,
  inspectContainer,
  removeContainer,
  startContainer,
} from "#docker";
import { readObjects } from "#history/objects";
import { networkRecords } from "#history/record-store";
import type {
  ContainerRequest,
  Healthcheck,
  HostConfig,
  Labels,
  Pod,
  PodField,
  PodWorkload,
  ReplicaRef,
  ServiceDefinition,
} from "#model";
import {
  COMPOSE_LABEL,
  environmentList,
  hasCheck,
  inSlot,
  joinsSandbox,
  LABEL,
  mainOf,
  needsSandbox,
  networkProbes,
  podAlias,
  podsDnsName,
  usesOwnAddress,
} from "#model";
import { admissionNetworks } from "#plan/admission";
import type { ReplicaRequest } from "#rollout/seams";
import { resolveVariables, withVariables } from "#sources/kubernetes/values";
import type { Host } from "#targets/shared/target";
import { reportersName } from "#traffic/gateway/layout";
import { filterEntries, NS_PER_MS } from "#util";
import { FAST_PROBE_API } from "../containers/probe.ts";
import type { ServiceRun } from "../context.ts";
import { createProbeVolume, probeMounts, reportingCheck, reportsExecProbes } from "./exec-probes.ts";
import { type PodIdentity, type PodVersion, podIdentity } from "./identity.ts";
import { membersLabel, SANDBOX } from "./members.ts";
import { pinOf } from "./prepare.ts";
import { sandboxDefinition } from "./sandbox.ts";
import { createVolumes, heldMounts, mountsFor } from "./storage/volumes.ts";
import { templateFrom } from "./template.ts";

const NETWORK_KEYS = [
  "networks",
  "network_mode",
  "ports",
  "hostname",
  "extra_hosts",
  "dns",
  "dns_search",
  "dns_opt",
  "sysctls",
];
const PROBE_MS = 250;
const LONGEST_START_MS = 24 * 3_600_000;

/** Where a pod's sandbox and its other containers get their network from. */
function networksOf(
  workload: PodWorkload,
  { instance, hostname, domainname, aliases }: PodIdentity,
  execProbes: boolean,
): Record<"sandbox" | "main" | "init", ServiceDefinition> {
  const { pod } = workload;
  const hostNetwork = workload.definition.network_mode === "host";
  const settings: ServiceDefinition = {
    ...filterEntries(workload.definition, (key) => NETWORK_KEYS.includes(key)),
    ...(!hostNetwork && { hostname, domainname }),
  };
  const attached = (...aliases: string[]): ServiceDefinition =>
    hostNetwork ? { network_mode: "host" } : { networks: { default: { aliases } } };
  const all = podsDnsName(workload.name);
  const reporters = networkProbes(pod).length > 0 || execProbes ? [reportersName(all)] : [];
  const alias = podAlias(instance);
  const sandbox = sandboxDefinition(pod, hostNetwork, alias, execProbes);
  return {
    sandbox: joinsSandbox(pod)
      ? { ...sandbox, ...settings, ...attached(all, ...reporters, ...aliases) }
      : { ...sandbox, ...attached(...reporters) },
    main: { ...settings, ...attached(all, alias, ...aliases) },
    init: { ...settings, ports: [], networks: undefined },
  };
}

const inSandboxOf = (sandbox: string, pod: Pod, { ipc, pid }: ServiceDefinition): ServiceDefinition => {
  const shared = `container:${sandbox}`;
  return { network_mode: shared, ipc: ipc ?? shared, pid: pid ?? (pod.sharesProcesses ? shared : undefined) };
};

/** A pod that is told its own address needs its sandbox to run first. */
async function podFields(
  host: Host,
  pod: Pod,
  { name, index }: PodIdentity,
  sandbox: string | false,
): Promise<Partial<Record<PodField, string>>> {
  const variables = pod.containers.flatMap((container) => container.variables);
  const usesNode = variables.some((variable) => variable.kind === "field" && variable.field === "node");
  const fields = { name, index, uid: randomUUID(), node: usesNode ? (await engineInfo(host.engine)).Name : undefined };
  if (!sandbox || !usesOwnAddress(pod)) return fields;
  await startContainer(host.engine, sandbox);
  const started = await inspectContainer(host.engine, sandbox);
  return { ...fields, ip: started && Object.values(containerNetworks(started))[0]?.address };
}

function sandboxConfig(
  pod: Pod,
  volumes: ReadonlyMap<string, string>,
  probes: string | undefined,
): Partial<HostConfig> {
  const held = joinsSandbox(pod) ? heldMounts(pod, volumes) : [];
  return {
    IpcMode: "shareable",
    // `timeout` leaves orphans, as may containers that share its processes.
    Init: true,
    // A new volume gets the mode of the image's /tmp, where any user may write.
    ...(probes
      ? { Mounts: [...held, { Type: "volume", Source: probes, Target: "/tmp" }] }
      : { Mounts: held, Tmpfs: { "/tmp": "size=64k" } }),
  };
}

export async function createPod(run: ServiceRun, version: PodVersion, request: ReplicaRequest): Promise<ReplicaRef> {
  const { host } = run;
  const { engine, project } = host;
  const goal = { ...version, workload: inSlot(version.workload, request.number) };
  const { pod } = goal.workload;
  const picked = admissionNetworks(project, goal.workload, run.history.current()).length > 0;
  const objects = await readObjects(networkRecords(engine, project));
  const identity = podIdentity(run, goal, request.number);
  const name = identity.instance;
  const created: string[] = [];
  const create = async (
    container: string,
    role: string,
    definition: ServiceDefinition,
    more: Partial<HostConfig>,
  ): Promise<string> => {
    const labels = { ...definition.labels, [LABEL.pod]: name, [LABEL.container]: container, [LABEL.role]: role };
    const fullName = `${project}-${name}${role === "main" ? "" : `-${container}`}`;
    const body = containerRequest(project, { ...definition, labels }, more, startPeriod(host, pod, request));
    const id = await createContainer(engine, body, { name: fullName });
    created.push(id);
    return id;
  };

  try {
    const volumes = await createVolumes(host, pod, name, goal.pinned.imageId);
    const reports = reportsExecProbes(pod, picked) && goal.workload.definition.network_mode !== "host";
    const probes = reports ? await createProbeVolume(host, name) : undefined;
    const networks = networksOf(goal.workload, identity, reports);
    const joins = joinsSandbox(pod);
    const sandbox =
      (needsSandbox(pod) || reports) &&
      (await create(SANDBOX, "sandbox", networks.sandbox, sandboxConfig(pod, volumes, probes)));
    const fields = await podFields(host, pod, identity, sandbox);
    // The main container comes last: once it exists, the pod is whole.
    const main = mainOf(pod);
    for (const container of [...pod.containers.filter((other) => other !== main), main]) {
      const { definition, preStop } = container;
      const variables = resolveVariables(container.variables, objects, fields);
      const { stop_signal, ...image } = await fromImage(host, definition, pinOf(goal.pinned, pod, container)?.imageId);
      const judged = goal.workload.job && container.role !== "sidecar";
      const own = {
        ...definition,
        ...(joins && sandbox ? inSandboxOf(sandbox, pod, definition) : networks[container === main ? "main" : "init"]),
        ...image,
        ...(judged && { stop_signal: "SIGKILL" }),
        ...withVariables(container, variables),
        ...(probes && { healthcheck: reportingCheck(container, podAlias(name)) }),
        labels: {
          ...(container === main && {
            ...replicaLabels(goal, request, identity),
            ...membersLabel(pod, Boolean(sandbox)),
          }),
          ...(judged && { [LABEL.stopSignal]: stop_signal }),
          ...(preStop && { [LABEL.preStop]: JSON.stringify(preStop) }),
        },
      };
      const role = container === main ? "main" : container.role;
      const { Mounts = [], ...mounts } = mountsFor(container, pod, volumes);
      await create(container.name, role, own, {
        ...mounts,
        Mounts: [...(Mounts ?? []), ...(probes ? probeMounts(container, probes) : [])],
      });
    }
    return { id: created.at(-1) ?? "", name: identity.name };
  } catch (error) {
    for (const id of created.reverse()) await removeContainer(engine, id);
    throw error;
  }
}

const replicaLabels = (
  { workload, pinned }: PodVersion,
  { number, predecessor, canary }: ReplicaRequest,
  { name, instance }: PodIdentity,
): Labels => ({
  ...(name !== instance && { [LABEL.podName]: name }),
  ...(workload.pod.finite && { [LABEL.finite]: "true" }),
  [COMPOSE_LABEL.service]: workload.name,
  [COMPOSE_LABEL.oneOff]: "False",
  [COMPOSE_LABEL.number]: String(number),
  [COMPOSE_LABEL.hash]: pinned.hashes[0] ?? "",
  [LABEL.hash]: pinned.hashes[0] ?? "",
  [LABEL.files]: "",
  ...(canary && { [LABEL.canary]: "true" }),
  ...(predecessor && { [LABEL.replaces]: predecessor.id }),
});

async function fromImage(
  { engine }: Host,
  { image = "", user, stop_signal }: ServiceDefinition,
  imageId: string = image,
): Promise<ServiceDefinition> {
  const tagged = await findImage(engine, image);
  const own = tagged?.Id === imageId ? tagged : await findImage(engine, imageId);
  return {
    image: own === tagged ? image : imageId,
    stop_signal: stop_signal ?? own?.Config?.StopSignal ?? "SIGTERM",
    user: String(user).startsWith(":") ? `${own?.Config?.User?.split(":")[0] || 0}${user}` : user,
  };
}

/** Until its first success, a readiness probe is run often and its failures do not count. */
const startPeriod = ({ engine }: Host, pod: Pod, { together }: ReplicaRequest): Healthcheck => ({
  StartPeriod: Math.min(pod.deadlineMs, LONGEST_START_MS) * NS_PER_MS,
  StartInterval: engine.api >= FAST_PROBE_API ? PROBE_MS * Math.ceil(together / 4) * NS_PER_MS : undefined,
});

function containerRequest(
  project: string,
  definition: ServiceDefinition,
  more: Partial<HostConfig>,
  starting: Healthcheck,
): ContainerRequest {
  const { Config, HostConfig, Endpoints } = templateFrom(project, definition);
  return {
    ...Config,
    Env: environmentList(definition.environment),
    Healthcheck: { ...Config.Healthcheck, ...(hasCheck(Config.Healthcheck) && starting) },
    HostConfig: { ...HostConfig, ...more },
    NetworkingConfig: { EndpointsConfig: Endpoints },
  };
}
