// What the gateway's configuration and the code that steers it must agree on.

export const CONFIG_PATH = "/etc/gateway/haproxy.cfg";
export const SCRIPT_PATH = "/etc/gateway/pinning.lua";

/** Loopback ports inside the gateway, above the range from which the kernel picks its own. */
export const OWN_PORT = {
  runtimeApi: 61999,
  health: 61998,
  /** Nothing listens here: a request waits by retrying it. */
  closed: 61997,
  successor: 61996,
} as const;

/** Where a pod's prober tells gateways that the pod is not ready. */
export const READINESS_PORT = 61995;

/** The most replicas that a gateway can reach. */
export const SLOTS = 128;
export const LEASE_SECONDS = 6;

export const gatewayName = (service: string): string => `${service}-gateway`;
