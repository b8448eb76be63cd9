// What `expose --domain` changes: the port that the domains lead to, and the host ports that go to the edge.

import { resolve } from "node:path";
import { isMap, isSeq, type Scalar } from "yaml";
import type { ServiceDefinition } from "#model";
import { plainText } from "#sources/compose/environment";
import { refusal, same, unique } from "#util";
import { swarmRefusal } from "../edge/plan.ts";
import { parseDomain } from "../edge/sites.ts";
import { parseProbe, urlInCheck } from "../gateway/probe.ts";
import { parsePort, type RawSettings, readSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { listOf, type Written } from "./edit.ts";
import type { ExposeInput } from "./input.ts";
import { parseYaml, removeEntry } from "./yaml-splice.ts";

/** The ports of the last stage that names any. The image may not have been built yet. */
export async function portsInDockerfile({ build }: ServiceDefinition): Promise<number[]> {
  if (!build?.context) return [];
  const text =
    build.dockerfile_inline ?? (await plainText(resolve(build.context, String(build.dockerfile ?? "Dockerfile"))));
  const stages = String(text)
    .split(/^\W*FROM\s/im)
    .map((stage) => [...stage.matchAll(/^\s*EXPOSE\s+(.*)/gim)].flatMap(([, ports = ""]) => ports.split(/\s+/)))
    .map((ports) => unique(ports.flatMap((port) => parsePort(port)?.targets ?? [])));
  return stages.findLast((ports) => ports.length > 0) ?? [];
}

/** Undefined for a service that has no domain and gets none. `known` are the ports that its gateway carries anyway. */
export function domainPortOf(
  input: ExposeInput,
  had: RawSettings,
  known: readonly number[],
  exposed: readonly number[],
): number | undefined {
  const { model, service, options = {}, swarm } = input;
  const definition = model.services[service] ?? {};
  const present = had.domains ? readSettings(service, { [SETTINGS_KEY]: had }).domainPort : undefined;
  if (!options.domains) {
    if (!present && (options.acmeServer || options.acmeEmail || options.acmeRoot))
      throw refusal(`The --acme flags are for a domain, and ${service} has none.`, "Add --domain.");
    return present;
  }
  if (swarm) throw swarmRefusal(service);
  const published = [...(definition.ports ?? []), ...[had.ports ?? []].flat()].map(parsePort);
  const at = (port: string): readonly number[] => published.find((one) => one?.published === port)?.targets ?? [];
  const url = urlInCheck(definition.healthcheck?.test ?? input.imageCheck, service, definition.environment);
  const checked = url && parseProbe(url, undefined)?.port;
  const [candidates = []] = [
    (options.ports ?? []).map(({ target }) => target),
    present ? [present] : [],
    ...[at("80"), at("443"), known, exposed, input.builtPorts ?? [], input.imagePorts ?? []],
    checked ? [checked] : [],
  ].filter((ports) => ports.length > 0);
  const port = candidates.length === 1 ? candidates[0] : candidates.find((one) => one === checked);
  if (port) return port;
  throw refusal(
    candidates.length > 0
      ? `${service} has the ports ${candidates.join(", ")}, and a domain leads to one.`
      : `Nothing tells on which port ${service} listens.`,
    "Name it with --port TARGET.",
  );
}

export const addedDomains = ({ options }: ExposeInput, had: RawSettings): string[] =>
  unique(options?.domains ?? []).filter(
    (text) => ![had.domains].flat().some((one) => same(parseDomain(one), parseDomain(text))),
  );

/** An entry of `ports` as it is written, whose host port is 80 or 443, or has one of them as its variable's default. */
export function isEdgePort(entry: unknown): boolean {
  const text = isMap(entry) ? `${entry.get("published")}:1` : String((entry as Scalar).value ?? entry);
  return /(^|:|:?-(?=\d+\}))(80|443)\}?:[^:]+$/.test(text) && !text.endsWith("/udp");
}

export function withoutEdgePorts({ ports, ...rest }: Written): Written {
  const kept = ports?.items.filter((item) => !isEdgePort(item)) ?? [];
  return { ...rest, ports: kept.length > 0 || ports?.tag ? listOf(kept, ports) : undefined };
}

/** The same for the ports that the service's settings have already. */
export function dropEdgePorts(text: string, service: string): string {
  const path = ["services", service, SETTINGS_KEY, "ports"];
  const ports = parseYaml(text).getIn(path, true);
  const items = isSeq(ports) ? ports.items : [];
  if (items.length > 0 && items.every(isEdgePort)) return removeEntry(text, path);
  return items.reduceRight<string>(
    (edited, item, index) => (isEdgePort(item) ? removeEntry(edited, [...path, index]) : edited),
    text,
  );
}

/** `kept` are those of the `stated` ports that the gateway goes on publishing. */
export function domainNotes(service: string, stated: readonly unknown[], kept: readonly unknown[]): string[] {
  const open = kept.map(parsePort).flatMap((port) => (port && !port.loopback ? (port.published ?? "a port") : []));
  return [
    ...(kept.length < stated.length
      ? [`${service} leaves ports 80 and 443 to the edge, which serves all domains on its engine.`]
      : []),
    ...(open.length > 0
      ? [
          `${service} still publishes ${unique(open).join(", ")} without HTTPS. Take that out of its ports if nothing needs it.`,
        ]
      : []),
  ];
}
