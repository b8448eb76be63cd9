// A container's specification, without all that belongs to that one container. Whatever we do not name passes through.

import { containerIn } from "#docker";
import type { Container, ContainerTemplate, PinnedGoal, PrivateData, RestartPolicy, ServiceDefinition } from "#model";
import { COMPOSE_LABEL, containerTemplate, LABEL, privateData, volumePaths } from "#model";
import { canonical, filterEntries, isRecord, mapValues, omit, unique } from "#util";

const PER_CONTAINER_LABELS = [
  COMPOSE_LABEL.number,
  "com.docker.compose.replace",
  LABEL.hash,
  LABEL.files,
  LABEL.replaces,
  LABEL.template,
];

const bareMac = (address: string | null | undefined): string | undefined =>
  address?.toLowerCase().replace(/[-:.]/g, "");

/** `serviceOf` names the service that a container ID belongs to, if it is one of the project's. */
export function templateOf(
  container: Container,
  definition: ServiceDefinition | undefined,
  serviceOf: (id: string) => string | undefined = () => undefined,
): ContainerTemplate {
  const { Config, HostConfig, Id } = container;
  const shortId = Id.slice(0, 12);
  const symbolic = (id: string | undefined, otherwise: string | undefined): string | undefined =>
    id && serviceOf(id) ? `service:${serviceOf(id)}` : otherwise;
  const mode = (value: string | undefined): string | undefined => symbolic(containerIn(value)[0], value);
  const borrowed = HostConfig.UTSMode === "host" || /^(host$|container:)/.test(HostConfig.NetworkMode);
  const generated = Config.Hostname === shortId || (borrowed && !definition?.hostname);
  // A running container also shows the MAC address that the engine gave it. Engine 29 has no `Config.MacAddress`.
  const statedMacs = [
    Config.MacAddress,
    definition?.mac_address,
    ...Object.values(definition?.networks ?? {}).map((network) => network?.mac_address),
  ].map(bareMac);
  const own = [shortId, container.Name.slice(1)];
  return {
    Config: {
      ...Config,
      Hostname: generated ? "" : Config.Hostname,
      Labels: omit(Config.Labels, ...PER_CONTAINER_LABELS),
    },
    HostConfig: {
      ...filterEntries(HostConfig, (_, value) => value !== null),
      RestartPolicy: HostConfig.RestartPolicy,
      NetworkMode: mode(HostConfig.NetworkMode) ?? "",
      IpcMode: mode(HostConfig.IpcMode),
      PidMode: mode(HostConfig.PidMode),
      VolumesFrom: HostConfig.VolumesFrom?.map((id) => symbolic(id, id) ?? id),
      Mounts: HostConfig.Mounts?.map((mount) =>
        /^[0-9a-f]{64}$/.test(mount.Source ?? "") ? omit(mount, "Source") : mount,
      ),
    },
    Endpoints: mapValues(container.NetworkSettings.Networks ?? {}, (endpoint) => ({
      Aliases: endpoint.Aliases?.filter(
        (alias) => !own.includes(alias) || alias === Config.Labels[COMPOSE_LABEL.service],
      ),
      Links: endpoint.Links,
      IPAMConfig: endpoint.IPAMConfig,
      DriverOpts: endpoint.DriverOpts,
      GwPriority: endpoint.GwPriority,
      MacAddress:
        !container.State.Running || statedMacs.includes(bareMac(endpoint.MacAddress)) ? endpoint.MacAddress : undefined,
    })),
  };
}

/** Whether two templates make the same container, whichever version of Compose wrote them. */
export function equivalent(a: ContainerTemplate, b: ContainerTemplate): boolean {
  const normalized = ({ Config, HostConfig, Endpoints }: ContainerTemplate): string => {
    const binds = (HostConfig.Binds ?? []).map((bind) => {
      const [Source, Target, options = ""] = bind.split(":");
      return { Source, Target, ReadOnly: options.split(",").includes("ro"), more: options.replace(/\br[ow]\b,?/, "") };
    });
    const mounts = (HostConfig.Mounts ?? []).map((mount) => omit(mount, "Type"));
    return canonical(
      withoutEmpty({
        ...Config,
        Env: Config.Env?.toSorted(),
        Labels: filterEntries(
          Config.Labels,
          (key) => key === COMPOSE_LABEL.image || !key.startsWith("com.docker.compose."),
        ),
        HostConfig: {
          ...HostConfig,
          ExtraHosts: HostConfig.ExtraHosts?.toSorted(),
          Binds: undefined,
          Mounts: [...binds, ...mounts].map((mount) => canonical(withoutEmpty(mount))).sort(),
        },
        Endpoints: mapValues(Endpoints, (endpoint) => ({
          ...endpoint,
          Aliases: unique(endpoint.Aliases ?? []).sort(),
        })),
        // These maps have only keys, which `withoutEmpty` would drop.
        ExposedPorts: Object.keys(Config.ExposedPorts ?? {}).sort(),
        Volumes: volumePaths(Config).sort(),
      }),
    );
  };
  return normalized(a) === normalized(b);
}

/** Drops what is empty, since Go writes nothing, null and an empty value interchangeably. */
function withoutEmpty(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(withoutEmpty) : undefined;
  if (!isRecord(value)) return value || undefined;
  const rest = filterEntries(mapValues(value, withoutEmpty), (_, item) => item !== undefined);
  return Object.keys(rest).length > 0 ? rest : undefined;
}

export const pinnedData = (goal: PinnedGoal): PrivateData | undefined =>
  privateData(goal, volumePaths(containerTemplate(goal.pinned).Config));

export const restartPolicyOf = ({ pinned }: Pick<PinnedGoal, "pinned">): RestartPolicy =>
  containerTemplate(pinned).HostConfig.RestartPolicy;
