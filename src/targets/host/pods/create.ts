// Creates the stopped containers of one pod. Only here do the values of ConfigMaps and Secrets meet its template.

import { randomInt, randomUUID } from "node:crypto";
import {
  containerNetworks,
  createContainer,
  inspectContainer,
  removeContainer,
  startContainer,
} from "#docker/containers";
import { findImage } from "#docker/images";
import { engineInfo } from "#docker/swarm";
import { readObjects } from "#history/objects";
import { networkRecords } from "#history/record-store";
import { type Environment, environmentList, type Labels, type ServiceDefinition } from "#model/definition";
import type { HostConfig } from "#model/engine-api";
import { setName } from "#model/identity";
import { COMPOSE_LABEL, LABEL } from "#model/labels";
import type { ReplicaRef } from "#model/plan";
import {
  joinsSandbox,
  mainOf,
  needsSandbox,
  networkProbes,
  type Pod,
  type PodField,
  podsDnsName,
  usesOwnAddress,
} from "#model/pod";
import { expand, resolveVariables } from "#sources/kubernetes/values";
import { reportersName } from "#traffic/gateway/readiness";
import { digest, filterEntries } from "#util/data";
import type { PinnedGoal } from "../containers/driver.ts";
import { hasCheck } from "../containers/probe.ts";
import type { Host } from "../host.ts";
import { SANDBOX } from "./containers.ts";
import { pinOf } from "./prepare.ts";
import { sandboxDefinition } from "./sandbox.ts";
import { templateFrom } from "./template.ts";
import { createVolumes, heldMounts, mountsFor } from "./volumes.ts";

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
/** No vowels, so that a suffix spells no word. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
/** The first API version with `StartInterval`. */
const FAST_PROBE_API = 44;
const PROBE_MS = 250;
const LONGEST_START_MS = 24 * 3_600_000;

export interface PodRequest {
  readonly number: number;
  readonly predecessor?: string;
  /** How many pods are being created. */
  readonly together: number;
}

export async function createPod(host: Host, goal: PinnedGoal, pod: Pod, request: PodRequest): Promise<ReplicaRef> {
  const { engine } = host;
  const { workload, pinned } = goal;
  const objects = await readObjects(networkRecords(engine, host.project));
  const suffix = Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
  const name = `${setName(workload.name, pinned)}-${suffix}`;
  const made: string[] = [];
  const create = async (
    container: string,
    role: string,
    definition: ServiceDefinition,
    more: Partial<HostConfig>,
  ): Promise<string> => {
    const labels = { ...definition.labels, [LABEL.pod]: name, [LABEL.container]: container, [LABEL.role]: role };
    const fullName = `${host.project}-${name}${role === "main" ? "" : `-${container}`}`;
    const id = await createMember(host, fullName, { ...definition, labels }, more, pod, request);
    made.push(id);
    return id;
  };
  try {
    const volumes = await createVolumes(host, pod, name, pinned.imageId);
    const hostNetwork = workload.definition.network_mode === "host";
    const network: ServiceDefinition = {
      ...filterEntries(workload.definition, (key) => NETWORK_KEYS.includes(key)),
      hostname: workload.definition.hostname ?? (hostNetwork ? undefined : name.slice(-63).replace(/^\W+/, "")),
    };
    const joins = joinsSandbox(pod);
    const [all, reporters] = [
      podsDnsName(workload.name),
      networkProbes(pod).length > 0 ? [reportersName(podsDnsName(workload.name))] : [],
    ];
    // The container's name may be too long for DNS.
    const alias = `${suffix}-${digest(name).slice(0, 8)}_pod`;
    const attached = (...aliases: string[]): ServiceDefinition =>
      hostNetwork ? { network_mode: "host" } : { networks: { default: { aliases } } };
    const sandboxPlace = joins ? { ...network, ...attached(all, ...reporters) } : attached(...reporters);
    const sandbox =
      needsSandbox(pod) &&
      (await create(
        SANDBOX,
        "sandbox",
        { ...sandboxDefinition(pod, hostNetwork, joins ? undefined : alias), ...sandboxPlace },
        {
          IpcMode: "shareable",
          // `timeout` leaves orphans, as may containers that share its processes.
          Init: true,
          Tmpfs: { "/tmp": "size=64k" },
          Mounts: joins ? heldMounts(pod, volumes) : [],
        },
      ));
    const fields: Partial<Record<PodField, string>> = { name, uid: randomUUID(), node: await nodeName(host, pod) };
    if (sandbox && usesOwnAddress(pod)) {
      await startContainer(engine, sandbox);
      const started = await inspectContainer(engine, sandbox);
      fields.ip = started && Object.values(containerNetworks(started))[0]?.address;
    }

    // The main container comes last: once it exists, the pod is whole.
    const main = mainOf(pod);
    for (const container of [...pod.containers.filter((other) => other !== main), main]) {
      const { definition } = container;
      const variables = resolveVariables(container.variables, objects, fields);
      const shared = `container:${sandbox}`;
      const place = joins
        ? {
            network_mode: shared,
            ipc: definition.ipc ?? shared,
            pid: definition.pid ?? (pod.sharesProcesses ? shared : undefined),
          }
        : { ...network, ...(container === main ? attached(all, alias) : { ports: [], networks: undefined }) };
      const own = {
        ...definition,
        ...place,
        ...(await imageAndUser(host, definition, pinOf(pinned, pod, container)?.imageId)),
        entrypoint: container.command?.map((word) => expand(word, variables)),
        command: container.args?.map((word) => expand(word, variables)),
        environment: Object.fromEntries(variables) as Environment,
        labels: {
          ...(container === main && replicaLabels(goal, request)),
          ...(container.preStop && { [LABEL.preStop]: JSON.stringify(container.preStop) }),
        },
      };
      await create(
        container.name,
        container === main ? "main" : container.role,
        own,
        mountsFor(container, pod, volumes),
      );
    }
    return { id: made.at(-1) ?? "", name };
  } catch (error) {
    for (const id of made.reverse()) await removeContainer(engine, id);
    throw error;
  }
}

const replicaLabels = ({ workload, pinned }: PinnedGoal, { number, predecessor }: PodRequest): Labels => ({
  [COMPOSE_LABEL.service]: workload.name,
  [COMPOSE_LABEL.oneOff]: "False",
  [COMPOSE_LABEL.number]: String(number),
  [COMPOSE_LABEL.hash]: pinned.hashes[0] ?? "",
  [LABEL.hash]: pinned.hashes[0] ?? "",
  [LABEL.files]: "",
  ...(predecessor && { [LABEL.replaces]: predecessor }),
});

async function nodeName({ engine }: Host, pod: Pod): Promise<string | undefined> {
  const asked = pod.containers.some(({ variables }) =>
    variables.some((each) => "field" in each && each.field === "node"),
  );
  return asked ? (await engineInfo(engine)).Name : undefined;
}

async function imageAndUser(
  { engine }: Host,
  { image = "", user }: ServiceDefinition,
  imageId: string = image,
): Promise<ServiceDefinition> {
  const tagged = await findImage(engine, image);
  const own = tagged?.Id === imageId ? tagged : await findImage(engine, imageId);
  return {
    image: own === tagged ? image : imageId,
    user: String(user).startsWith(":") ? `${own?.Config?.User?.split(":")[0] || 0}${user}` : user,
  };
}

async function createMember(
  { engine, project }: Host,
  name: string,
  definition: ServiceDefinition,
  more: Partial<HostConfig>,
  pod: Pod,
  { together }: PodRequest,
): Promise<string> {
  const { Config, HostConfig, Endpoints } = templateFrom(project, definition);
  // Until its first success, a readiness probe is run often and its failures do not count.
  const starting = hasCheck(Config.Healthcheck) && {
    StartPeriod: Math.min(pod.deadlineMs, LONGEST_START_MS) * 1e6,
    StartInterval: engine.api >= FAST_PROBE_API ? PROBE_MS * Math.ceil(together / 4) * 1e6 : undefined,
  };
  const body = {
    ...Config,
    Env: environmentList(definition.environment),
    Healthcheck: { ...Config.Healthcheck, ...starting },
    HostConfig: { ...HostConfig, ...more },
    NetworkingConfig: { EndpointsConfig: Endpoints },
  };
  return createContainer(engine, body, { name });
}
