// A workload as a Swarm service. Pure. What depends on the moment (count, pace, node, object IDs) is in spec.ts.
import type {
  FileSpec,
  Identity,
  ImageFacts,
  ServiceSpec,
  SwarmTemplate,
  TaskContainerSpec,
  TaskSpec,
  Workload,
} from "#model";
import {
  DEFAULT_GRACE_MS,
  fileMode,
  filesLabel,
  gatewayFor,
  healthcheckSpec,
  isGlobal,
  LABEL,
  podOf,
  STACK_LABEL,
  SWARM_LABEL,
  serviceName,
} from "#model";
import { digest, NS_PER_MS, nanoseconds } from "#util";
import type { MountedFile } from "../resources/files.ts";
import { sealOf } from "../tasks.ts";
import { swarmMounts } from "./mounts.ts";

/** The workload as Swarm runs it: a job mode makes it a one-shot, and a global gateway serves its own node. */
export function asClustered(workload: Workload): Workload {
  const { definition, strategy } = workload;
  const hasJobMode = String(definition.deploy?.mode).endsWith("-job");
  // Where nodes are full, a new task that waited for room beside the old one would wait for ever.
  const capped = definition.deploy?.placement?.max_replicas_per_node && !strategy.update.order;
  const clustered: Workload = {
    ...workload,
    clustered: true,
    ...(hasJobMode && { oneShot: "declared" }),
    ...(capped && { strategy: { ...strategy, update: { ...strategy.update, order: "stop-first" } } }),
  };
  if (!gatewayFor(workload) || !isGlobal(clustered)) return clustered;
  const ports = definition.ports?.map((port) => ({ ...port, mode: "host" }));
  return { ...clustered, definition: { ...definition, ports } };
}

const amount = (value: unknown, unit: number = 1): number | undefined =>
  Number(value) > 0 ? Math.round(Number(value) * unit) : undefined;

/** Swarm reads `{{` as a template. Its own placeholders stay, and any other is text, as under Compose. */
const literal = (text: string): string => text.replace(/\{\{(?!\s*(index\s+)?\.(Service|Node|Task)\.)/g, '{{"{{"}}');

function fileSpecs(files: readonly MountedFile[], kind: MountedFile["kind"]): FileSpec[] {
  return files
    .filter((file) => file.kind === kind)
    .map(({ path, object, uid = "0", gid = "0", ...file }) => ({
      File: { Name: path, UID: uid, GID: gid, Mode: fileMode(file) },
      [kind === "config" ? "ConfigName" : "SecretName"]: object,
    }));
}

function containerOf(project: string, workload: Workload, image: ImageFacts): TaskContainerSpec {
  const { definition } = workload;
  const { entrypoint, dns, dns_search, dns_opt } = definition;
  // Swarm would stop a migration half way for failing the health check of the image that it shares with the app.
  const healthcheck = workload.oneShot ? { disable: true } : definition.healthcheck;
  return {
    Image: image.reference,
    Labels: { ...definition.labels, [STACK_LABEL.namespace]: project },
    // One empty word is how the engine is told to drop the image's entry point.
    Command: entrypoint?.length === 0 ? [""] : (entrypoint ?? undefined),
    Args: definition.command ?? undefined,
    Env: Object.entries(definition.environment ?? {})
      .flatMap(([key, value]) => (value === null ? [] : `${key}=${literal(String(value))}`))
      .sort(),
    Hostname: definition.hostname,
    User: definition.user,
    Groups: definition.group_add?.map(String),
    Dir: definition.working_dir,
    Init: definition.init,
    TTY: definition.tty,
    OpenStdin: definition.stdin_open,
    ReadOnly: definition.read_only,
    StopSignal: definition.stop_signal,
    StopGracePeriod: nanoseconds(definition.stop_grace_period) ?? DEFAULT_GRACE_MS * NS_PER_MS,
    CapabilityAdd: definition.cap_add,
    CapabilityDrop: definition.cap_drop,
    Privileges: definition.security_opt ? { NoNewPrivileges: true } : undefined,
    Sysctls: definition.sysctls,
    OomScoreAdj: definition.oom_score_adj,
    Ulimits: Object.entries(definition.ulimits ?? {}).map(([Name, limit]) =>
      typeof limit === "object" ? { Name, Soft: limit.soft, Hard: limit.hard } : { Name, Soft: limit, Hard: limit },
    ),
    DNSConfig: dns || dns_search || dns_opt ? { Nameservers: dns, Search: dns_search, Options: dns_opt } : undefined,
    Hosts: definition.extra_hosts?.map((entry) => entry.replace(/^([^=:]+)[=:]\[?(.*?)\]?$/, "$2 $1")).sort(),
    Mounts: swarmMounts(project, workload, image.volumes),
    Healthcheck: healthcheck && healthcheckSpec(healthcheck),
  };
}

/** With nothing stated, a service is restarted and a job is tried once. */
function restartPolicyOf({ definition, oneShot }: Workload): TaskSpec["RestartPolicy"] {
  const stated = definition.deploy?.restart_policy;
  const [word, attempts] = definition.restart?.split(":") ?? [];
  const plain = word === "no" ? "none" : word === "on-failure" ? word : "any";
  const condition = stated ? (stated.condition ?? "any") : plain;
  return {
    Condition: oneShot && condition === "any" ? "none" : condition,
    Delay: nanoseconds(stated?.delay),
    MaxAttempts: stated ? stated.max_attempts : amount(attempts),
    Window: nanoseconds(stated?.window),
  };
}

function taskOf(workload: Workload, container: TaskContainerSpec): TaskSpec {
  const { definition } = workload;
  const { logging, platform, deploy: { placement, resources: { limits, reservations } = {} } = {} } = definition;
  const [OS, Architecture] = platform?.split("/") ?? [];
  const attached = Object.entries(definition.networks ?? {}).map(([key, attachment]) => ({
    Target: workload.resources.networks?.[key]?.name ?? key,
    // A Deployment's name may be a Service's too, which must resolve to the gateway alone.
    Aliases: [...(podOf(workload) ? [] : [workload.name]), ...(attachment?.aliases ?? [])],
    DriverOpts: attachment?.driver_opts,
  }));
  return {
    ContainerSpec: container,
    RestartPolicy: restartPolicyOf(workload),
    Networks: definition.network_mode === "host" ? [{ Target: "host" }] : attached,
    LogDriver: logging && { Name: logging.driver, Options: logging.options },
    Resources: {
      Limits: {
        NanoCPUs: amount(limits?.cpus ?? definition.cpus, 1e9),
        MemoryBytes: amount(limits?.memory ?? definition.mem_limit),
        Pids: amount(limits?.pids ?? definition.pids_limit),
      },
      Reservations: {
        NanoCPUs: amount(reservations?.cpus, 1e9),
        MemoryBytes: amount(reservations?.memory ?? definition.mem_reservation),
        GenericResources: reservations?.generic_resources?.map(({ discrete_resource_spec: { kind, value } }) => ({
          DiscreteResourceSpec: { Kind: kind, Value: value },
        })),
      },
    },
    Placement: {
      Constraints: placement?.constraints,
      Preferences: placement?.preferences?.map(({ spread }) => ({ Spread: { SpreadDescriptor: spread } })),
      MaxReplicas: placement?.max_replicas_per_node,
      Platforms: OS ? [{ OS, Architecture }] : undefined,
    },
  };
}

export function translate(
  project: string,
  workload: Workload,
  image: ImageFacts,
  files: readonly MountedFile[],
): { readonly identity: Identity; readonly template: SwarmTemplate } {
  const { deploy, ports = [] } = workload.definition;
  const container = {
    ...containerOf(project, workload, image),
    Configs: fileSpecs(files, "config"),
    Secrets: fileSpecs(files, "secret"),
  };
  const EndpointSpec = {
    Mode: deploy?.endpoint_mode ?? "vip",
    Ports: ports.map(({ target, published, protocol = "tcp", mode = "ingress" }) => ({
      Protocol: protocol,
      TargetPort: target,
      PublishedPort: amount(published),
      PublishMode: mode,
    })),
  };
  // The image and the files' contents are the other two parts of an identity.
  const [Configs, Secrets] = [container.Configs, container.Secrets].map((list) => list.map(({ File }) => ({ File })));
  const hash = digest([taskOf(workload, { ...container, Image: workload.image, Configs, Secrets }), EndpointSpec]);
  const digests = Object.fromEntries(files.map((file) => [file.path, file.digest]));
  const Labels = {
    ...container.Labels,
    [LABEL.hash]: hash,
    [LABEL.files]: filesLabel(digests),
    [SWARM_LABEL.image]: image.id,
    [SWARM_LABEL.seal]: sealOf(container),
  };
  const global = isGlobal(workload);
  const spec: ServiceSpec = {
    Name: serviceName(project, workload.name),
    Labels: { ...deploy?.labels, [STACK_LABEL.namespace]: project, [STACK_LABEL.image]: workload.image },
    TaskTemplate: taskOf(workload, { ...container, Labels }),
    Mode: { [`${global ? "Global" : "Replicated"}${workload.oneShot ? "Job" : ""}`]: {} },
    EndpointSpec,
  };
  return { identity: { hashes: [hash], imageId: image.id || undefined, files: digests }, template: { spec, image } };
}
