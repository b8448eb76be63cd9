// The text of haproxy.cfg. Users keep it in their repositories, so the reasons for its lines are here and not in it.

import { MOST_CANARIES } from "#model";
import { MAINTENANCE_PATH, OWN_PORT, PEERS_PATH, READINESS_PORT, SCRIPT_PATH, TIER } from "./layout.ts";
import type { HttpProbe } from "./probe.ts";
import { type ProxySection, textOfSections } from "./sections.ts";
import { backendRules, frontendRules, OWN_BINDS, RETRY_BACKENDS } from "./versions/rules.ts";

/** `http2` passes HTTP/1.1 and HTTP/2 on, each as it came. */
export const MODES = ["http", "http2", "tcp"] as const;
export type Mode = (typeof MODES)[number];

export interface Route {
  /** The gateway's port. */
  readonly listen: number;
  /** The replicas' port. */
  readonly target: number;
  /** `either` tells each connection's protocol from its first bytes, and adds no headers. */
  readonly mode: Mode | "either";
  /** Its clients speak first, though they may connect well before, as browsers do. */
  readonly clientFirst?: boolean;
  /** Only the host itself and other containers can reach it. */
  readonly local?: boolean;
  /** The path of the certificate with which the gateway ends TLS. */
  readonly certificate?: string;
}

export interface Tuning {
  readonly probe?: HttpProbe;
  /** The name of the cookie that keeps a session on its replica. */
  readonly sticky?: string;
  readonly trustedProxies: readonly string[];
  readonly maxHeaderBytes: number;
  readonly maxReplicas: number;
  readonly keepAlive: boolean;
  /** The user's lines, by the heading of the section that they are for. */
  readonly extraLines: Readonly<Record<string, string>>;
}

export const DEFAULT_TUNING: Tuning = {
  trustedProxies: [],
  maxHeaderBytes: 64 * 1024,
  maxReplicas: 128,
  keepAlive: true,
  extraLines: {},
};

export interface Routing extends Tuning {
  /** The names under which Docker's DNS lists the replicas. */
  readonly dnsNames: readonly string[];
  readonly routes: readonly Route[];
  /** The gateway judges the replicas' health. If not, it is Swarm or a pod's own probes that do. */
  readonly judges: boolean;
  /** The names of the sandboxes that report on pods. */
  readonly reporters?: readonly string[];
  /** Lua to load. */
  readonly script?: string;
  /** The name under which Docker's DNS lists a canary. With it come the rules for two versions at once, and for maintenance. */
  readonly canaryName?: string;
  /** A client's address picks its replica. */
  readonly byAddress?: boolean;
  /** Listen on IPv6 too. */
  readonly ipv6?: boolean;
}

type Protocol = "http" | "http2" | "tcp";

/** Room in a buffer for HAProxy's index of the headers, and for those that it adds. */
const BUFFER_MARGIN = 16 * 1024;
/** Options of a server that only HAProxy 3 has. On an older one these variables are not set. */
const STARTS_DOWN = '"${STARTS_DOWN[*]}"';
const POOLED = '"${POOLED[*]}"';

/**
 * An app closes a connection when it likes, and a request that was sent just then is lost. So a connection is not
 * kept idle for long, and serves one client connection for at most 99 requests: 100 is where servers draw the line.
 */
const POOL =
  "pool-max-conn -1 pool-purge-delay 50ms pool-low-conn 1000 pool-conn-name src_port,mul(99000000),add(sess.sent),div(99)";
const COUNT_REQUESTS = "http-request set-var(sess.sent) var(sess.sent,0),add(1)";

/** In the backends, since what an old worker passes on after a reload skips the frontends. */
const MAINTENANCE_RULES = [
  `acl maintenance str(on) -m str -f ${MAINTENANCE_PATH.switch}`,
  "http-request set-log-level silent if maintenance",
  `http-request return status 503 content-type "text/html; charset=utf-8" file ${MAINTENANCE_PATH.page} hdr cache-control no-store hdr retry-after 60 if maintenance`,
];

const globalSection = ({ maxHeaderBytes, script, probe, judges, keepAlive }: Routing): ProxySection => [
  "global",
  // With one thread, no request can be on its way to a replica that is reported idle.
  "nbthread 1",
  "fd-hard-limit 50000",
  "max-spread-checks 100ms",
  `tune.bufsize ${maxHeaderBytes + BUFFER_MARGIN}`,
  "tune.http.maxhdr 1000",
  ".if version_atleast(3.1.6)",
  // The default cache holds only six buffers of this size, which costs 7% of the throughput.
  "tune.memory.hot-size 4194304",
  judges && probe && 'setenv STARTS_DOWN "init-state fully-down"',
  keepAlive && `setenv POOLED "${POOL}"`,
  script && "tune.lua.bool-sample-conversion normal",
  ".endif",
  script && `lua-load ${SCRIPT_PATH}`,
];

const resolvers = (name: string, ...lines: string[]): ProxySection => [
  `resolvers ${name}`,
  "nameserver docker 127.0.0.11:53",
  "accepted_payload_size 8192",
  ...lines,
];

function defaults({ probe, judges }: Routing): ProxySection {
  const probed = judges && probe;
  return [
    "defaults base",
    "mode http",
    // Only a connection that failed is tried again, so no request is sent twice.
    // With no replica, a request waits for retries x timeout connect: two minutes.
    "retries 480",
    "option redispatch 1",
    "timeout connect 250ms",
    "timeout client 1h",
    "timeout server 1h",
    "timeout tunnel 24h",
    "option abortonclose",
    judges && "option allbackups",
    ...(probed ? probeLines(probe) : []),
    "default-server init-addr none resolve-prefer ipv4 pool-max-conn 0 inter 1s fastinter 100ms downinter 100ms rise 1 fall 2",
  ];
}

const probeLines = ({ path, host }: HttpProbe): string[] => [
  "timeout check 5s",
  "option httpchk",
  `http-check send meth GET uri ${path} ver HTTP/1.1 hdr host ${host}`,
  // A 401 or a 404 says that the probe does not suit this version, and not that the replica is sick.
  "http-check expect status 100-499",
];

function checkOptions(protocol: Protocol, { probe, judges, sticky }: Routing): string {
  const probed = judges && probe;
  // A probe brings a replica back at once, but its sticky sessions would have moved by then.
  const learns = judges && protocol !== "tcp" && !(probed && sticky);
  return [
    "check",
    probed && `port ${probe.port}${probe.tls ? " check-ssl verify none" : ""}`,
    probed && protocol === "http2" && "check-proto h1",
    `observe ${learns ? "layer7 error-limit 3" : "layer4 error-limit 1"} on-error mark-down`,
    // With no probe, only time can tell that it may be well again: five seconds.
    learns && !probed && "fastinter 500ms rise 10",
  ]
    .filter(Boolean)
    .join(" ");
}

const slots = (index: number, count: number): string =>
  index === 0 ? `${count}` : `${index * count + 1}-${(index + 1) * count}`;

function backend(name: string, protocol: Protocol, { target, mode }: Route, routing: Routing): ProxySection {
  const { dnsNames, maxReplicas, judges, probe, canaryName } = routing;
  const sticky = protocol === "tcp" ? undefined : routing.sticky;
  const pooled = protocol === "http" && routing.keepAlive;
  // HTTP/2 says when it is about to close.
  const common = [
    protocol === "http2" && "proto h2 pool-max-conn -1",
    pooled && POOLED,
    judges && probe && STARTS_DOWN,
  ];
  const template = (tier: string, range: string, dnsName: string, options: string): string =>
    [`server-template ${tier} ${range} ${dnsName}:${target}`, options, ...common].filter(Boolean).join(" ");
  const templates = (tier: string, options: string): string[] =>
    dnsNames.map((dnsName, index) => template(tier, slots(index, maxReplicas), dnsName, options));
  const checked = `resolvers docker ${checkOptions(protocol, routing)}`;
  // This check always passes. It only keeps a new fallback server down until the probe has had its turn.
  const delay = probe
    ? ` check addr 127.0.0.1 port ${OWN_PORT.health}${protocol === "http2" ? " check-proto h1" : ""} rise 5`
    : "";
  const fallback = `resolvers ${TIER.fallback} backup weight 256${delay}${sticky ? " cookie none" : ""}`;
  return [
    `backend ${name} from base`,
    protocol === "tcp" && "mode tcp",
    // A hash, since a stick table would go on sending clients to a replica that drains.
    ...(routing.byAddress ? ["balance source", "hash-type consistent"] : []),
    pooled && mode === "either" && COUNT_REQUESTS,
    // Only with a lifetime does HAProxy set the cookie for a server that a rule has picked.
    sticky && `cookie ${sticky} insert nocache httponly dynamic${canaryName ? " maxlife 3650d" : ""}`,
    sticky && `dynamic-cookie-key ${dnsNames[0]}`,
    // No session stays on a fallback server.
    sticky && `http-request replace-header cookie (.*)${sticky}=none(.*) \\1${sticky}=-\\2`,
    ...(canaryName && protocol !== "tcp" ? MAINTENANCE_RULES : []),
    ...(canaryName ? backendRules(name, protocol !== "tcp", sticky) : []),
    // Checks begin in this order, and those of the ready servers must come after the first answer from DNS.
    ...(judges && (probe || protocol !== "tcp") ? templates(TIER.fallback, fallback) : []),
    // The script gives a pod its weight.
    ...templates(TIER.ready, `${checked}${routing.reporters?.length ? " weight 0" : ""}`),
    canaryName && template(TIER.canary, slots(0, MOST_CANARIES), canaryName, `${checked} weight 0`),
    `server wait 127.0.0.1:${OWN_PORT.closed} backup`,
  ];
}

/** The backend for each protocol that the route carries. The first is its default. */
function backendsOf({ listen, mode }: Route): [name: string, protocol: Protocol][] {
  const http2: [string, Protocol] = [`streams_${listen}`, "http2"];
  if (mode === "either") return [[`replicas_${listen}`, "tcp"], [`requests_${listen}`, "http"], http2];
  return [[`replicas_${listen}`, mode === "tcp" ? mode : "http"], ...(mode === "http2" ? [http2] : [])];
}

/** After a reload the old process no longer follows DNS, so it passes what still reaches it to the new one. A stop disables that. */
const TO_SUCCESSOR = "use_backend successor if { stopping } { srv_is_up(successor/next) }";

/** The container's health check is answered here too. */
const successor = (prefix: string, { routes, extraLines, canaryName }: Routing): ProxySection[] => [
  [
    "frontend own from base",
    `bind 127.0.0.1:${OWN_PORT.health}`,
    `bind 127.0.0.1:${OWN_PORT.successor} accept-proxy`,
    ...(canaryName ? OWN_BINDS : []),
    `http-request return status 200 if { dst_port ${OWN_PORT.health} }`,
    `use_backend ${prefix}_%[dst_port]`,
    // A port that the user has added is none of a backend's.
    ...routes
      .filter(
        ({ mode, listen }) =>
          mode !== "tcp" && /^\s*bind /m.test(extraLines[`frontend port_${listen}`] ?? extraLines.frontend ?? ""),
      )
      .slice(0, 1)
      .map(({ listen }) => `default_backend replicas_${listen}`),
  ],
  ["backend successor from base", `server next 127.0.0.1:${OWN_PORT.successor} send-proxy-v2`],
];

/** A line for each request that the gateway refuses or fails. It has no query, which may hold a secret. */
const logging = (format: string): string[] => [
  "log stdout format raw daemon",
  "option dontlognull",
  `log-format "%ci ${format} %ts"`,
];

function httpDefaults({ routes, trustedProxies, keepAlive }: Routing): ProxySection {
  const local = routes.flatMap(({ local, listen }) => (local ? listen : []));
  return [
    "defaults http from base",
    // This is also how long a connection may be idle between requests.
    "timeout http-request 2m",
    // A reload closes a client's connection only after a response, never as a request is on its way.
    "option idle-close-on-response",
    keepAlive && COUNT_REQUESTS,
    ...logging("%HM %HPO %ST"),
    "http-response set-log-level silent",
    local.length > 0 && `acl proxy dst_port ${local.join(" ")}`,
    trustedProxies.length > 0 && `acl proxy src ${trustedProxies.join(" ")}`,
    `acl proxy src,map_ip(${PEERS_PATH}) -m str neighbour`,
    "http-request del-header x-forwarded- -m beg unless proxy",
    "http-request del-header forwarded unless proxy",
    "http-request del-header x-real-ip unless proxy",
    // What a proxy has said in one header must not be contradicted in another.
    "http-request set-header x-forwarded-proto %[ssl_fc,iif(https,http)] unless proxy { req.hdr_names -m sub forwarded }",
    "http-request set-header x-forwarded-for %[src] unless proxy { req.hdr_names -m sub forwarded-for x-real-ip }",
  ];
}

/** A client that has not begun an HTTP/1.1 or HTTP/2 request within the delay is carried as TCP. */
const sortingRules = ({ listen, clientFirst }: Route, retries: boolean): string[] => [
  `tcp-request inspect-delay ${clientFirst ? "2m" : "1s"}`,
  `acl http2 req.payload(0,14) -m bin ${Buffer.from("PRI * HTTP/2.0").toString("hex")}`,
  "tcp-request content switch-mode http proto h2 if http2",
  "tcp-request content switch-mode http if HTTP_1.1",
  "option idle-close-on-response",
  `use_backend streams_${listen} if { fc_http_major 2 }`,
  `${TO_SUCCESSOR} HTTP_1.1`,
  ...(retries ? frontendRules(" HTTP_1.1") : []),
  `use_backend requests_${listen} if HTTP_1.1`,
];

function frontend(route: Route, { ipv6, canaryName }: Routing): ProxySection {
  const { listen, mode, certificate } = route;
  const tls = certificate ? ` ssl crt ${certificate}${mode === "tcp" ? "" : " alpn h2,http/1.1"}` : "";
  const http = mode === "http" || mode === "http2";
  return [
    `frontend port_${listen} from ${http ? "http" : "base"}`,
    `bind :${listen}${ipv6 ? `,:::${listen} v6only` : ""}${tls}`,
    ...(http
      ? [`${TO_SUCCESSOR} !{ fc_http_major 2 }`]
      : ["mode tcp", ...logging("port %fp"), "option dontlog-normal"]),
    mode === "http2" && `use_backend streams_${listen} if { fc_http_major 2 }`,
    ...(http && canaryName ? frontendRules() : []),
    ...(mode === "either" ? sortingRules(route, Boolean(canaryName)) : []),
    `default_backend replicas_${listen}`,
  ];
}

function sectionsOf(routing: Routing): ProxySection[] {
  const { routes, reporters = [], maxReplicas } = routing;
  const has = (...modes: Route["mode"][]): boolean => routes.some(({ mode }) => modes.includes(mode));
  const backends = routes.flatMap((route) =>
    backendsOf(route).map(([name, kind]) => backend(name, kind, route, routing)),
  );
  const says = reporters.map(
    (name, index) => `server-template says ${slots(index, maxReplicas)} ${name}:${READINESS_PORT} resolvers docker`,
  );
  const sections: (ProxySection | false)[] = [
    globalSection(routing),
    // A name with no container is an `other` error. An engine with live restore keeps replicas running without its DNS.
    resolvers("docker", "timeout resolve 100ms", "timeout retry 100ms", "hold other 500ms", "hold timeout 1d"),
    // Servers that share a lookup never get the same address, so the second tier needs one of its own.
    routing.judges && resolvers(TIER.fallback),
    defaults(routing),
    ...successor(has("either") ? "requests" : "replicas", routing),
    ...backends,
    ...(routing.canaryName ? RETRY_BACKENDS : []),
    says.length > 0 && ["backend reporters from base", ...says],
    has("http", "http2") && httpDefaults(routing),
    ...routes.map((route) => frontend(route, routing)),
  ];
  return sections.filter((section) => section !== false);
}

export const haproxyConfiguration = (routing: Routing): string =>
  textOfSections(sectionsOf(routing), routing.extraLines);
