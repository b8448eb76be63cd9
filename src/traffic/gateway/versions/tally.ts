// Adds up what gateways count for their servers into what each replica has answered. Pure.

import type { ReplicaTraffic } from "#model";
import { type Counts, countsSince, NO_COUNTS, sumCounts, sumTimed } from "#util";
import { TIER } from "../layout.ts";
import type { Server, Statistics } from "../runtime/statistics.ts";
import { shareIn } from "./routes.ts";

/** What one gateway counts of each of the replicas, by ID. `holders` has their IDs by address. */
export function trafficIn(
  { servers, routes }: Statistics,
  holders: ReadonlyMap<string, string>,
): Map<string, ReplicaTraffic> {
  const current = servers.filter(({ old }) => !old);
  const up = (tier: string): Server[] => current.filter((one) => one.tier === tier && one.state === "up");
  const [canaries, others] = [up(TIER.canary), up(TIER.ready)];
  const canaryShare = canaries.length > 0 ? shareIn(routes ?? new Map()) : 0;
  const partOf = (servers: readonly Server[], address: string): number => {
    const weigh = (some: readonly Server[]): number => some.reduce((sum, { weight }) => sum + (weight || 1), 0);
    return weigh(servers.filter((one) => one.address === address)) / (weigh(servers) || 1);
  };
  const shareOf = (address: string): number =>
    canaryShare * partOf(canaries, address) + (1 - canaryShare) * partOf(others, address);
  return new Map(
    [...holders].map(([address, id]) => {
      const own = current.filter((server) => server.address === address);
      const parts = own.map((one) => ({ ...one, requests: one.sessions }));
      return [id, { ...sumTimed(parts), share: shareOf(address) }];
    }),
  );
}

/** A server's counters go on when it passes to another replica, and begin anew when the gateway reloads or restarts. */
export class Tally {
  /** By replica ID. */
  readonly counts = new Map<string, Counts>();
  /** The requests that each has taken, answered or not. */
  readonly taken = new Map<string, number>();
  /** What had been counted at the first look. */
  readonly before = new Map<string, Counts>();
  private readonly last = new Map<string, Server>();
  private first = true;

  take(servers: readonly Server[], holders: ReadonlyMap<string, string>): void {
    for (const server of servers.filter(({ old, http }) => http && !old)) {
      const id = holders.get(server.address);
      const last = this.last.get(server.name);
      const from = last && last.picks <= server.picks ? last : { ...NO_COUNTS, sessions: 0 };
      const now = {
        ...server,
        requests: Math.max(from.requests, server.requests),
        errors: Math.max(from.errors, server.errors),
      };
      this.last.set(server.name, now);
      if (id && !this.first) this.taken.set(id, (this.taken.get(id) ?? 0) + now.sessions - from.sessions);
      const into = this.first ? this.before : this.counts;
      if (id) into.set(id, sumCounts([into.get(id) ?? NO_COUNTS, countsSince(from, now)]));
    }
    this.first = false;
  }

  /** The gateway's counters are being set to zero. */
  cleared(): void {
    this.last.clear();
  }
}
