// A container's specification from a definition that we made of a manifest, so that manifests need no Compose.
import { digest, mapValues } from "../model/data.ts";
import type { ServiceDefinition } from "../model/definition.ts";
import { parseDuration } from "../model/duration.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import type { Workload } from "../model/workload.ts";
import type { Healthcheck } from "./containers.ts";
import type { Template } from "./template.ts";

/** The kernel's default period, and its least quota. */
const CPU_PERIOD_US = 100_000;
const LEAST_QUOTA_US = 1000;

export const manifestHash = ({ pod, definition }: Workload): string => pod?.hash ?? digest(definition);

const nanoseconds = (duration: unknown): number | undefined =>
  typeof duration === "string" ? (parseDuration(duration) ?? 0) * 1e6 : undefined;

function healthcheckOf({ healthcheck }: ServiceDefinition): Healthcheck {
  if (!healthcheck?.test) return { Test: ["NONE"] };
  const { test, interval, timeout, retries } = healthcheck;
  return { Test: test, Interval: nanoseconds(interval), Timeout: nanoseconds(timeout), Retries: retries };
}

/** All but its variables and mounts, which differ from pod to pod. */
export function templateFrom(project: string, definition: ServiceDefinition): Template {
  const { ports = [], networks } = definition;
  const network = `${project}_default`;
  const keyOf = (port: (typeof ports)[number]): string => `${port.target}/${port.protocol ?? "tcp"}`;
  const ExposedPorts = Object.fromEntries(ports.map((port) => [keyOf(port), {}]));
  return {
    Config: {
      Image: definition.image ?? "",
      Labels: { ...definition.labels, [COMPOSE_LABEL.project]: project },
      Entrypoint: definition.entrypoint as string[] | undefined,
      Cmd: definition.command as string[] | undefined,
      WorkingDir: definition.working_dir,
      User: definition.user,
      Hostname: definition.hostname,
      OpenStdin: definition.stdin_open,
      Tty: definition.tty === true,
      StopSignal: definition.stop_signal,
      StopTimeout: definition.stop_grace_period ? (parseDuration(definition.stop_grace_period) ?? 0) / 1000 : undefined,
      Healthcheck: healthcheckOf(definition),
      ExposedPorts,
    },
    HostConfig: {
      NetworkMode: definition.network_mode ?? network,
      PortBindings: mapValues(ExposedPorts, (_, key) =>
        ports
          .filter((port) => keyOf(port) === key)
          .map((port) => ({ HostIp: port.host_ip ?? "", HostPort: port.published ?? "" })),
      ),
      RestartPolicy: { Name: definition.restart ?? "no" },
      PidMode: definition.pid,
      IpcMode: definition.ipc,
      ExtraHosts: definition.extra_hosts as string[] | undefined,
      Dns: definition.dns,
      DnsSearch: definition.dns_search,
      DnsOptions: definition.dns_opt,
      Sysctls: definition.sysctls,
      // As a quota, since the engine refuses a number of CPUs that the host does not have.
      CpuQuota: definition.cpus
        ? Math.max(LEAST_QUOTA_US, Math.round(Number(definition.cpus) * CPU_PERIOD_US))
        : undefined,
      CpuShares: definition.cpu_shares,
      Memory: definition.mem_limit,
      MemorySwap: definition.memswap_limit,
      MemoryReservation: definition.mem_reservation,
      GroupAdd: definition.group_add,
      Privileged: definition.privileged,
      ReadonlyRootfs: definition.read_only,
      CapAdd: definition.cap_add,
      CapDrop: definition.cap_drop,
      SecurityOpt: definition.security_opt,
    },
    Endpoints: networks ? { [network]: { Aliases: networks.default?.aliases } } : {},
  };
}
