// A container's specification from a definition that we made of a manifest, so that manifests need no Compose.
import type { ContainerTemplate, ServiceDefinition, Workload } from "#model";
import { COMPOSE_LABEL, healthcheckSpec, podOf } from "#model";
import { digest, mapValues, parseDuration } from "#util";

/** The kernel's default period, and its least quota. */
const CPU_PERIOD_US = 100_000;
const LEAST_QUOTA_US = 1000;

export const manifestHash = (workload: Workload): string => podOf(workload)?.hash ?? digest(workload.definition);

/** All but its variables and mounts, which differ from pod to pod. */
export function templateFrom(project: string, definition: ServiceDefinition): ContainerTemplate {
  const { ports = [], networks } = definition;
  const others = Object.keys(networks ?? {}).filter((key) => key !== "default");
  const network = `${project}_default`;
  const keyOf = (port: (typeof ports)[number]): string => `${port.target}/${port.protocol ?? "tcp"}`;
  const ExposedPorts = Object.fromEntries(ports.map((port) => [keyOf(port), {}]));
  return {
    Config: {
      Image: definition.image ?? "",
      Labels: { ...definition.labels, [COMPOSE_LABEL.project]: project },
      Entrypoint: definition.entrypoint ?? undefined,
      Cmd: definition.command ?? undefined,
      WorkingDir: definition.working_dir,
      User: definition.user,
      Hostname: definition.hostname,
      Domainname: definition.domainname,
      OpenStdin: definition.stdin_open,
      Tty: definition.tty === true,
      StopSignal: definition.stop_signal,
      StopTimeout: definition.stop_grace_period ? (parseDuration(definition.stop_grace_period) ?? 0) / 1000 : undefined,
      Healthcheck: healthcheckSpec(definition.healthcheck?.test ? definition.healthcheck : { disable: true }),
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
      ExtraHosts: definition.extra_hosts,
      Dns: definition.dns,
      DnsSearch: definition.dns_search,
      DnsOptions: definition.dns_opt,
      Sysctls: definition.sysctls,
      // As a quota, since the engine refuses a number of CPUs that the host does not have.
      CpuQuota: definition.cpus
        ? Math.max(LEAST_QUOTA_US, Math.round(Number(definition.cpus) * CPU_PERIOD_US))
        : undefined,
      CpuShares: definition.cpu_shares,
      Memory: Number(definition.mem_limit) || undefined,
      MemorySwap: Number(definition.memswap_limit) || undefined,
      MemoryReservation: Number(definition.mem_reservation) || undefined,
      GroupAdd: definition.group_add?.map(String),
      Privileged: definition.privileged,
      ReadonlyRootfs: definition.read_only,
      CapAdd: definition.cap_add,
      CapDrop: definition.cap_drop,
      SecurityOpt: definition.security_opt,
    },
    Endpoints: {
      ...(networks && { [network]: { Aliases: networks.default?.aliases } }),
      // A Service's gateway is on its own network too.
      ...Object.fromEntries(others.map((key) => [`${project}.${key}`, { Aliases: [key] }])),
    },
  };
}
