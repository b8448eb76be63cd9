// Waits until a gateway sends requests to a replica that is on its network.

import { isLive, type Replica, type ReplicaRef } from "#model";
import { failure, formatDuration, sleep, unique } from "#util";
import type { RouterContext } from "../routers.ts";
import { TIER } from "./layout.ts";
import { addressOn } from "./membership.ts";
import type { Steering } from "./runtime/steering.ts";
import type { GatewaySettings } from "./settings.ts";

/** How long a replica may take to accept the gateway's connections, unless something says otherwise. */
export const ACCEPT_MS = 60_000;
const POLL_MS = 25;
const INSPECT_MS = 500;

const LISTEN_HINT =
  "It must listen on every address (0.0.0.0), and not only on 127.0.0.1 or on that of its host name: the gateway reaches it over a network of their own.";

/** One running gateway in front of the service. */
export interface SteeredGateway {
  readonly network: string;
  readonly steering: Steering;
  /** The ports on which a replica answered at the start. An app need not listen on all that it publishes. */
  readonly portsInUse: readonly number[];
  /** The IDs of the replicas that the gateway found well at the start. */
  readonly well?: readonly string[];
}

export async function withBaseline(gateway: SteeredGateway, replicas: readonly Replica[]): Promise<SteeredGateway> {
  const { network, steering } = gateway;
  for (const { id, networks } of replicas.filter(isLive))
    steering.expect({ id, address: networks[network]?.address ?? "" }, false);
  const { servers } = await steering.open();
  const own = servers.filter(
    ({ address, old }) => !old && replicas.some(({ networks }) => networks[network]?.address === address),
  );
  const well = own.filter(({ state, tier }) => state === "up" && tier !== TIER.fallback);
  const sample = well[0] ?? own[0];
  const ports = unique(own.map(({ port }) => port));
  // With one port there is no choice to make, and so no need to try it.
  const known = !sample || (ports.length === 1 && sample.state === "up");
  const isWell = ({ networks }: Replica): boolean => well.some(({ address }) => address === networks[network]?.address);
  return {
    ...gateway,
    well: replicas.filter(isWell).map(({ id }) => id),
    portsInUse: known ? ports : await steering.openPorts(sample.address, ports),
  };
}

export interface Arrival {
  readonly replica: ReplicaRef;
  readonly limitMs: number;
  readonly settings?: GatewaySettings;
  readonly signal?: AbortSignal;
}

/** Throws with the reason if the gateway cannot use the replica in time. */
export async function awaitArrival(
  { networkHolder }: RouterContext,
  gateway: SteeredGateway,
  { replica, limitMs, settings, signal }: Arrival,
): Promise<void> {
  const deadline = Date.now() + limitMs;
  let address = "";
  try {
    for (;;) {
      const container = await networkHolder(replica.id);
      address = (container?.State.Running && addressOn(gateway.network, container)) || "";
      if (!address) throw failure(container?.State.Running ? `is not on network ${gateway.network}` : "is not running");
      // A health check that has just passed has said all that a probe which was taken from it could.
      const probed = Boolean(settings?.probe) && (settings?.ownProbe || container?.State.Health?.Status !== "healthy");
      gateway.steering.expect({ id: replica.id, address }, Boolean(probed));
      for (const end = Date.now() + INSPECT_MS; Date.now() < end; await sleep(POLL_MS, signal)) {
        const obstacle = await obstacleFor(gateway, address, Boolean(probed));
        if (!obstacle) return;
        if (Date.now() > deadline) throw failure(`${obstacle.text} in ${formatDuration(limitMs)}`, obstacle.hint);
      }
    }
  } finally {
    gateway.steering.expect({ id: replica.id, address }, false);
  }
}

async function obstacleFor(
  { steering, portsInUse }: SteeredGateway,
  address: string,
  probed: boolean,
): Promise<{ text: string; hint?: string } | undefined> {
  const { servers, closed } = await steering.sync();
  const own = servers.filter((server) => server.address === address && !server.old && server.tier !== TIER.fallback);
  if (own.length === 0)
    return { text: "was not found by the gateway", hint: "If it has that many, raise max_replicas." };
  const ports = unique(own.map(({ port }) => port));
  const open = await steering.openPorts(address, ports);
  // A port that the gateway no longer carries is not needed.
  const missing = open.length === 0 ? ports : portsInUse.filter((port) => ports.includes(port) && !open.includes(port));
  if (missing.length > 0)
    return { text: `accepted no connection from the gateway on port ${missing.join(" or ")}`, hint: LISTEN_HINT };
  const reached = own.filter(({ port }) => open.includes(port));
  const down = reached.filter(({ state }) => state === "down");
  // Before HAProxy 3.1 a new server is up until its first check.
  const unchecked = reached.filter(({ state, answered }) => probed && state === "up" && !answered);
  if (unchecked.length > 0) await steering.mark(unchecked, "down");
  if (probed && down.length + unchecked.length > 0) return { text: "did not pass the gateway's probe" };
  if (down.length > 0) await steering.mark(down, "up");
  return reached.some(({ backend }) => closed.includes(backend)) ? { text: "did not get its port opened" } : undefined;
}
