import { OWN_PORT, READINESS_PORT, SCRIPT_PATH, SLOTS } from "./layout.ts";
import { reportersName } from "./readiness.ts";

export type Mode = "http" | "tcp";

export interface Route {
  /** The gateway's port. */
  readonly listen: number;
  /** The replicas' port. */
  readonly target: number;
  /** `either` tells each connection's protocol from its first bytes, and adds no headers. */
  readonly mode: Mode | "either";
}

export interface Routing {
  /** The names under which Docker's DNS lists the replicas. */
  readonly dnsName: string | readonly string[];
  /** Those of the names whose pods have a prober. It needs READINESS_SCRIPT. */
  readonly reporting?: readonly string[];
  readonly routes: readonly Route[];
  /** Listen on IPv6 too. */
  readonly ipv6?: boolean;
}

const COMMON = `global
  # The script's commands must run to their end without a pause.
  tune.lua.forced-yield 10000000
  .if version_atleast(3.2)
    tune.lua.bool-sample-conversion normal
  .endif
  lua-load ${SCRIPT_PATH}
  fd-hard-limit 50000
  # With one thread, no request can be on its way to a replica that is reported idle.
  nbthread 1

resolvers docker
  nameserver docker 127.0.0.11:53
  accepted_payload_size 8192
  timeout resolve 250ms
  timeout retry 250ms
  hold valid 250ms
  hold obsolete 500ms
  hold nx 1s
  hold other 1s

defaults
  balance roundrobin
  # Only a connection that failed is tried again, so no request is sent twice.
  # With no replica, a request waits for retries x timeout connect: two minutes.
  retries 480
  timeout connect 250ms
  option redispatch 1
  timeout client 1h
  timeout server 1h
  timeout tunnel 24h
  default-server inter 1s fastinter 100ms downinter 100ms rise 1 fall 2

frontend health
  mode http
  bind 127.0.0.1:${OWN_PORT.health}
  http-request return status 200
`;

const HTTP_RULES = `
  timeout http-request 1m
  timeout http-keep-alive 2m
  # A reload closes a client's connection only after a response, never as a request is on its way.
  option idle-close-on-response
  # Whose forwarding headers to believe. For a proxy outside Docker, add: acl proxy src ADDRESS
  acl proxy lua.neighbour -m int 1
  acl forwarded req.hdr_names -i -m sub forwarded x-real-ip
  http-request set-var(txn.forged) bool(true) if forwarded !proxy
  http-request del-header x-forwarded- -m beg if { var(txn.forged) -m bool }
  http-request del-header forwarded if { var(txn.forged) -m bool }
  http-request del-header x-real-ip if { var(txn.forged) -m bool }
  http-request set-header x-forwarded-proto %[ssl_fc,iif(https,http)] unless { req.hdr(x-forwarded-proto) -m found }
  option forwardfor if-none`;

const HTTP_BACKEND_RULES = `
  # No idle connection to a replica is kept: it could be closed just as a request is sent on it.
  option http-server-close
  option abortonclose`;

/** A client that has not begun an HTTP/1.1 request within the delay is carried as TCP. */
const sortingRules = (listen: number): string => `
  tcp-request inspect-delay 1s
  tcp-request content switch-mode http if HTTP_1.1
  option idle-close-on-response
  use_backend requests_${listen} if HTTP_1.1`;

function section(route: Route, routing: Routing): string {
  const { listen, mode } = route;
  const own = mode === "http" ? mode : "tcp";
  const rules = { http: HTTP_RULES, tcp: "", either: sortingRules(listen) };
  return `frontend port_${listen}
  mode ${own}
  bind :${listen}${routing.ipv6 ? `\n  bind :::${listen} v6only` : ""}${rules[mode]}
  default_backend replicas_${listen}

${backend("replicas", own, route, routing)}${mode === "either" ? `\n${backend("requests", "http", route, routing)}` : ""}`;
}

const slotsOf = (index: number): string => (index === 0 ? `${SLOTS}` : `${index * SLOTS + 1}-${(index + 1) * SLOTS}`);

function backend(kind: "replicas" | "requests", mode: Mode, { listen, target }: Route, { dnsName }: Routing): string {
  const checks = "check observe layer4 error-limit 1 on-error mark-down";
  // A loopback address for each backend. With an abstract socket, 2.6 exits when a reload fails to bind.
  const successor = `127.${kind === "replicas" ? 1 : 2}.${listen >> 8}.${listen & 255}:${OWN_PORT.successor}`;
  const templates = [dnsName].flat().map((name, index) => {
    return `\n  server-template dns ${slotsOf(index)} ${name}:${target} resolvers docker resolve-prefer ipv4 init-addr none ${checks}`;
  });
  return `backend ${kind}_${listen}
  mode ${mode}${mode === "http" ? HTTP_BACKEND_RULES : ""}
  # Keep these names. DNS fills the first kind, a rollout the second, and requests wait on the third.${templates.join("")}
  server-template pin ${SLOTS} 0.0.0.0:${target} disabled ${checks}
  server wait 127.0.0.1:${OWN_PORT.closed} backup
  # After a reload, the old process passes what still reaches it to the new one.
  server successor ${successor} disabled

frontend successor_${kind === "replicas" ? "" : `${kind}_`}${listen}
  mode ${mode}
  bind ${successor}
  default_backend ${kind}_${listen}
`;
}

function reporters(names: readonly string[]): string[] {
  const templates = names.map(
    (name, index) =>
      `  server-template says ${slotsOf(index)} ${reportersName(name)}:${READINESS_PORT} resolvers docker resolve-prefer ipv4 init-addr none\n`,
  );
  return names.length > 0 ? [`backend reporters\n${templates.join("")}`] : [];
}

/** The text of haproxy.cfg. It needs PINNING_SCRIPT at SCRIPT_PATH. */
export function haproxyConfiguration(routing: Routing): string {
  const routes = new Map(routing.routes.map((route) => [route.listen, route]));
  return [
    COMMON,
    ...[...routes.values()].map((route) => section(route, routing)),
    ...reporters(routing.reporting ?? []),
  ].join("\n");
}
