// Who calls the service, and how each of them comes to call its gateway instead.

import { LABEL, type ServiceDefinition, serviceName } from "#model";
import { unique } from "#util";
import { gatewayName } from "../gateway/layout.ts";
import { rawSettings } from "../gateway/settings.ts";
import { proxyIn } from "../proxies/all.ts";
import {
  type Caller,
  callersOf,
  type HostCall,
  hostsOf,
  keepsSessions,
  type Neighbour,
  textOf,
} from "../proxies/calls.ts";
import type { ReverseProxy } from "../proxies/proxy.ts";
import { TRAEFIK } from "../proxies/traefik.ts";
import { networksOf } from "./gateway-file.ts";
import type { ExposeInput } from "./input.ts";

export interface Wiring {
  /** The ports that the gateway must carry for them. */
  readonly calls: readonly HostCall[];
  /** The entries of `links` that services need. Each makes a name stand for the gateway, in that service alone. */
  readonly links: Readonly<Record<string, readonly string[]>>;
  readonly sticky: boolean;
  readonly notes: readonly string[];
}

export const proxyOf = (name: string, { image, entrypoint, command }: ServiceDefinition): ReverseProxy | undefined =>
  proxyIn({ image, command: [name, entrypoint?.[0] ?? [], command?.[0] ?? []].flat().join(" ") });

function neighboursOf({ model, service, configurations = [] }: ExposeInput): (Neighbour & { foreign?: boolean })[] {
  const networks = networksOf(model.services[service] ?? {});
  const own = Object.entries(model.services).flatMap(([name, definition]) => {
    const near = !definition.network_mode && networksOf(definition).some((network) => networks.includes(network));
    if (name === service || definition.labels?.[LABEL.gatewayFor] || !near) return [];
    const found = configurations.filter((one) => !one.foreign && one.name === name);
    const inline = (definition.configs ?? []).map(({ source }) => model.configs?.[source]?.content ?? "");
    const proxy = proxyOf(name, definition)?.name ?? found.find(({ proxy }) => proxy)?.proxy;
    const text = [textOf(definition), ...inline, ...found.map(({ text }) => text)].join("\n");
    return { name, text, proxy, links: definition.links };
  });
  return [...own, ...configurations.filter(({ foreign }) => foreign)];
}

/** Why a link cannot take the caller to the gateway, if it cannot. */
function obstacleFor(
  { model, service, swarm }: ExposeInput,
  { name, calls, links = [] }: Caller,
  carried: readonly number[],
): string | undefined {
  const profilesOf = (one: string): unknown[] => [model.services[one]?.profiles ?? []].flat();
  const [needed, own] = [profilesOf(service), profilesOf(name)];
  const other = calls.find(({ port }) => !carried.includes(port));
  if (swarm) return "Swarm has no links";
  if (other) return `it also calls port ${other.port}, which the gateway does not carry`;
  if (links.some((link) => calls.some(({ host }) => link.split(":").at(-1) === host)))
    return "it has a link of that name";
  const outlives = needed.length > 0 && (own.length === 0 || own.some((profile) => !needed.includes(profile)));
  return outlives ? `it can run without the profile of ${service}` : undefined;
}

/** `known` are the ports that the gateway carries anyway. */
export function wiringFor(input: ExposeInput, known: readonly number[]): Wiring {
  const { model, service, swarm } = input;
  const gateway = gatewayName(service);
  const neighbours = neighboursOf(input);
  const callers = callersOf(
    [...hostsOf(service, model.services[service] ?? {}), `${model.name}-${service}-1`],
    neighbours,
  );
  const proxies = callers.filter(({ proxy }) => proxy);
  // Another service may call a port that is not meant for the gateway, such as one for metrics.
  const deciding = known.length + proxies.length > 0 ? proxies : callers;
  const carried = [...known, ...deciding.flatMap(({ calls }) => calls.map(({ port }) => port))];
  const [links, notes]: [Record<string, string[]>, string[]] = [{}, []];
  for (const caller of callers.filter(({ calls }) => calls.some(({ port }) => carried.includes(port)))) {
    const hosts = unique(caller.calls.map(({ host }) => host));
    const foreign = neighbours.some(({ name, foreign }) => foreign && name === caller.name);
    const obstacle = foreign ? "it is not of this project" : obstacleFor(input, caller, carried);
    // On a network that projects share, the gateway's short name may be another's too.
    const target = foreign ? (swarm ? serviceName(model.name, gateway) : `${model.name}-${gateway}-1`) : gateway;
    if (obstacle)
      notes.push(
        `${caller.name} goes on calling ${hosts.join(", ")} directly, since ${obstacle}. Have it call ${target}.`,
      );
    else links[caller.name] = hosts.map((host) => `${gateway}:${host}`);
  }
  const unread = neighbours.filter(
    ({ name, text, proxy, foreign, links }) =>
      proxy &&
      proxy !== TRAEFIK.name &&
      !foreign &&
      !callers.some((one) => one.name === name) &&
      !links?.includes(`${gateway}:${service}`) &&
      (!/(_pass|reverse_proxy)\s/.test(text) || /(_pass|reverse_proxy)\s.*\$/.test(text)),
  );
  for (const { name } of unread)
    notes.push(
      `If ${name} proxies to ${service}, send it to the gateway: add "links: [${gateway}:${service}]" to ${name}, or have it call ${gateway}.`,
    );
  return {
    calls: deciding.flatMap(({ calls }) => calls),
    links,
    sticky: [
      ...proxies,
      ...neighbours.filter(
        ({ proxy, links }) =>
          proxy && !rawSettings(model.services[service]) && links?.includes(`${gateway}:${service}`),
      ),
    ].some(({ text }) => keepsSessions(text)),
    notes,
  };
}
