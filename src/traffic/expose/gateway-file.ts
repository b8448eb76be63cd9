// The generated Compose file of a gateway. It follows from the service's `x-gateway`, and from nothing in itself.

import { Document, isCollection, isMap, parse, Scalar, visit } from "yaml";
import type { ComposeModel, ServiceDefinition } from "#model";
import { admissionKey, admissionNetwork } from "#plan/admission";
import { mapStrings } from "#secrets/sensitive";
import { digest, isRecord, mapValues, unique } from "#util";
import { SITE_LABEL } from "../edge/sites.ts";
import { haproxyConfiguration, type Route, type Routing } from "../gateway/configuration.ts";
import { CANARY_ALIAS, gatewayName, OWN_PORT } from "../gateway/layout.ts";
import type { HttpProbe } from "../gateway/probe.ts";
import { DEFAULT_IMAGE, defineGateway } from "../gateway/service.ts";
import type { GatewaySettings, RawSettings } from "../gateway/settings.ts";
import { linesBySection, parsePort, rawSettings, readSettings, SETTINGS_KEY } from "../gateway/settings.ts";
import { networkForTraefik } from "../proxies/traefik-labels.ts";

/** One file can be deployed under several names. */
const PROJECT = "${COMPOSE_PROJECT_NAME}";
const CHECKSUM_KEY = "x-checksum";

export const fileName = (service: string): string => `compose.${gatewayName(service)}.yaml`;

export const escapeVariables = (text: string): string => text.split("$").join("$$");

/** Hides the `$` signs that are meant for Compose, while those that are meant for HAProxy are escaped. */
const asWritten = (text: string): string => text.replaceAll("$", "\0");

export const networksOf = (service: ServiceDefinition): string[] => Object.keys(service.networks ?? { default: null });

export interface GatewayInput {
  readonly model: ComposeModel;
  readonly service: string;
  /** The settings as the user wrote them. What is copied from these keeps its variables, and so shows no secret. */
  readonly written?: RawSettings;
  /** The ports that override files give the gateway, as they are written. */
  readonly morePorts: readonly unknown[];
  /** The user's files. */
  readonly texts: readonly string[];
  readonly secrets: readonly string[];
  readonly swarm?: boolean;
}

const isHttps = (entry: unknown): boolean =>
  isRecord(entry) ? /(^|\D)443\}?$/.test(String(entry.published)) : /(^|\D)443\}?:[^:]+$/.test(String(entry));

/** With a certificate, the host's 443 takes TLS. If it is not published, every port does. */
function routesOf(settings: GatewaySettings, ports: readonly unknown[], { morePorts, swarm }: GatewayInput): Route[] {
  const published = [...settings.ports, ...morePorts.map(parsePort)];
  const isLocal = (target: number): boolean =>
    published.every((port) => port && (!port.targets.includes(target) || (port.loopback && !swarm)));
  const certificate = settings.certificate && `/run/secrets/${settings.certificate}`;
  const secure = certificate && ports.some(isHttps) && settings.ports.find(({ published }) => published === "443");
  const routes = [...settings.modes]
    .sort(([a], [b]) => a - b)
    .map(([target, mode]): Route => ({ listen: target, target, mode, local: isLocal(target) }));
  if (!secure) return routes.map((route) => ({ ...route, certificate }));
  const plain = routes.filter(({ target }) => target === secure.targets[0]);
  return [...routes, ...plain.map((route) => ({ ...route, listen: OWN_PORT.tls, certificate }))];
}

const toTlsPort = (entry: unknown): unknown =>
  isRecord(entry) ? { ...entry, target: OWN_PORT.tls } : String(entry).replace(/[^:]+$/, String(OWN_PORT.tls));

/** A health check's URL may have a token in it. So a part that came from a variable is kept only if it is plain words. */
function withoutSecrets(probe: HttpProbe | undefined, { secrets, texts }: GatewayInput): HttpProbe | undefined {
  const isHarmless = (part: string): boolean =>
    (texts.some((text) => text.includes(part)) || /^[/a-z_.-]*$/.test(part)) &&
    !secrets.some((secret) => part.includes(secret));
  const path = [probe?.path, probe?.path.replace(/\?.*/, "")].find((part) => part && isHarmless(part));
  return probe && path ? { ...probe, path } : undefined;
}

export const asList = (entries: unknown): string[] =>
  Array.isArray(entries)
    ? entries.map(String)
    : Object.entries(entries ?? {}).map(([key, value]) => escapeVariables(key) + (value === null ? "" : `=${value}`));

function traefikNetwork(
  { model, service }: GatewayInput,
  labels: readonly string[],
  networks: readonly string[],
): string[] {
  const has = (pattern: RegExp): boolean => labels.some((label) => pattern.test(label));
  const open = has(/^traefik\./i) && !has(/^traefik\.((docker|swarm)\.network=|enable=false)/i);
  const key = open ? networkForTraefik(model, service, networks) : undefined;
  if (!key) return [];
  const { name = `${model.name}_${key}` } = model.networks?.[key] ?? {};
  return [`traefik.docker.network=${name === `${model.name}_${key}` ? `${PROJECT}_${key}` : escapeVariables(name)}`];
}

/** As they are written, so that one generated file fits every value of a variable. */
function siteLabels(written: RawSettings, { domainPort }: GatewaySettings): string[] {
  const values: RawSettings = { ...written, domain_port: domainPort };
  return Object.entries(domainPort ? SITE_LABEL : {}).flatMap(([key, label]) =>
    values[key] ? `${label}=${values[key]}` : [],
  );
}

function routingOf(input: GatewayInput, project: string): Routing {
  const { model, service, swarm } = input;
  const definition = model.services[service] ?? {};
  const settings = readSettings(service, definition);
  const { ports } = input.written ?? rawSettings(definition) ?? {};
  return {
    ...settings,
    routes: routesOf(settings, Array.isArray(ports) ? ports : [], input),
    probe: withoutSecrets(settings.probe, input),
    // On a Swarm the name alone may stand for a virtual IP, behind which a task that is down cannot be told from the rest.
    dnsNames: [`${swarm ? "tasks." : ""}${service}.${admissionNetwork(project, service, swarm)}`],
    judges: !swarm,
    ipv6: networksOf(definition).some((key) => key !== admissionKey(service) && model.networks?.[key]?.enable_ipv6),
  };
}

/** What a deploy on one host runs. The file leaves out the rules for two versions, which only a deploy can use. */
export function deployedConfiguration(input: GatewayInput): string {
  const { model, service } = input;
  const canaryName = `${CANARY_ALIAS}.${admissionNetwork(model.name, service)}`;
  return haproxyConfiguration({ ...routingOf(input, model.name), canaryName });
}

function gatewayModel(input: GatewayInput): Record<string, unknown> {
  const { model, service, swarm } = input;
  const definition = model.services[service] ?? {};
  const settings = readSettings(service, definition);
  const written = input.written ?? mapStrings(rawSettings(definition) ?? {}, escapeVariables);
  const key = admissionKey(service);
  const networks = networksOf(definition).filter((other) => other !== key);
  const stated = Array.isArray(written.ports) ? written.ports : [];
  const routing = routingOf(input, asWritten(PROJECT));
  const secure = routing.routes.some(({ listen, certificate }) => certificate && listen === OWN_PORT.tls);
  const ports = stated.map((entry) => (secure && isHttps(entry) ? toTlsPort(entry) : entry));
  const gateway = defineGateway(service, DEFAULT_IMAGE, {
    ...routing,
    extraLines: mapValues(linesBySection(written.haproxy), asWritten),
  });
  const [labels, environment] = [asList(written.labels), asList(written.environment)];
  const own: Record<string, unknown> = {
    ...mapStrings(gateway.service, escapeVariables),
    image: written.image ?? DEFAULT_IMAGE,
    labels: [
      ...asList(gateway.service.labels),
      ...siteLabels(written, settings),
      ...traefikNetwork(input, labels, networks),
      ...labels,
    ],
    networks: [...networks, key],
    ...(ports.length > 0 && { ports }),
    // A change of domains replaces it, while its successor serves. It stops as soon as it has no request left.
    ...(settings.domainPort && ports.length === 0 && { stop_grace_period: `${settings.streamMs}ms` }),
    ...(environment.length > 0 && { environment }),
    ...(settings.secrets.length > 0 && { secrets: settings.secrets }),
    ...(Array.isArray(definition.profiles) && { profiles: definition.profiles }),
    // The Swarm target publishes a global gateway's ports in host mode, so it needs no virtual IP.
    ...(swarm && { deploy: { mode: "global", endpoint_mode: "dnsrr" } }),
  };
  return {
    services: { [gateway.name]: withAdditions(own, written.service) },
    networks: { [key]: { name: admissionNetwork(PROJECT, service, swarm), internal: true } },
    configs: mapStrings(gateway.configs, (text) => escapeVariables(text).replaceAll("\0", "$")),
  };
}

/** What the gateway needs of its lists of files and networks stays. Any other key is replaced. */
function withAdditions(own: Record<string, unknown>, additions: unknown): Record<string, unknown> {
  const merged = mapValues(isRecord(additions) ? additions : {}, (value, key) => {
    const had = own[key];
    if (isRecord(had) && isRecord(value)) return { ...had, ...value };
    if (!Array.isArray(had) || !/^(configs|secrets|networks)$/.test(key)) return value;
    return Array.isArray(value)
      ? unique([...had, ...value])
      : { ...Object.fromEntries(had.map((name) => [name, {}])), ...Object(value) };
  });
  return { ...own, ...merged };
}

/** `overriding` makes a file that takes the place of an earlier one's gateway. */
export function gatewayFile(input: GatewayInput, overriding: boolean = false): string {
  const { service } = input;
  const data = JSON.parse(JSON.stringify(gatewayModel(input)));
  const document = new Document(withChecksum(data), { compat: "yaml-1.1" });
  document.commentBefore = ` Generated by \`docker orchestrate expose ${service}\`. Change ${SETTINGS_KEY} of ${service}, and not this file.`;
  visit(document, {
    Pair(_, { key, value }) {
      if (!isCollection(value) || /^(services|configs|command)$/.test(String(key))) return;
      value.flow = String(key) === "labels" ? value.items.length === 1 : String(key) !== gatewayName(service);
    },
    Scalar(_, scalar) {
      if (/^[\d.:]+:\d+$/.test(String(scalar.value))) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  const [definition, files] = [
    ["services", gatewayName(service)],
    ["services", gatewayName(service), "configs"],
  ].map((path) => document.getIn(path));
  if (isCollection(files)) files.flow = true;
  if (overriding && isMap(definition)) definition.tag = "!override";
  return document.toString({ lineWidth: 0, flowCollectionPadding: false, blockQuote: "literal" }).replace(/\n\n/, "\n");
}

const checksum = (data: object): string => `sha256:${digest(data).slice(0, 16)}`;

export const withChecksum = (data: object): object => ({ [CHECKSUM_KEY]: checksum(data), ...data });

/** By its data, so that a formatter or another line ending changes nothing. */
export function generatedState(text: string, fresh?: string): "current" | "outdated" | "edited" {
  const { [CHECKSUM_KEY]: stated, ...data } = Object(parse(text, { logLevel: "silent" }));
  if (stated !== checksum(data)) return "edited";
  return fresh?.includes(stated) ? "current" : "outdated";
}
