// What the gateway's configuration and the code that steers it must agree on.

export const CONFIG_PATH = "/etc/gateway/haproxy.cfg";
export const SCRIPT_PATH = "/etc/gateway/service.lua";
/** Says of each address on the gateway's networks whether it is a neighbour's or a router's. */
export const PEERS_PATH = "/dev/shm/peers";

/** Ports inside the gateway, above the range from which the kernel picks its own. All but `tls` are on loopback. */
export const OWN_PORT = {
  runtimeApi: 61999,
  health: 61998,
  /** Nothing listens here: a request waits by retrying it. */
  closed: 61997,
  successor: 61996,
  /** The host's 443 leads here, so that the app's port can go on taking plain HTTP. */
  tls: 61994,
} as const;

/** Where a pod's sandbox tells gateways that the pod is not ready. */
export const READINESS_PORT = 61995;

/** Each replica has two servers in a backend. The second takes requests only while no first one is well. A canary has one. */
export const TIER = { ready: "ready", fallback: "fallback", canary: "canary" } as const;

/** The only name that a canary has on its gateway's network, so that nothing else can take it for one of the others. */
export const CANARY_ALIAS = "orchestrate_canary";

/** The map that says where requests go while two versions run. It outlasts a restart of the gateway. */
export const ROUTES_PATH = "/tmp/routes";

/** `switch` has the word `on` during maintenance. Both outlast a restart of the gateway. */
export const MAINTENANCE_PATH = { switch: "/tmp/maintenance", page: "/tmp/maintenance.html" } as const;

/** HAProxy does not start without these files, and warns of an empty page. */
export const MAKE_STATE_FILES = `touch ${ROUTES_PATH} ${MAINTENANCE_PATH.switch}; [ -s ${MAINTENANCE_PATH.page} ] || echo >${MAINTENANCE_PATH.page}`;

/** It exists while a rollout may leave a Service with no pod. A restart of the gateway empties this folder. */
export const GAP_FILE = "/dev/shm/gap";

export const gatewayName = (service: string): string => `${service}-gateway`;

/** The name under which Docker's DNS lists the sandboxes of the pods that it lists as `dnsName`. */
export const reportersName = (dnsName: string): string => dnsName.replace(/_pods$/, "_says");
