/** A replica as a gateway reaches it. */
export interface Endpoint {
  /** The container's ID. */
  readonly id: string;
  /** Its IPv4 address on a network that it shares with the gateway. */
  readonly address: string;
}

/** Steers a gateway's traffic during a rollout. It starts pinned to the replicas that serve, on a lease that it renews. */
export interface Front {
  /** Whether the replica accepts connections now, as seen from the gateway. */
  accepts(endpoint: Endpoint): Promise<boolean>;
  /** Sends the replica traffic from now on. */
  admit(endpoint: Endpoint): Promise<void>;
  /** Sends the replica nothing new. Resolves true when its requests have finished, false when time ran out first. */
  drain(endpoint: Endpoint, limitMs: number, signal?: AbortSignal): Promise<boolean>;
  /** Hands traffic back to DNS, without losing a request, and hangs up. */
  close(): Promise<void>;
}
