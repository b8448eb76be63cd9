// A one-off container is its service's template, less all by which a request, a proxy or Compose would find it. Pure.

import type { ContainerTemplate, Mount, MountSpec, OneOff } from "#model";
import { COMPOSE_LABEL, isData, LABEL, parseEnvironment } from "#model";
import { admissionNetwork } from "#plan/admission";
import { filterEntries, mapValues, omit } from "#util";

/** nginx-proxy and its companion find a container by these. */
const PROXY_VARIABLE = /^(VIRTUAL_HOST(_MULTIPORTS)?|(LETSENCRYPT|ACME)_HOST)$/;

/** These work only as process 1. */
const OWN_INIT = /(^|\/)(init|systemd|s6-[\w-]+|tini|dumb-init)$/;

export interface OneOffSetting {
  readonly project: string;
  readonly service: string;
  /** The service whose gateway's network it must stay off. */
  readonly gatewayOf: string;
  readonly startedBy: string;
  readonly links: readonly string[];
  /** What `volumes_from` stands for. */
  readonly borrowed: readonly Mount[];
}

export function oneOffTemplate(template: ContainerTemplate, oneOff: OneOff, setting: OneOffSetting): ContainerTemplate {
  const { Config, HostConfig } = template;
  const { project, service, links } = setting;
  const withheld = admissionNetwork(project, setting.gatewayOf);
  const named = filterEntries(template.Endpoints, (_, { Aliases }) => Boolean(Aliases?.length));
  const Endpoints = mapValues(omit(named, withheld), ({ Links }) => ({ Links: [...links, ...(Links ?? [])] }));
  const given = parseEnvironment(oneOff.variables);
  const stated = Object.entries(parseEnvironment(Config.Env)).filter(([name]) => !Object.hasOwn(given, name));
  const { command, entrypoint } = oneOff;
  const program = entrypoint ?? Config.Entrypoint?.[0] ?? command[0] ?? Config.Cmd?.[0];
  return {
    Config: {
      ...omit(Config, "MacAddress"),
      // The engine's DNS answers to a host name too.
      Hostname: "",
      Entrypoint: entrypoint === undefined ? Config.Entrypoint : [entrypoint],
      Cmd: command.length > 0 || entrypoint !== undefined ? command : Config.Cmd,
      // A name with no value also unsets the image's.
      Env: [
        ...stated.map(([name, value]) => (PROXY_VARIABLE.test(name) ? name : `${name}=${value}`)),
        ...oneOff.variables,
      ],
      User: oneOff.user ?? Config.User,
      WorkingDir: oneOff.workdir ?? Config.WorkingDir,
      Healthcheck: { Test: ["NONE"] },
      Tty: oneOff.tty,
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      // With no config hash, Compose does not see it. Traefik routes to any container that does not say otherwise.
      Labels: {
        [COMPOSE_LABEL.project]: project,
        [COMPOSE_LABEL.service]: service,
        [COMPOSE_LABEL.oneOff]: "True",
        [LABEL.runBy]: setting.startedBy,
        "traefik.enable": "false",
      },
    },
    HostConfig: {
      ...HostConfig,
      ...mountsOf(template, oneOff, setting.borrowed),
      NetworkMode: HostConfig.NetworkMode === withheld ? (Object.keys(Endpoints)[0] ?? "none") : HostConfig.NetworkMode,
      Links: Object.keys(named).length > 0 ? undefined : [...links, ...(HostConfig.Links ?? [])],
      PortBindings: {},
      PublishAllPorts: false,
      RestartPolicy: { Name: "no" },
      AutoRemove: true,
      // As process 1, a program with no handler would ignore Ctrl-C.
      Init: HostConfig.Init ?? !OWN_INIT.test(program ?? ""),
    },
    Endpoints,
  };
}

function parseBind(bind: string): Mount & { readonly options: readonly string[] } {
  const [source = "", target = "", modes = ""] = bind.split(":");
  const options = modes.split(",").filter(Boolean);
  return {
    type: source.startsWith("/") ? "bind" : "volume",
    source,
    target,
    writable: !options.includes("ro"),
    options,
  };
}

const toMount = ({ Type, Source = "", Target, ReadOnly, VolumeOptions }: MountSpec): Mount => ({
  type: Type,
  source: Source,
  target: Target,
  writable: !ReadOnly,
  subpath: VolumeOptions?.Subpath,
});

/** Its named volumes and folders. */
export const sharedMounts = ({ HostConfig: { Binds, Mounts } }: ContainerTemplate): Mount[] =>
  [...(Binds ?? []).map(parseBind), ...(Mounts ?? []).map(toMount)].filter(({ source }) => source);

/** Borrowed volumes are mounted by name: the engine removes a container's nameless ones with it, whoever made them. */
function mountsOf(
  { HostConfig: { Binds, Mounts = [] } }: ContainerTemplate,
  { readOnlyData }: OneOff,
  borrowed: readonly Mount[],
): Pick<ContainerTemplate["HostConfig"], "Binds" | "Mounts" | "VolumesFrom"> {
  const own = [...(Binds ?? []).map(parseBind), ...Mounts.map(toMount)].map(({ target }) => target);
  const lent = [...new Map(borrowed.map((mount) => [mount.target, mount])).values()]
    .filter(({ type, target }) => ["volume", "bind"].includes(type) && !own.includes(target))
    .map(({ type, source, target, writable }) => ({ Type: type, Source: source, Target: target, ReadOnly: !writable }));
  const closes = (mount: Mount): boolean => readOnlyData && mount.source !== "" && isData(mount);
  return {
    VolumesFrom: undefined,
    Binds: Binds?.map((bind) => {
      const { options, ...mount } = parseBind(bind);
      const modes = [...options.filter((option) => option !== "rw"), "ro"];
      return closes(mount) ? `${mount.source}:${mount.target}:${modes.join(",")}` : bind;
    }),
    Mounts: [...Mounts, ...lent].map((mount) => (closes(toMount(mount)) ? { ...mount, ReadOnly: true } : mount)),
  };
}
