// Caddy's configuration. A reload cuts idle connections and handshakes, of every site. So the Caddy that serves has one
// configuration for life, and finds routes and certificates in files. A second process gets and renews the certificates.

import {
  DATA_PATH,
  EDGE_PORTS,
  INNER_PORT,
  ISSUER_LOG,
  ISSUERS_PATH,
  MOST_HOST_LABELS,
  MOST_PATH_SEGMENTS,
  SITES_PATH,
  TABLE_FILE,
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

/** The longest prefix first. The path has been cleaned by then, so no segment leads upwards. */
const PREFIXES = times(MOST_PATH_SEGMENTS + 1)
  .reverse()
  .map((depth) => times(depth).map((index) => `/{http.regexp.path.${index + 1}}`))
  .map((segments) => `/{site}/paths${segments.join("")}/@*`);

const SEGMENTS = { name: "path", pattern: `^${"/?([^/]*)".repeat(MOST_PATH_SEGMENTS)}` };

const proxy = (transport: object): object => ({
  handler: "reverse_proxy",
  upstreams: [{ dial: "{gateway}" }],
  // Only a connection that could not be made is tried again, since no request matches.
  load_balancing: { try_duration: "10s", try_interval: "100ms", retry_match: [{ method: ["NONE"] }] },
  // A gateway closes a connection that has been idle for two minutes.
  transport: {
    protocol: "http",
    compression: false,
    keep_alive: { idle_timeout: "1m", max_idle_conns_per_host: 1024 },
    ...transport,
  },
});

/** The gateway believes what we pass on, so a client must not be able to set it. */
const FORWARDING_HEADERS = ["Forwarded", "X-Real-Ip", "X-Forwarded-*"];

const SITE_ROUTES = [
  { match: [{ path_regexp: SEGMENTS }], handle: [NAME_THE_SITE] },
  {
    // Most hosts have no prefix, and one look finds their gateway.
    match: [fileAt(SITES_PATH, "/{site}/whole/@*", ...PREFIXES)],
    handle: [
      extract(FOUND, "/@([^/]+)$", "{gateway}", ""),
      { handler: "headers", request: { delete: FORWARDING_HEADERS } },
      {
        handler: "subroute",
        routes: [
          {
            match: [{ protocol: "http/2", header: { "Content-Type": ["application/grpc", "application/grpc+*"] } }],
            handle: [proxy({ versions: ["h2c"] })],
          },
          { handle: [proxy({})] },
        ],
      },
    ],
  },
  { handle: [respond(404)] },
];

const PLAIN_ROUTES = [
  {
    match: [{ path: ["/.well-known/acme-challenge/*"] }],
    handle: [{ handler: "reverse_proxy", upstreams: [{ dial: loopback(INNER_PORT.challenges) }] }],
  },
  { handle: [NAME_THE_SITE] },
  {
    match: [fileAt(SITES_PATH, "/{site}/")],
    handle: [respond(308, { headers: { Location: ["https://{site}{http.request.uri}"] } })],
  },
  { handle: [respond(404)] },
];

/** Where a host's certificate is, below the folder of its table. */
export const certificatePattern = (host: string): string => `${host}/issuer/certificates/*/${host}/${host}.crt`;

/** The same for a certificate of the user's, without its ending. */
export const ownCertificatePath = (host: string): string => `${host}/own`;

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
    ],
  },
  {
    match: [
      fileAt(
        DATA_PATH,
        `${inData(SITES_PATH)}/${certificatePattern("{site}")}`,
        `${inData(SITES_PATH)}/${ownCertificatePath("{site}")}.crt`,
        `${inData(ISSUERS_PATH)}/*/certificates/*/{site}/{site}.crt`,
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
