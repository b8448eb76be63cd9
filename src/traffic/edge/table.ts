// The table: the files in which the edge finds each host's gateways and certificate. Pure.

import type { TarEntry } from "modern-tar";
import { admissionKey, admissionNetwork } from "#plan/admission";
import { digest, unique } from "#util";
import { type Issuer, issuerConfiguration, ownCertificatePath } from "./configuration.ts";
import { folderOf, ISSUERS_PATH, type RouteFlag, SITES_PATH, TABLE_FILE, TABLES_PATH } from "./layout.ts";
import type { KeyPair } from "./pem.ts";
import type { HeldRoute, Owner, Route, Site } from "./sites.ts";

const LETS_ENCRYPT = "https://acme-v02.api.letsencrypt.org/directory";

/** What a site's secrets hold. */
export interface Credentials {
  readonly pair?: KeyPair;
  readonly root?: string;
}

/** What a later command needs to know of the table that is in use. */
export interface TableSummary {
  readonly id: string;
  /** A digest of all that the issuing process reads. */
  readonly issuing: string;
  readonly routes: readonly HeldRoute[];
  /** The hosts for which it has a certificate of the user's. */
  readonly ownCertificates: readonly string[];
}

export interface Table {
  readonly summary: TableSummary;
  readonly issuers: readonly Issuer[];
  readonly entries: TarEntry[];
}

export const networkOf = ({ project, service }: Owner): string => admissionNetwork(project, service);

/** On its own network, a Service's gateway answers to that network's key. */
const aliasOf = ({ ingress, service, gateway }: Site): string => (ingress ? admissionKey(service) : gateway);

/** With the network, the name is no other project's. With the last dot, no search domain is tried. */
const upstreamOf = (site: Site): string => `${aliasOf(site)}.${networkOf(site)}.:${site.port}`;

/** No public authority issues for these. */
export const isLocalName = (host: string): boolean => /(^|\.)(localhost|local|internal|home\.arpa)$|^[^.]+$/.test(host);

/** No authority issues for these by an HTTP challenge. */
export const isWildcard = (host: string): boolean => host.startsWith("*");

/** A host has one certificate: that of the site with its shortest path, among those that ask for one. */
export const certifyingRoutes = (routes: readonly Route[]): Route[] =>
  unique(routes.map(({ host }) => host)).flatMap(
    (host) =>
      routes
        .filter((route) => route.host === host && !route.httpOnly)
        .sort((a, b) => a.path.length - b.path.length)[0] ?? [],
  );

export const rootPath = (host: string): string => `${folderOf(host)}/root.pem`;

function issuerOf({ host, site }: Route, { root }: Credentials): Issuer {
  if (!site.acmeServer && isLocalName(host)) return { host, storage: `${ISSUERS_PATH}/local` };
  const server = site.acmeServer ?? LETS_ENCRYPT;
  return {
    host,
    storage: `${ISSUERS_PATH}/${digest(server).slice(0, 12)}`,
    acme: { server, email: site.acmeEmail, rootPath: root && `${SITES_PATH}/${rootPath(host)}` },
  };
}

export const tablePath = ({ id }: TableSummary): string => `${TABLES_PATH}/${id}`;

export const linkEntry = (path: string, linkname: string): TarEntry => ({
  header: { name: path.slice(1), size: 0, type: "symlink", linkname, mode: 0o777 },
});

export function heldRoute({ site, ...domain }: Route): HeldRoute {
  const { project, service, port, ingress, secrets } = site;
  const settings = ingress && digest([ingress.rewrite, ingress.plain, ingress.acme, secrets]).slice(0, 16);
  return { ...domain, project, service, ...(ingress && { port, settings }) };
}

function routeFiles({ host, path, exact, site }: Route, routes: readonly Route[]): string[] {
  const { ingress } = site;
  const ofHost = routes.filter((other) => other.host === host);
  const flags: (RouteFlag | false | undefined)[] = [
    "service",
    site.port === 0 && "absent",
    (ingress?.plain || ofHost.every(({ httpOnly }) => httpOnly)) && "plain",
    ingress?.rewrite,
  ];
  const name = [`@${upstreamOf(site)}`, ...(ingress ? flags.filter(Boolean) : [])].join(",");
  // The sign keeps a last slash apart from the folder's.
  const folders = [exact ? `exact${path}=` : `paths${path}`, ...(ofHost.length === 1 && path === "" ? ["whole"] : [])];
  return folders.map((folder) => `${folderOf(host)}/${folder}/${name}`);
}

/** `credentials` are by host. */
export function tableOf(routes: readonly Route[], credentials: ReadonlyMap<string, Credentials>): Table {
  const files: Record<string, string> = {};
  const issuers: Issuer[] = [];
  for (const route of routes) for (const path of routeFiles(route, routes)) files[path] = "";
  for (const route of certifyingRoutes(routes)) {
    const { host, site } = route;
    const { pair, root } = credentials.get(host) ?? {};
    if (root) files[rootPath(host)] = root;
    if (pair) files[`${ownCertificatePath(host)}.crt`] = pair.certificate;
    if (pair) files[`${ownCertificatePath(host)}.key`] = pair.key;
    if (!site.certificate && !isWildcard(host)) issuers.push(issuerOf(route, { root }));
  }
  const summaries = routes.map(heldRoute);
  const issuing = digest([issuers, issuers.map(({ host }) => files[rootPath(host)])]);
  files[TABLE_FILE.issuer] = issuerConfiguration(issuers);
  const ownCertificates = [...credentials].flatMap(([host, { pair }]) => (pair ? host : []));
  const summary = { id: digest([files, summaries]).slice(0, 16), issuing, routes: summaries, ownCertificates };
  files[TABLE_FILE.summary] = JSON.stringify(summary);
  files[TABLE_FILE.id] = summary.id;
  const folder = tablePath(summary);
  const entries = [
    ...Object.entries(files).map(([path, text]): TarEntry => {
      const body = Buffer.from(text);
      return { header: { name: `${folder}/${path}`.slice(1), size: body.length, mode: 0o600 }, body };
    }),
    ...issuers.map(({ host, storage }) => linkEntry(`${folder}/${host}/issuer`, storage)),
  ];
  return { summary, issuers, entries };
}
