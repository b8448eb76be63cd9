// Proxies that find a container by its own labels or variables. Those must be on the gateway instead.
import { type ComposeModel, type Environment, type Labels, type ServiceDefinition, traefikLabels } from "#model";
import { filterEntries } from "#util";
import type { Mode } from "../gateway/configuration.ts";
import { callsIn, keepsSessions } from "./calls.ts";
import { type Discovery, modeOfScheme } from "./proxy.ts";
import { traefikRouting } from "./traefik-labels.ts";

const CADDY_LABEL = /^caddy(_\d+)?(\.|=|$)/;
const NGINX_PROXY_VARIABLE =
  /^(VIRTUAL_(HOST(_MULTIPORTS)?|PORT|PATH|DEST|PROTO|ROOT)|(LETSENCRYPT|ACME)_\w+|HTTPS_METHOD|HSTS|CERT_NAME|NETWORK_ACCESS|SSL_POLICY|SERVER_TOKENS|ENABLE_HTTP_ON_MISSING_CERT|EXTERNAL_HTTPS?_PORT)(=|$)/;

const linesOf = (values: Labels | Environment): string =>
  Object.entries(values)
    .map((entry) => entry.join(" "))
    .join("\n");

function caddyDockerProxy(service: string, { labels }: ServiceDefinition): Discovery | undefined {
  const text = linesOf(filterEntries(labels, (key) => CADDY_LABEL.test(key)));
  const templates = [...text.matchAll(/(.*?)\{\{\s*upstreams\s*(?:"?([a-z]\w*)"?)?\s*(\d+)?\s*\}\}/g)];
  const modes = new Map<number, Mode>([
    ...callsIn(text, service).map(({ port, mode = "http" }): [number, Mode] => [port, mode]),
    ...templates.map(([, before = "", scheme, port]): [number, Mode] => [
      Number(port ?? (scheme === "https" ? 443 : 80)),
      /php_fastcgi/.test(before) ? "tcp" : modeOfScheme(scheme ?? /(\w+):\/\/$/.exec(before)?.[1]),
    ]),
  ]);
  if (modes.size === 0) return undefined;
  return { proxy: "caddy-docker-proxy", marks: { labels: CADDY_LABEL }, modes, sticky: keepsSessions(text) };
}

function nginxProxy(
  { environment = {}, labels = {} }: ServiceDefinition,
  ports: readonly number[],
): Discovery | undefined {
  const { VIRTUAL_HOST, VIRTUAL_HOST_MULTIPORTS: several, VIRTUAL_PORT, VIRTUAL_PROTO } = environment;
  if (!VIRTUAL_HOST && !several) return undefined;
  // It takes a container's only port, and otherwise 80.
  const port = Number(VIRTUAL_PORT ?? (ports.length === 1 ? ports[0] : 80));
  const listed = [...(several ?? "").matchAll(/\bport"?:\s*"?(\d+)/g)].map(([, number]) => Number(number));
  const mode = modeOfScheme(
    several ? /\bproto"?:\s*"?(?!http\b)(\w+)/.exec(several)?.[1] : (VIRTUAL_PROTO ?? undefined),
  );
  return {
    proxy: "nginx-proxy",
    marks: { environment: NGINX_PROXY_VARIABLE, labels: /^com\.github\.nginx-proxy\./ },
    defaults: VIRTUAL_PORT ? {} : { environment: { VIRTUAL_PORT: String(port) } },
    modes: new Map((listed.length > 0 ? listed : [port]).map((one) => [one, mode])),
    sticky: keepsSessions(linesOf(labels)),
  };
}

/** The names of those that a definition asks for by itself. */
export const discoveredBy = (service: string, definition: ServiceDefinition): string[] => [
  ...(Object.keys(traefikLabels(definition.labels)).length > 0 ? ["Traefik"] : []),
  ...[caddyDockerProxy(service, definition), nginxProxy(definition, [])].flatMap((found) => found?.proxy ?? []),
];

/** `ports` are all that the service's containers have. `asked` is one that the user names. */
export function discoveries(
  model: ComposeModel,
  service: string,
  ports: readonly number[],
  asked?: number,
): Discovery[] {
  const definition = model.services[service] ?? {};
  return [
    traefikRouting(model, service, ports.length > 0 ? Math.min(...ports) : asked),
    caddyDockerProxy(service, definition),
    nginxProxy(definition, ports),
  ].filter((found) => found !== undefined);
}
