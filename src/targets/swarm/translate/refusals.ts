// What Swarm cannot honour. Keys are allowed by name, so that one we never heard of is refused and not dropped.

import { analysisOf, type Goal, type HostHooks, type ServiceDefinition, serviceName, type Workload } from "#model";
import { isRecord, type Problem, refusal } from "#util";
import { isConstraint } from "../nodes.ts";

/** `true` allows any value. A list's items, and the values under `*`, are checked one by one. */
interface Shape {
  readonly [key: string]: Shape | true;
}

const any = (words: string): Shape => Object.fromEntries(words.split(/\s+/).map((word) => [word, true]));
const PACE = any("parallelism delay monitor order failure_action max_failure_ratio");
const FILE_REFERENCE = any("source target uid gid mode");

const SERVICE: Shape = {
  ...any(`image build pull_policy pull_refresh_after platform depends_on scale attach develop command entrypoint
    environment env_file labels label_file hostname user group_add working_dir init tty stdin_open read_only restart
    stop_signal stop_grace_period cap_add cap_drop sysctls ulimits dns dns_search dns_opt extra_hosts expose tmpfs
    shm_size cpus mem_limit mem_reservation pids_limit oom_score_adj security_opt network_mode`),
  logging: any("driver options"),
  healthcheck: any("test disable interval timeout retries start_period start_interval"),
  ports: any("target published protocol mode host_ip name app_protocol"),
  networks: { "*": any("aliases driver_opts") },
  configs: FILE_REFERENCE,
  secrets: FILE_REFERENCE,
  volumes: {
    ...any("type source target read_only consistency"),
    bind: any("propagation create_host_path"),
    volume: any("nocopy subpath"),
    tmpfs: any("size mode"),
  },
  deploy: {
    ...any("mode replicas labels endpoint_mode"),
    update_config: PACE,
    rollback_config: PACE,
    restart_policy: any("condition delay max_attempts window"),
    placement: any("constraints preferences max_replicas_per_node"),
    resources: { limits: any("cpus memory pids"), reservations: any("cpus memory generic_resources") },
  },
};

const FILE = any("name external file content environment labels");
const RESOURCES: Shape = {
  networks: {
    "*": {
      ...any("name external driver driver_opts internal attachable enable_ipv6 labels"),
      ipam: { driver: true, config: any("subnet gateway ip_range") },
    },
  },
  volumes: { "*": any("name external driver driver_opts labels") },
  configs: { "*": FILE },
  secrets: { "*": FILE },
};

const WORKLOAD: Shape = {
  ...any(
    "kind name image definition resources oneShot historyLimit hostHookKeys sensitive fromEnvFiles reconstructed clustered manifest pod fronts fixedCount",
  ),
  strategy: any("update rollback onFailure maxFailureRatio upForMs limits"),
};

const HINTS: Readonly<Record<string, string>> = {
  container_name: "Swarm names its containers. For a name that others can call, use networks.NAME.aliases.",
  links: "Services on one network reach each other by name. For another name, use networks.NAME.aliases.",
  privileged: "Give it the capabilities that it needs with cap_add.",
  volumes_from: "Mount the same named volume in both services.",
};

function unknownKey(value: unknown, shape: Shape | true | undefined, path: string): string | undefined {
  if (value === undefined || value === null || shape === true) return undefined;
  if (!shape) return value === false ? undefined : path;
  if (Array.isArray(value)) return value.map((item) => unknownKey(item, shape, path)).find(Boolean);
  return Object.entries(isRecord(value) ? value : {})
    .filter(([key]) => shape["*"] || !key.startsWith("x-"))
    .map(([key, item]) => unknownKey(item, Object.hasOwn(shape, key) ? shape[key] : shape["*"], `${path}.${key}`))
    .find(Boolean);
}

export const cannot = (service: string, key: string, hint: string = "Remove it."): Problem =>
  refusal(`Service ${service}: Swarm cannot honour ${key}. Nothing was changed.`, hint);

/** `api` is the minor number of the manager's API version. */
export function refuseUnsupported(project: string, workload: Workload, hooks: HostHooks, api: number): void {
  const { name, definition, resources, strategy } = workload;
  const perContainer =
    (hooks.healthcheck ?? hooks.preStop ?? hooks.postStop)?.key ??
    (strategy.preStopScript ? "x-pre-stop-command" : strategy.afterReadyMs !== undefined && "x-wait-after-healthy");
  if (perContainer) {
    const hint = "Swarm starts and stops each container without us. Use a healthcheck, and finish requests on SIGTERM.";
    throw cannot(name, `deploy.update_config.${perContainer}`, hint);
  }
  const key = unknownKey(definition, SERVICE, "") ?? unknownKey(resources, RESOURCES, "");
  const unknown = (key ?? unknownKey(workload, WORKLOAD, ""))?.slice(1);
  if (unknown) throw cannot(name, unknown, HINTS[unknown]);

  const full = serviceName(project, name);
  if (full.length > 63 || !/^[a-z0-9]([\w-]*[a-z0-9])?$/i.test(full)) {
    const rule = "A name has at most 63 letters, digits, - and _, and ends with a letter or digit.";
    throw cannot(name, `the name ${full}`, rule);
  }
  refusePorts(workload);
  refuseValues(workload);
  const needs: [string, unknown, number][] = [
    ["security_opt", definition.security_opt, 44],
    ["healthcheck.start_interval", definition.healthcheck?.start_interval, 44],
    ["volumes.volume.subpath", definition.volumes?.some(({ volume }) => volume?.subpath), 45],
    ["tmpfs with the option exec", definition.tmpfs?.some((entry) => /[:,]exec(,|$)/.test(entry)), 46],
    ["oom_score_adj", definition.oom_score_adj, 46],
  ];
  const [recent, , version] = needs.find(([, used, since]) => used && api < since) ?? [];
  if (recent) throw cannot(name, `${recent} on this engine`, `It needs API 1.${version}, and this is 1.${api}.`);
}

export function refuseBoundPorts(name: string, { ports = [] }: ServiceDefinition): void {
  for (const { host_ip, published, target } of ports) {
    if (host_ip && host_ip !== "0.0.0.0") {
      throw cannot(
        name,
        `the address ${host_ip} in ports (host_ip): it would publish port ${published ?? target} on every address`,
        "Remove the port, which other services do not need. Or remove the address, if anyone may connect.",
      );
    }
  }
}

function refusePorts({ name, definition }: Workload): void {
  refuseBoundPorts(name, definition);
  for (const { published, target, mode } of definition.ports ?? []) {
    if (String(published).includes("-")) throw cannot(name, `the range ${published} in ports`, "Name one port.");
    if (mode !== "host" && definition.deploy?.endpoint_mode === "dnsrr") {
      const hint = "Give the port `mode: host`, or remove endpoint_mode.";
      throw cannot(name, `deploy.endpoint_mode: dnsrr together with the ingress port ${target} in ports`, hint);
    }
  }
}

function refuseValues({ name, definition, resources }: Workload): void {
  const oneOf = (key: string, value: unknown, ...allowed: string[]): void => {
    if (value !== undefined && !allowed.includes(String(value)))
      throw cannot(name, `${key}: ${value}`, `It can be ${allowed.join(", ")}.`);
  };
  const { deploy = {} } = definition;

  oneOf("network_mode", definition.network_mode, "host");
  oneOf("deploy.mode", deploy.mode, "replicated", "global", "replicated-job", "global-job");
  oneOf("deploy.endpoint_mode", deploy.endpoint_mode, "vip", "dnsrr");
  oneOf("deploy.restart_policy.condition", deploy.restart_policy?.condition, "any", "on-failure", "none");
  for (const { type } of definition.volumes ?? []) oneOf("volumes.type", type, "volume", "bind", "tmpfs");
  for (const option of definition.security_opt ?? [])
    oneOf("security_opt", option.replace(/[:=]true$/, ""), "no-new-privileges");
  for (const option of (definition.tmpfs ?? []).flatMap((entry) => entry.split(":")[1]?.split(",") ?? []))
    oneOf("tmpfs", option.split("=")[0], "size", "mode", "ro", "rw", "exec", "noexec", "nosuid", "nodev");
  for (const [key, { driver }] of Object.entries(resources.networks ?? {}))
    if (/^(macvlan|ipvlan|host|none)$/.test(driver ?? "")) oneOf(`networks.${key}.driver`, driver, "overlay", "bridge");
  for (const [key, { driver_opts }] of Object.entries(resources.networks ?? {})) {
    // An overlay ignores them, and they can be what keeps a port private.
    const option = Object.keys(driver_opts ?? {}).find((text) => text.startsWith("com.docker.network.bridge."));
    const hint = "It works only on a bridge, and Swarm's networks are overlays.";
    if (option) throw cannot(name, `networks.${key}.driver_opts.${option}`, hint);
  }
  const bad = deploy.placement?.constraints?.find((text) => !isConstraint(text));
  if (bad) throw cannot(name, `deploy.placement.constraints: ${bad}`, "Write one like node.labels.zone == east.");
  if (String(deploy.mode).startsWith("global") && (deploy.replicas ?? definition.scale) !== undefined)
    throw cannot(name, "deploy.replicas in global mode", "Remove one of the two.");
}

/** Swarm's own updater replaces the tasks, and no one gateway sees all their requests. */
export function refuseAnalysis(goal: Goal): void {
  const { name, strategy } = goal.workload;
  const { trial, retryOnOld, verifyMs } = analysisOf(goal);
  if (goal.canaryShare !== undefined || (strategy.canary?.length && !goal.goesBack))
    throw cannot(name, "a canary's share of requests", "--pause-after replaces some of its tasks, and pauses.");
  if (verifyMs)
    throw cannot(
      name,
      "--verify or x-verify",
      "deploy.update_config.monitor has Swarm watch each new task for a time.",
    );
  if ((trial || retryOnOld) && !goal.goesBack)
    throw cannot(name, trial ? "x-trial" : "--retry-on-old or x-retry-on-old");
}
