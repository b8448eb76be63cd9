// A gateway's labels say which domains lead to it, so the routes of all projects follow from the engine's containers. Pure.

import { isIP } from "node:net";
import { domainToASCII } from "node:url";
import { COMPOSE_LABEL, type ForeignContainer, type IngressRule, LABEL, type Labels } from "#model";
import { MOST_HOST_LABELS, MOST_PATH_SEGMENTS } from "./layout.ts";

/** By the key of `x-gateway` that each comes from. */
export const SITE_LABEL = {
  domains: "docker-orchestrate.domains",
  domain_port: "docker-orchestrate.domain-port",
  certificate: "docker-orchestrate.certificate",
  acme_server: "docker-orchestrate.acme-server",
  acme_email: "docker-orchestrate.acme-email",
  acme_root: "docker-orchestrate.acme-root",
} as const;

/** On a gateway whose domains another proxy serves, and the edge therefore does not. */
export const SERVED_BY_LABEL = "docker-orchestrate.served-by";

export interface Domain {
  readonly host: string;
  /** Empty, or a prefix such as `/api`. */
  readonly path: string;
  /** The path is no prefix. Only an Ingress has such a one, or a host with a star. */
  readonly exact?: boolean;
  /** It asks for no certificate. */
  readonly httpOnly?: boolean;
}

export interface Site {
  readonly project: string;
  /** The service behind the gateway. */
  readonly service: string;
  readonly gateway: string;
  readonly domains: readonly Domain[];
  readonly port: number;
  /** The names of the gateway's secrets. */
  readonly certificate?: string;
  readonly acmeRoot?: string;
  readonly acmeServer?: string;
  readonly acmeEmail?: string;
  /** The ID of the gateway's container, once there is one. */
  readonly container?: string;
  /** Set for a rule of an Ingress, which is a site of its own. Its port is 0 while its Service, or that port, is missing. */
  readonly ingress?: IngressRule & { readonly name: string };
  /** The text of its secrets, where no gateway has them. */
  readonly secrets?: Readonly<Record<string, string>>;
}

export interface Route extends Domain {
  readonly site: Site;
}

export const DOMAIN_FORM = `a host name such as shop.example.com, with no port or wildcard, and at most ${MOST_PATH_SEGMENTS} segments of a path`;

export function isHostName(host: string): boolean {
  const labels = host.split(".");
  return (
    labels.every((label) => /^(?!-)[a-z0-9-]{1,63}(?<!-)$/.test(label)) &&
    labels.length <= MOST_HOST_LABELS &&
    host.length <= 240 &&
    !isIP(host)
  );
}

export function parseDomain(text: unknown): Domain | undefined {
  const [, name = "", rest = ""] = /^(?:https:\/\/)?([^/\s:%?#@\\]+?)\.?(\/.*)?$/i.exec(String(text)) ?? [];
  const [host, path] = [domainToASCII(name), rest.replace(/\/$/, "")];
  const valid =
    isHostName(host) &&
    (host.includes(".") || host === "localhost") &&
    new RegExp(String.raw`^(/(?!\.\.?(/|$))[\w.~-]{1,100}){0,${MOST_PATH_SEGMENTS}}$`).test(path);
  return valid ? { host, path } : undefined;
}

/** Caddy would expand braces in any of these. */
export const acmeServer = (text: unknown): string | undefined =>
  /^https:\/\/[^\s{}@]+$/.test(String(text)) && URL.canParse(String(text)) ? String(text) : undefined;
export const emailAddress = (text: unknown): string | undefined => /^\w[\w.+-]*@[\w.-]+$/.exec(String(text))?.[0];
export const secretName = (text: unknown): string | undefined => /^[\w.-]+$/.exec(String(text))?.[0];

export const addressOf = ({ host, path, exact, httpOnly }: Domain): string =>
  `${httpOnly ? "http" : "https"}://${host}${path}${exact ? " (exact)" : ""}`;

export const domainsIn = (labels: Labels | undefined): Domain[] =>
  (labels?.[SITE_LABEL.domains]?.split(",") ?? []).flatMap((text) => parseDomain(text) ?? []);

/** Plain Compose checks none of the labels, and one project's mistake must not cost the others their routes. */
export function siteOf(project: string, gateway: string, labels: Labels = {}): Site | undefined {
  const [service, domains, port] = [
    labels[LABEL.gatewayFor],
    domainsIn(labels),
    Number(labels[SITE_LABEL.domain_port]),
  ];
  if (labels[SERVED_BY_LABEL]) return undefined;
  if (!service || domains.length === 0 || !Number.isInteger(port) || !/^[\w.-]+$/.test(project + gateway + service))
    return undefined;
  return {
    ...{ project, service, gateway, domains, port },
    certificate: secretName(labels[SITE_LABEL.certificate] ?? ""),
    acmeRoot: secretName(labels[SITE_LABEL.acme_root] ?? ""),
    acmeServer: acmeServer(labels[SITE_LABEL.acme_server]),
    acmeEmail: emailAddress(labels[SITE_LABEL.acme_email]),
  };
}

export type Owner = Pick<Site, "project" | "service">;

export const sameOwner = (a: Owner, b: Owner): boolean => a.project === b.project && a.service === b.service;
export const sameDomain = (a: Domain, b: Domain): boolean =>
  a.host === b.host && a.path === b.path && !a.exact === !b.exact;

/** `containers` are the newest first, as the engine lists them. A gateway that is stopped keeps its domains. */
export function sitesIn(containers: readonly ForeignContainer[]): Site[] {
  const gateways = containers
    .filter(
      ({ labels }) => labels[LABEL.gatewayFor] && !labels[LABEL.template] && labels[COMPOSE_LABEL.oneOff] === "False",
    )
    .toSorted((a, b) => Number(b.live) - Number(a.live));
  const keyOf = ({ project, labels }: ForeignContainer): string => `${project}/${labels[COMPOSE_LABEL.service]}`;
  return [...new Map(gateways.toReversed().map((one) => [keyOf(one), one])).values()].flatMap((gateway) => {
    const { project = "", labels, id } = gateway;
    const site = siteOf(project, labels[COMPOSE_LABEL.service] ?? "", labels);
    return site ? { ...site, container: id } : [];
  });
}

export interface Routing {
  /** By host, and then by path. */
  readonly routes: readonly Route[];
  /** The routes that another site has. */
  readonly lost: readonly { readonly route: Route; readonly holder: Site }[];
}

/** Of two sites with one domain, the one that has it now keeps it. Otherwise the first does. A default backend gives way. */
export function routingOf(sites: readonly Site[], held: readonly (Domain & Owner)[] = []): Routing {
  const holds = (route: Route): boolean => held.some((one) => sameDomain(one, route) && sameOwner(one, route.site));
  const givesWay = ({ site }: Route): boolean => Boolean(site.ingress?.fallback);
  const order = ({ host, path, exact }: Route): string => `${host}${path}${exact ? " " : ""}`;
  const claims = sites
    .flatMap((site) => site.domains.map((domain): Route => ({ ...domain, site })))
    .sort((a, b) => Number(givesWay(a)) - Number(givesWay(b)) || Number(holds(b)) - Number(holds(a)));
  const winner = (claim: Route): Route => claims.find((other) => sameDomain(other, claim)) ?? claim;
  return {
    routes: claims.filter((claim) => winner(claim) === claim).sort((a, b) => (order(a) < order(b) ? -1 : 1)),
    lost: claims.flatMap((route) =>
      winner(route).site === route.site || givesWay(route) ? [] : { route, holder: winner(route).site },
    ),
  };
}

/** The route that gets a path's requests while that has none. */
export const widerRoute = (routes: readonly Route[], { host, path, exact }: Domain): Route | undefined =>
  routes.findLast(
    (other) => other.host === host && !other.exact && `${path}${exact ? "/" : ""}`.startsWith(`${other.path}/`),
  );

/** A route of the table that is in use. */
export interface HeldRoute extends Domain, Owner {
  /** Of an Ingress: the Service's port, and a digest of all else that its rule says. */
  readonly port?: number;
  readonly settings?: string;
}

/**
 * A new prefix takes requests from a site that works, so it waits until its own service has a replica that has passed.
 * For the same reason, a rule that names another Service stays with the one before.
 */
export function withoutPremature(
  routes: readonly Route[],
  held: readonly HeldRoute[],
  serves: (site: Owner) => boolean,
): Route[] {
  const heldAs = (route: Route): HeldRoute | undefined => held.find((one) => sameDomain(one, route));
  const takes = (route: Route): boolean => {
    const wider = widerRoute(routes, route);
    return wider !== undefined && wider.site !== route.site && (!route.site.ingress || Boolean(heldAs(wider)));
  };
  return routes.flatMap((route) => {
    const { site } = route;
    const before = heldAs(route);
    if (serves(site)) return route;
    if (!before) return takes(route) ? [] : route;
    const { project, service, port } = before;
    const stays = site.ingress && port && project === site.project && service !== site.service && serves(before);
    return stays ? { ...route, site: { ...site, service, gateway: service, port } } : route;
  });
}
