// Caddy's configuration. A reload cuts idle connections and handshakes, of every site. So the Caddy that serves has one
// configuration for life, and finds routes and certificates in files. A second process gets and renews the certificates.

import {
  ANY_HOST,
  DATA_PATH,
  EDGE_PORTS,
  folderOf,
  INNER_PORT,
  ISSUER_LOG,
  ISSUERS_PATH,
  MOST_HOST_LABELS,
  MOST_PATH_SEGMENTS,
  type RouteFlag,
  SITES_PATH,
  TABLE_FILE,
  TABLES_PATH,
} from "./layout.ts";

const times = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
const loopback = (port: number): string => `127.0.0.1:${port}`;
const respond = (status_code: number, more: object = {}): object => ({
  handler: "static_response",
  status_code,
  ...more,
});

/** Sets `destination` to what the pattern's first group has of `source`. */
const extract = (source: string, input_regexp: string, destination: string, fallback: string): object => ({
  handler: "map",
  source,
  destinations: [destination],
  mappings: [{ input_regexp, outputs: ["${1}"] }],
  defaults: [fallback],
});

/** Only a host's labels come in lower case. One more than a site can have keeps a longer name from matching. */
const NAME_THE_SITE = extract(
  times(MOST_HOST_LABELS + 1)
    .reverse()
    .map((index) => `{http.request.host.labels.${index}}`)
    .join("."),
  String.raw`^\.*([a-z0-9-]+(?:\.[a-z0-9-]+)*)\.?$`,
  "{site}",
  "_",
);

const FOUND = "{http.matchers.file.relative}";
const fileAt = (root: string, ...try_files: string[]): object => ({ file: { root, try_files } });

const NAME_THE_PARENT = extract("{site}", String.raw`^[^.]+\.(.+)$`, "{parent}", "_");
const WIDER_HOSTS = ["*.{parent}", ANY_HOST];

const subroute = (...routes: object[]): object => ({ handler: "subroute", routes });
const found = (pattern: string): object[] => [{ vars_regexp: { [FOUND]: { pattern } } }];
const flagged = (flag: RouteFlag): object[] => found(`,${flag}(,[a-z]+)*$`);

/** The longest prefix first. The path has been cleaned by then, so no segment leads upwards. */
const PREFIXES = times(MOST_PATH_SEGMENTS + 1)
  .reverse()
  .map((depth) => times(depth).map((index) => `/{http.regexp.path.${index + 1}}`))
  .map((segments) => `/paths${segments.join("")}/@*`);

const SEGMENTS = { name: "path", pattern: `(?s)^${"/?([^/]*)".repeat(MOST_PATH_SEGMENTS)}.*` };

/** It takes several looks, which must all be at one table. A host that has a folder gets nothing of a wider one. */
const SEARCH_TABLE = subroute(
  { handle: [{ handler: "vars", table: `${TABLES_PATH}/{file.${SITES_PATH}/${TABLE_FILE.id}}` }, NAME_THE_PARENT] },
  {
    match: [fileAt("{http.vars.table}", ...["{site}", ...WIDER_HOSTS].map((host) => `/${folderOf(host)}/`))],
    handle: [
      { handler: "vars", folder: "{http.matchers.file.absolute}" },
      subroute({
        match: [fileAt("{http.vars.folder}", "/exact{http.regexp.path.0}=/@*", ...PREFIXES)],
        handle: [subroute()],
      }),
    ],
  },
);

/** After these, the file that was last found is the request's route. */
const FIND_ROUTE = [
  { match: [{ path_regexp: SEGMENTS }], handle: [NAME_THE_SITE] },
  // Most hosts have no prefix, and one look finds their gateway.
  { match: [{ not: [fileAt(SITES_PATH, "/{site}/whole/@*")] }], handle: [SEARCH_TABLE] },
];

const ROUTE_FILE = "/@([^/,]+)[^/]*$";

/** A gateway closes a connection that has been idle for two minutes. */
const IDLE = "1m";
/** A Service's gateway carries a connection as TCP if its first request is a second late, and could then not drain it. */
const SERVICE_IDLE = "400ms";

const proxy = (idle_timeout: string, transport: object = {}): object => ({
  handler: "reverse_proxy",
  upstreams: [{ dial: "{gateway}" }],
  // Only a connection that could not be made is tried again, since no request matches.
  load_balancing: { try_duration: "10s", try_interval: "100ms", retry_match: [{ method: ["NONE"] }] },
  transport: {
    protocol: "http",
    compression: false,
    keep_alive: { idle_timeout, max_idle_conns_per_host: 1024 },
    ...transport,
  },
});

/** The gateway believes what we pass on, so a client must not be able to set it. */
const FORWARDING_HEADERS = ["Forwarded", "X-Real-Ip", "X-Forwarded-*"];

const TO_GATEWAY = [
  extract(FOUND, ROUTE_FILE, "{gateway}", ""),
  { handler: "headers", request: { delete: FORWARDING_HEADERS } },
];

const GRPC_ROUTE = {
  match: [{ protocol: "http/2", header: { "Content-Type": ["application/grpc", "application/grpc+*"] } }],
  handle: [proxy(IDLE, { versions: ["h2c"] })],
};

const TO_SERVICE = subroute(
  { match: flagged("absent"), handle: [respond(503)] },
  { match: flagged("root"), handle: [{ handler: "rewrite", uri: "/" }] },
  {
    match: flagged("strip"),
    handle: [
      extract(FOUND, "^/?paths(/.+)/@[^/]+$", "{prefix}", ""),
      { handler: "rewrite", strip_path_prefix: "{prefix}" },
    ],
  },
  GRPC_ROUTE,
  { handle: [proxy(SERVICE_IDLE)] },
);

const SITE_ROUTES = [
  ...FIND_ROUTE,
  {
    match: found(ROUTE_FILE),
    handle: [
      ...TO_GATEWAY,
      subroute({ match: flagged("service"), handle: [TO_SERVICE] }, GRPC_ROUTE, { handle: [proxy(IDLE)] }),
    ],
  },
  { handle: [respond(404)] },
];

const PLAIN_ROUTES = [
  {
    match: [{ path: ["/.well-known/acme-challenge/*"] }],
    handle: [{ handler: "reverse_proxy", upstreams: [{ dial: loopback(INNER_PORT.challenges) }] }],
  },
  ...FIND_ROUTE,
  { match: flagged("plain"), handle: [...TO_GATEWAY, TO_SERVICE] },
  {
    match: found(ROUTE_FILE),
    handle: [respond(308, { headers: { Location: ["https://{http.request.host}{http.request.uri}"] } })],
  },
  { handle: [respond(404)] },
];

/** Where a host's certificate is, below the folder of its table. */
export const certificatePattern = (host: string): string => `${host}/issuer/certificates/*/${host}/${host}.crt`;

/** The same for a certificate of the user's, without its ending. */
export const ownCertificatePath = (host: string): string => `${folderOf(host)}/own`;

/** Left to itself, Caddy would order a certificate for any name that a client asks for and that has none. */
const PERMISSION_PATH = "/permission";
const INNER_URL = `http://${loopback(INNER_PORT.certificates)}`;

const CERTIFICATE_AND_KEY = `{{$file := placeholder "${FOUND.slice(1, -1)}"}}{{readFile $file}}\n{{readFile (print (trimSuffix "crt" $file) "key")}}`;
const inData = (path: string): string => path.slice(DATA_PATH.length);

/** Answers each handshake's question. Until a site's new authority has issued, the one before stands in. */
const CERTIFICATE_ROUTES = [
  { match: [{ path: [PERMISSION_PATH] }], handle: [respond(403)] },
  {
    handle: [
      { handler: "headers", request: { set: { Host: ["{http.request.uri.query.server_name}"] } } },
      NAME_THE_SITE,
      NAME_THE_PARENT,
    ],
  },
  {
    match: [
      fileAt(
        DATA_PATH,
        `${inData(SITES_PATH)}/${certificatePattern("{site}")}`,
        `${inData(SITES_PATH)}/${ownCertificatePath("{site}")}.crt`,
        `${inData(ISSUERS_PATH)}/*/certificates/*/{site}/{site}.crt`,
        ...WIDER_HOSTS.map((host) => `${inData(SITES_PATH)}/${ownCertificatePath(host)}.crt`),
      ),
    ],
    handle: [
      { handler: "templates", file_root: DATA_PATH },
      respond(200, { headers: { "Content-Type": ["text/plain"] }, body: CERTIFICATE_AND_KEY }),
    ],
  },
  { handle: [respond(204)] },
];

const server = (listen: string, routes: readonly object[], more: object = {}): object => ({
  listen: [listen],
  routes,
  protocols: ["h1"],
  automatic_https: { disable: true },
  ...more,
});

const NO_ADMIN = { disabled: true, config: { persist: false } };

/** A failed request is logged, and its query and headers may hold secrets. */
const LOG_FILTER = {
  format: "filter",
  wrap: { format: "json" },
  fields: { "request>headers": { filter: "delete" }, "request>uri": { filter: "regexp", regexp: "\\?.*", value: "" } },
};

export const SERVING_CONFIGURATION: string = JSON.stringify({
  admin: NO_ADMIN,
  storage: { module: "file_system", root: "/tmp/caddy" },
  logging: { logs: { default: { level: "ERROR", encoder: LOG_FILTER } } },
  apps: {
    http: {
      grace_period: "5s",
      servers: {
        https: server(":443", SITE_ROUTES, { protocols: ["h1", "h2"], tls_connection_policies: [{}] }),
        http: server(":80", PLAIN_ROUTES),
        certificates: server(loopback(INNER_PORT.certificates), CERTIFICATE_ROUTES),
      },
    },
    tls: {
      automation: {
        policies: [{ get_certificate: [{ via: "http", url: INNER_URL }], on_demand: true }],
        on_demand: { permission: { module: "http", endpoint: INNER_URL + PERMISSION_PATH } },
      },
    },
  },
});

export interface Issuer {
  readonly host: string;
  /** The folder of its authority. */
  readonly storage: string;
  /** None for the edge's own authority. */
  readonly acme?: { readonly server: string; readonly email?: string; readonly rootPath?: string };
}

const CHALLENGES = {
  http: { alternate_port: INNER_PORT.challenges },
  "tls-alpn": { disabled: true },
  bind_host: "127.0.0.1",
};

const policyOf = ({ host, storage, acme }: Issuer): object => ({
  subjects: [host],
  storage: { module: "file_system", root: storage },
  // A renewal then changes one file, so no handshake can meet a key with another's certificate.
  reuse_private_keys: true,
  disable_ocsp_stapling: true,
  issuers: [
    acme
      ? {
          module: "acme",
          ca: acme.server,
          email: acme.email,
          trusted_roots_pem_files: acme.rootPath && [acme.rootPath],
          challenges: CHALLENGES,
        }
      : { module: "internal" },
  ],
});

export const issuerConfiguration = (issuers: readonly Issuer[]): string =>
  JSON.stringify({
    admin: NO_ADMIN,
    apps: {
      tls: {
        certificates: { automate: issuers.map(({ host }) => host) },
        automation: { policies: issuers.map(policyOf) },
      },
      pki: { certificate_authorities: { local: { install_trust: false } } },
    },
  });

const ISSUER_PID = "/dev/shm/issuer.pid";
const ISSUER_COMMAND = `sh -c 'echo $$ >${ISSUER_PID}; exec caddy run --config ${SITES_PATH}/${TABLE_FILE.issuer}'`;

/** The process that serves goes on as it is. One that has yet to start will read the new files anyway. */
export const RESTART_ISSUER = `rm -f ${ISSUER_LOG}; kill $(cat ${ISSUER_PID}) 2>/dev/null; :`;

/** A shell's test that the serving process is up. An authority's challenge comes through that one. */
export const LISTENS = `[ "$(netstat -ltn | grep -cE ':(${[...EDGE_PORTS, INNER_PORT.certificates].join("|")}) ')" = 3 ]`;

const WRITE_CONFIGURATION = 'printf %s "$EDGE_CONFIGURATION" >/tmp/edge.json';

export const EDGE_PROCESS = {
  Entrypoint: ["sh", "-c"],
  Cmd: [
    `${WRITE_CONFIGURATION}
while :; do until ${LISTENS}; do sleep 0.05; done; ${ISSUER_COMMAND} 2>&1 | tee ${ISSUER_LOG}; sleep 0.2; done &
exec caddy run --config /tmp/edge.json`,
  ],
  Env: [`EDGE_CONFIGURATION=${SERVING_CONFIGURATION}`, `XDG_DATA_HOME=${DATA_PATH}`, "XDG_CONFIG_HOME=/tmp"],
  User: "0",
};

export const CHECK_CONFIGURATION = `${WRITE_CONFIGURATION} && caddy validate --config /tmp/edge.json`;
