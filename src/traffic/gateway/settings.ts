// A service's `x-gateway`: all that the user says of its gateway.

import { isIP } from "node:net";
import type { ServiceDefinition } from "#model";
import { Section } from "#sources/compose/section";
import { isRecord, mapValues, refusal, unique } from "#util";
import { acmeServer, DOMAIN_FORM, emailAddress, parseDomain, secretName } from "../edge/sites.ts";
import { DEFAULT_TUNING, MODES, type Mode, type Tuning } from "./configuration.ts";
import { parseProbe, urlInCheck } from "./probe.ts";

export const SETTINGS_KEY = "x-gateway";

const SETTING_KEYS = [
  ...["ports", "expose", "mode", "probe", "sticky", "trusted_proxies", "certificate", "keep_alive"],
  ...["max_header_size", "max_replicas", "drain_timeout", "stream_drain_timeout", "asset_grace"],
  ...["domains", "domain_port", "acme_server", "acme_email", "acme_root"],
  ...["image", "labels", "environment", "service", "haproxy"],
];

export type RawSettings = Readonly<Record<string, unknown>>;

export interface PublishedPort {
  readonly targets: readonly number[];
  readonly published?: string;
  readonly loopback: boolean;
}

export interface DrainLimits {
  /** How long an old replica may take to answer a request. */
  readonly requestMs: number;
  /** How long a response that has begun, a WebSocket or a TCP connection may go on. */
  readonly streamMs: number;
}

export interface GatewaySettings extends Tuning, DrainLimits {
  readonly ports: readonly PublishedPort[];
  /** The mode of each of the replicas' ports that the gateway carries. */
  readonly modes: ReadonlyMap<number, Mode>;
  /** How long a version answers for its static files once its last page has gone out. */
  readonly assetGraceMs: number;
  /** The name of the secret with which the gateway ends TLS. */
  readonly certificate?: string;
  /** The port that the domains lead to, if it has any. */
  readonly domainPort?: number;
  /** The names of the secrets that its container needs. */
  readonly secrets: readonly string[];
  /** The probe is stated, and so may tell more than the health check does. */
  readonly ownProbe: boolean;
}

export const DEFAULT_DRAIN: DrainLimits = { requestMs: 5 * 60_000, streamMs: 30_000 };

export const DEFAULT_ASSET_GRACE_MS = 2000;

const isLoopback = (address: string | undefined): boolean => /^(127\.|\[?::1\]?$)/.test(address ?? "");

const portNumber = (value: unknown): number | undefined =>
  /^\d{1,5}$/.test(String(value)) && Number(value) >= 1 && Number(value) <= 65535 ? Number(value) : undefined;

/** An entry of `ports`, in either of Compose's forms. Undefined for one that is not a TCP port. */
export function parsePort(entry: unknown): PublishedPort | undefined {
  const long = isRecord(entry)
    ? `${entry.host_ip ?? ""}:${entry.published ?? ""}:${entry.target}/${entry.protocol ?? "tcp"}`
    : String(entry);
  const [, address, published, first, last = first] =
    /^(?:(?:(.*):)?([\d-]*):)?(\d+)(?:-(\d+))?(?:\/tcp)?$/i.exec(long) ?? [];
  const [from, to] = [portNumber(first), portNumber(last)];
  if (!from || !to || to < from) return undefined;
  const targets = Array.from({ length: to - from + 1 }, (_, n) => from + n);
  return { targets, published, loopback: isLoopback(address) };
}

const listOf =
  <T>(convert: (item: unknown) => T | undefined) =>
  (value: unknown): T[] | undefined => {
    const items = Array.isArray(value) ? value.map(convert) : [undefined];
    return items.includes(undefined) ? undefined : (items as T[]);
  };

const modeOf = (value: unknown): Mode | undefined =>
  value === "grpc" ? "http2" : MODES.find((mode) => mode === value);

export function subnet(value: unknown): string | undefined {
  const [, address = "", bits = "0"] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(String(value)) ?? [];
  return isIP(address) > 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128) ? String(value) : undefined;
}

function bytes(value: unknown): number | undefined {
  const [, amount, unit = ""] = /^(\d+) ?([km]?)(?:i?b)?$/i.exec(String(value)) ?? [];
  const size = Number(amount) * 1024 ** (unit ? "km".indexOf(unit.toLowerCase()) + 1 : 0);
  return size >= 1024 && size <= 1024 ** 2 ? size : undefined;
}

/** A text is for the frontends. */
export function linesBySection(value: unknown): Record<string, string> | undefined {
  const sections = typeof value === "string" ? { frontend: value } : value;
  const valid = isRecord(sections) && Object.values(sections).every((text) => typeof text === "string");
  return valid ? mapValues(sections, String) : undefined;
}

function readModes(section: Section, ports: readonly PublishedPort[]): Map<number, Mode> {
  const expose = section.read("expose", "a list of the service's ports", listOf(portNumber)) ?? [];
  const stated = section.read("mode", `one of ${MODES.join(", ")}, or one of them for each port`, (value) => {
    if (!isRecord(value)) return modeOf(value);
    const valid = Object.entries(value).every(([port, mode]) => portNumber(port) && modeOf(mode));
    return valid ? mapValues(value, modeOf) : undefined;
  });
  const named = isRecord(stated) ? Object.keys(stated).map(Number) : [];
  const targets = unique([...ports.flatMap(({ targets }) => targets), ...expose, ...named]);
  return new Map(targets.map((port) => [port, (typeof stated === "object" ? stated[port] : stated) ?? "http"]));
}

function readSite(
  section: Section,
  place: string,
  ports: readonly PublishedPort[],
  modes: ReadonlyMap<number, Mode>,
): Pick<GatewaySettings, "certificate" | "domainPort" | "secrets"> {
  const [certificate, root] = ["certificate", "acme_root"].map((key) =>
    section.read(key, "the name of a secret", secretName),
  );
  const secrets = unique([certificate ?? [], root ?? []].flat());
  section.read("acme_server", "an https:// URL", (value) => value && acmeServer(value));
  section.read("acme_email", "an e-mail address", (value) => value && emailAddress(value));
  const stated = section.read("domain_port", "a port", portNumber);
  if (!section.read("domains", `a list, each entry ${DOMAIN_FORM}`, listOf(parseDomain)))
    return { certificate, secrets };
  const http = [...modes].flatMap(([port, mode]) => (mode === "tcp" ? [] : port));
  const [domainPort, other] = http.filter((port) => port === (stated ?? port));
  if (!domainPort)
    throw refusal(`${place} has domains, which need ${stated ? `port ${stated}` : "a port"} to be carried as HTTP.`);
  if (other)
    throw refusal(
      `${place} has domains, and the ports ${http.join(", ")}.`,
      "Say with domain_port which they lead to.",
    );
  if (certificate && ports.length > 0)
    throw refusal(
      `${place} has a certificate for its domains, so its published ports would be plain HTTP.`,
      "Remove its ports.",
    );
  return { domainPort, secrets };
}

/** A service that extends another drops that one's settings with null. */
export const rawSettings = (definition: ServiceDefinition | undefined): RawSettings | undefined =>
  (definition?.[SETTINGS_KEY] ?? undefined) as RawSettings | undefined;

export function readSettings(service: string, definition: ServiceDefinition): GatewaySettings {
  const place = `Service ${service}: ${SETTINGS_KEY}`;
  const raw = rawSettings(definition);
  if (!isRecord(raw)) throw refusal(`${place} must be a mapping.`);
  const section = new Section(raw, `${place}.`);
  section.refuseOthers(SETTING_KEYS);
  const ports = section.read("ports", 'a list of TCP ports, such as "80:8080"', listOf(parsePort)) ?? [];
  const modes = readModes(section, ports);
  if (modes.size === 0) throw refusal(`${place} names no port.`, "Give it ports or expose.");
  const first = [...modes].find(([, mode]) => mode !== "tcp")?.[0] ?? [...modes.keys()][0];
  const probe = section.read("probe", "a path such as /health, a URL, or false", (value) =>
    String(value) === "false" ? false : parseProbe(String(value), first),
  );
  const checked = definition.healthcheck?.disable ? undefined : definition.healthcheck?.test;
  const sticky = section.read("sticky", "true, false or the name of a cookie", (value) =>
    /^[\w.-]+$/.test(String(value)) ? String(value).replace(/^true$/, `${service}_replica`) : undefined,
  );
  for (const key of ["labels", "environment"])
    section.read(key, "a list or a mapping", (value) => (typeof value === "object" ? value : undefined));
  section.read("service", "a mapping", (value) => (isRecord(value) ? value : undefined));
  const word = (value: unknown): string | undefined => (typeof value === "string" && value) || undefined;
  section.read("image", "an image", word);
  return {
    ports,
    modes,
    probe: (probe ?? parseProbe(urlInCheck(checked, service, definition.environment) ?? "", first)) || undefined,
    ownProbe: Boolean(probe),
    sticky: sticky === "false" ? undefined : sticky,
    trustedProxies: section.read("trusted_proxies", "a list of addresses or subnets", listOf(subnet)) ?? [],
    ...readSite(section, place, ports, modes),
    keepAlive: section.flag("keep_alive") ?? DEFAULT_TUNING.keepAlive,
    maxHeaderBytes: section.read("max_header_size", "a size from 1k to 1m", bytes) ?? DEFAULT_TUNING.maxHeaderBytes,
    maxReplicas:
      section.read("max_replicas", "a number from 2 to 500", (value) =>
        Number.isInteger(Number(value)) && Number(value) >= 2 && Number(value) <= 500 ? Number(value) : undefined,
      ) ?? DEFAULT_TUNING.maxReplicas,
    requestMs: section.duration("drain_timeout") ?? DEFAULT_DRAIN.requestMs,
    streamMs: section.duration("stream_drain_timeout") ?? DEFAULT_DRAIN.streamMs,
    assetGraceMs: section.duration("asset_grace") ?? DEFAULT_ASSET_GRACE_MS,
    extraLines: section.read("haproxy", "a text, or a text for each section", linesBySection) ?? {},
  };
}
