// What reaches a service today, and the settings with which all of that reaches its gateway instead.

import { LABEL, type ServiceDefinition } from "#model";
import { admissionKey } from "#plan/admission";
import { whyUnexposable } from "#plan/policy";
import { filterEntries, mapValues, refusal, same, unique } from "#util";
import { EDGE_PORTS } from "../edge/layout.ts";
import type { Mode } from "../gateway/configuration.ts";
import { gatewayName } from "../gateway/layout.ts";
import { urlInCheck } from "../gateway/probe.ts";
import { parsePort, type RawSettings, rawSettings, readSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { keepsSessions } from "../proxies/calls.ts";
import { discoveries } from "../proxies/discovery.ts";
import type { Discovery, MarkedSection } from "../proxies/proxy.ts";
import { addedDomains, domainPortOf, isEdgePort } from "./domains.ts";
import type { Marks } from "./edit.ts";
import { asList, escapeVariables, networksOf } from "./gateway-file.ts";
import type { ExposeInput } from "./input.ts";
import { upgraded } from "./upgrade.ts";
import { type Wiring, wiringFor } from "./wiring.ts";

export interface Exposure extends ExposeInput {
  readonly definition: ServiceDefinition;
  readonly found: readonly Discovery[];
  readonly marks: Marks;
  readonly wiring: Wiring;
  /** The settings that it has, with their variables filled in. */
  readonly had: RawSettings;
  /** The ports that those name, and those that it is to have. A mode is missing until a replica has been tried. */
  readonly before: ReadonlyMap<number, Mode>;
  readonly modes: ReadonlyMap<number, Mode | undefined>;
  /** The port that its domains lead to. */
  readonly domainPort?: number;
  /** Its gateway is of the first release. */
  readonly outdated: boolean;
}

function exposable({ model, service }: ExposeInput): ServiceDefinition {
  const definition = model.services[service];
  const name = gatewayName(service);
  const services = Object.keys(model.services).join(", ");
  if (!definition) throw refusal(`There is no service named ${service}.`, `The services are: ${services}.`);
  if (definition.labels?.[LABEL.gatewayFor]) throw refusal(`${service} is a gateway itself.`);
  const [other] = Object.entries(model.services).find(([, { labels }]) => labels?.[LABEL.gatewayFor] === service) ?? [];
  if (other && other !== name)
    throw refusal(`${service} is behind ${other}.`, `Rename that service to ${name}, and run this again.`);
  if (!other && (model.services[name] || model.configs?.[name] || model.networks?.[admissionKey(service)]))
    throw refusal(
      `The project already has a service, network or config named ${name}.`,
      "Rename it, and run this again.",
    );
  const obstacle = whyUnexposable(definition);
  if (obstacle === "network_mode") {
    throw refusal(
      `${service} has network_mode: ${definition.network_mode}, so a gateway cannot find its replicas.`,
      "Remove network_mode, and publish its ports with ports: instead.",
    );
  }
  if (obstacle) {
    throw refusal(
      `${service} publishes port ${obstacle.target} over ${obstacle.protocol?.toUpperCase()}, and a gateway carries only TCP and HTTP.`,
      "Remove that port, or keep the service as it is: a deploy then stops it before it starts the new one.",
    );
  }
  return definition;
}

export function exposureOf(input: ExposeInput): Exposure {
  const { model, service, options = {} } = input;
  const definition = exposable(input);
  const gateway = model.services[gatewayName(service)];
  const outdated = gateway !== undefined && !networksOf(gateway).includes(admissionKey(service));
  const had = outdated ? upgraded(model, service, networksOf(definition)).settings : (rawSettings(definition) ?? {});
  const stated = outdated || rawSettings(definition) !== undefined;
  const before = stated ? readSettings(service, { [SETTINGS_KEY]: had }).modes : new Map<number, Mode>();

  const published = (definition.ports ?? []).map(({ target }) => target);
  const exposed = (Array.isArray(definition.expose) ? definition.expose : []).map((port) =>
    Number.parseInt(String(port), 10),
  );
  const named = (options.ports ?? []).map(({ target }) => target);
  const found = discoveries(model, service, unique([...published, ...exposed, ...(input.imagePorts ?? [])]), named[0]);
  const discovered = new Map(found.flatMap(({ modes }) => [...modes]));
  const carried = unique([...before.keys(), ...published, ...named, ...discovered.keys()]);
  const domainPort = domainPortOf(input, had, carried, exposed);
  const known = unique([...carried, ...(domainPort ? [domainPort] : [])]);
  const wiring = wiringFor(input, known);
  const targets = unique([...known, ...wiring.calls.map(({ port }) => port)]);
  if (targets.length === 0) throw refusal(`${service} publishes no port.`, "Name one with --port [HOST:]TARGET.");

  // On a service that has a gateway, a flag is for the ports that the command adds or names, if there are any.
  const meant = targets.filter((port) => !before.has(port) || named.includes(port));
  const modeOf = (port: number): Mode | undefined =>
    (meant.length === 0 || meant.includes(port) ? options.mode : undefined) ??
    before.get(port) ??
    discovered.get(port) ??
    wiring.calls.find((call) => call.port === port && call.mode)?.mode ??
    options.modes?.[port] ??
    (port === domainPort ? "http" : undefined);
  const marksOf = (section: MarkedSection): RegExp[] => found.flatMap(({ marks }) => marks[section] ?? []);
  const marks = { labels: marksOf("labels"), environment: marksOf("environment") };
  const modes = new Map(targets.map((port) => [port, modeOf(port)]));
  const exposure = { ...input, definition, found, marks, wiring, had, before, modes, domainPort, outdated };
  refusePlainOn443(exposure);
  return exposure;
}

/** Clients begin with TLS there, which a gateway that expects HTTP cannot read. */
function refusePlainOn443({ options = {}, had, definition, modes, service, domainPort }: Exposure): void {
  if (domainPort || !options.mode || options.mode === "tcp" || options.certificate || had.certificate) return;
  const ports = [...(definition.ports ?? []), ...(options.ports ?? [])];
  const secure = [443, ...ports.flatMap(({ target, published }) => (String(published) === "443" ? target : []))];
  if (!secure.some((port) => modes.get(port) === options.mode)) return;
  throw refusal(
    `Port 443 of ${service} takes TLS, which cannot be carried as plain HTTP.`,
    "Use --tcp if the app has the certificate, or --certificate FILE to give it to the gateway.",
  );
}

/** The secrets that the flags declare: each setting's name for one, and its file. */
export const declaredSecrets = ({ service, options = {} }: Exposure): { key: string; name: string; file: string }[] =>
  Object.entries({ certificate: options.certificate, acme_root: options.acmeRoot }).flatMap(([key, file]) =>
    file ? { key, file, name: `${gatewayName(service)}-${key.replace("_", "-")}` } : [],
  );

/** The entries of `ports` that --port adds. */
export const addedPorts = ({ options = {}, definition, had, domainPort }: Exposure): string[] => {
  const present = [...(definition.ports ?? []), ...[had.ports ?? []].flat()].map(parsePort);
  return (options.ports ?? [])
    .filter(
      ({ target, published }) =>
        published && !present.some((one) => one?.published === published && one.targets.includes(target)),
    )
    .map(({ target, published }) => `${published}:${target}`)
    .filter((entry) => !domainPort || !isEdgePort(entry));
};

/** The settings that follow from the flags and from what was found. `listed` are the targets of the entries of `ports`. */
export function settingChanges(
  exposure: Exposure,
  modes: ReadonlyMap<number, Mode>,
  listed: readonly unknown[],
): RawSettings {
  const { options = {}, had, before, definition, found, wiring, service, imageCheck, outdated } = exposure;
  const [only, ...others] = unique(modes.values());
  const unchanged = !outdated && same([...modes], [...before]);
  const checkOfImage = !definition.healthcheck?.test && !definition.healthcheck?.disable && had.probe === undefined;
  const stuck =
    outdated &&
    keepsSessions(
      asList(had.labels)
        .filter((label) => !label.endsWith("=false"))
        .join("\n"),
    );
  const sticks = had.sticky === undefined && (stuck || [...found, wiring].some(({ sticky }) => sticky));
  const unlisted = (exposure.domainPort ? [had.ports ?? []].flat() : [])
    .flatMap((entry) => parsePort(entry) ?? [])
    .flatMap(({ published, targets }) => (EDGE_PORTS.includes(Number(published)) ? targets : []))
    .filter((port) => ![had.expose].flat().map(Number).includes(port));
  const httpPorts = [...modes.values()].filter((mode) => mode !== "tcp").length;
  const changes = {
    domains: addedDomains(exposure, had),
    domain_port: httpPorts > 1 || had.domain_port ? exposure.domainPort : undefined,
    expose: [...modes.keys()].filter(
      (port) => (outdated || !before.has(port) || unlisted.includes(port)) && !listed.includes(port),
    ),
    mode: unchanged ? undefined : others.length === 0 ? only : Object.fromEntries(modes),
    // A deploy does not look into the image for this.
    probe:
      options.probe ??
      (checkOfImage
        ? urlInCheck(imageCheck, service, { ...exposure.imageEnvironment, ...definition.environment })
        : undefined),
    sticky: options.sticky ?? (sticks || undefined),
    trusted_proxies: (options.trustedProxies ?? []).filter((one) => ![had.trusted_proxies].flat().includes(one)),
    acme_server: options.acmeServer,
    acme_email: options.acmeEmail,
    ...Object.fromEntries(declaredSecrets(exposure).map(({ key, name }) => [key, name])),
    image: options.image,
  };
  return filterEntries<unknown>(
    changes,
    (key, value) => value !== undefined && !same(value, []) && !same(value, had[key]),
  );
}

/** For a service that gets its first gateway. `generated` is that one's file. */
export function healthNotes(
  { definition, imageCheck, had, outdated, modes, swarm, service }: Exposure,
  generated: string,
): string[] {
  if (swarm || (!outdated && Object.keys(had).length > 0)) return [];
  const check = (definition.healthcheck?.test ?? imageCheck ?? []).join(" ");
  const notes = [
    [...modes.values()].includes("http") &&
      !generated.includes("option httpchk") &&
      `No HTTP health check of ${service} was found, so the gateway learns of a sick replica only from failed requests. --probe PATH gives it one.`,
    /hostname -[iI]\b/.test(check) &&
      `The health check of ${service} uses \`hostname -i\`, which may print two addresses from now on. Have it call 127.0.0.1.`,
  ];
  return notes.filter((note) => note !== false);
}

export const filledLists = (lists: Record<string, readonly unknown[]>): RawSettings =>
  filterEntries(lists, (_, list) => list.length > 0);

/** What the proxies took from the service's own name and ports. */
export const proxyDefaults = ({ found }: Exposure, section: MarkedSection): string[] =>
  found.flatMap(({ defaults }) => asList(mapValues(defaults?.[section], escapeVariables)));

export function modesOf({ modes, options }: Exposure, more: readonly (number | undefined)[] = []): Map<number, Mode> {
  const ports = unique([...modes.keys(), ...more.flatMap((port) => port ?? [])]);
  return new Map(ports.map((port) => [port, modes.get(port) ?? options?.mode ?? "tcp"]));
}
