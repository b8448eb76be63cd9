// Finds where a text, be it a proxy's configuration or a service's variables, calls a host. Pure.
import { environmentList, type ServiceDefinition } from "#model";
import { unique } from "#util";
import type { Mode } from "../gateway/configuration.ts";

export interface HostCall {
  /** The name that is called. */
  readonly host: string;
  readonly port: number;
  /** Set if the text tells what the port speaks. */
  readonly mode?: Mode;
}

/** A service or a container that shares a network with the one that may be called. */
export interface Neighbour {
  readonly name: string;
  readonly text: string;
  /** The proxy that it runs, if it does. */
  readonly proxy?: string;
  readonly links?: readonly string[];
}

export interface Caller extends Neighbour {
  /** Those that no link sends elsewhere. */
  readonly calls: readonly HostCall[];
}

const SCHEMES: Readonly<Record<string, readonly [Mode, number]>> = {
  http: ["http", 80],
  ws: ["http", 80],
  https: ["tcp", 443],
  wss: ["tcp", 443],
  h2c: ["http2", 80],
  grpc: ["http2", 80],
};

/** The directives after which a bare name is a host on port 80. */
const DIRECTIVE = /(?:\breverse_proxy(?:[ \t]+[^\s{]+)*|^\s*to(?:[ \t]+\S+)*|\bserver)[ \t]+$/;
/** What stands before a host, and what that says of its port. */
const SPEAKS: readonly (readonly [RegExp, Mode])[] = [
  [/\b(fastcgi_pass|uwsgi_pass|scgi_pass|php_fastcgi)\s/, "tcp"],
  [/\bgrpc_pass\s/, "http2"],
  [/\breverse_proxy\s/, "http"],
];

export function callsIn(whole: string, host: string): HostCall[] {
  const text = whole.replace(/(^|\s)#.*/gm, "$1");
  const name = host.replace(/\W/g, "\\$&");
  const upstream = new RegExp(String.raw`\bupstream\s+${name}\s*\{`).test(text);
  const mention = new RegExp(
    String.raw`(?:(\w+):///?(?:[^\s/@]*@)?|(?<![\w./@-]))${name}(?::(\d{1,5}))?(?![\w.:-])`,
    "g",
  );
  const calls = [...text.matchAll(mention)].flatMap(({ 1: scheme, 2: stated, index }): HostCall[] => {
    const before = text.slice(text.lastIndexOf("\n", index) + 1, index).replace(/.*[;{}]/, "");
    const [mode = SPEAKS.find(([pattern]) => pattern.test(before))?.[1], usual] = SCHEMES[scheme ?? ""] ?? [];
    // API_HOST=api goes with API_PORT=8080.
    const variable = /^(\w*?)HOST(?:NAME)?=$/i.exec(before)?.[1];
    const paired = variable === undefined ? undefined : new RegExp(`^${variable}PORT=(\\d+)$`, "im").exec(text)?.[1];
    const implied = scheme ? (upstream ? undefined : usual) : DIRECTIVE.test(before) ? 80 : paired;
    const port = Number(stated ?? implied);
    return port >= 1 && port <= 65535 ? [{ host, port, mode }] : [];
  });
  return unique(calls.map(({ port }) => port)).flatMap((port) => {
    const own = calls.filter((call) => call.port === port);
    return own.find(({ mode }) => mode) ?? own[0] ?? [];
  });
}

export function callersOf(hosts: readonly string[], neighbours: readonly Neighbour[]): Caller[] {
  return neighbours.flatMap((neighbour) => {
    const linked = (host: string): boolean =>
      Boolean(neighbour.links?.some((link) => link.endsWith(`-gateway:${host}`)));
    const calls = unique(hosts).flatMap((host) => (linked(host) ? [] : callsIn(neighbour.text, host)));
    return calls.length > 0 ? { ...neighbour, calls } : [];
  });
}

/** The parts of a definition that can name a host. */
export const textOf = ({ environment, entrypoint, command, labels }: ServiceDefinition): string =>
  [
    ...environmentList(environment),
    [entrypoint ?? [], command ?? []].flat().join(" "),
    ...Object.entries(labels ?? {}).flatMap(([key, value]) => (key.startsWith("caddy") ? value : [])),
  ].join("\n");

/** The names that the service's replicas answer to, besides those of their containers. */
export const hostsOf = (service: string, { networks = {}, container_name }: ServiceDefinition): string[] => [
  service,
  ...(container_name ? [container_name] : []),
  ...Object.values(networks).flatMap((network) => network?.aliases ?? []),
];

/** A proxy that keeps a session on one replica would keep it on the one gateway. */
export const keepsSessions = (text: string): boolean =>
  /\bip_hash\s*;|\bhash\s+\$|\bsticky\b|\blb_policy\W+(cookie|ip_hash|client_ip_hash)/i.test(
    text.replace(/(^|\s)#.*/gm, ""),
  );
