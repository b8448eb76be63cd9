// Adds up what gateways count for their servers into what each replica has answered. Pure.

import type { ReplicaTraffic } from "#model";
import { type Counts, countsSince, NO_COUNTS, sumCounts, sumTimed, unique } from "#util";
import { TIER } from "../layout.ts";
import type { Server, Statistics } from "../statistics.ts";
import { shareIn } from "./routes.ts";

/** What one gateway counts of each of the replicas, by ID. `holders` has their IDs by address. */
export function trafficIn(
  { servers, routes }: Statistics,
  holders: ReadonlyMap<string, string>,
): Map<string, ReplicaTraffic> {
  const current = servers.filter(({ old }) => !old);
  const up = (tier: string): string[] =>
    unique(current.flatMap((one) => (one.tier === tier && one.state === "up" ? one.address : [])));
  const [canaries, others] = [up(TIER.canary), up(TIER.ready)];
  const canaryShare = canaries.length > 0 ? shareIn(routes ?? new Map()) : 0;
  const shareOf = (address: string): number =>
    canaries.includes(address)
      ? canaryShare / canaries.length
      : others.includes(address)
        ? (1 - canaryShare) / others.length
        : 0;
  return new Map(
    [...holders].map(([address, id]) => {
      const own = current.filter((server) => server.address === address);
      // A connection that is not HTTP counts as one request.
      const parts = own.map((one) => ({ ...one, requests: one.http ? one.requests : one.sessions }));
      return [id, { ...sumTimed(parts), share: shareOf(address) }];
    }),
  );
}

/** A server's counters go on when it passes to another replica, and begin anew when the gateway reloads or restarts. */
export class Tally {
  /** By replica ID. */
  readonly counts = new Map<string, Counts>();
  /** What had been counted at the first look. */
  readonly before = new Map<string, Counts>();
  private readonly last = new Map<string, Server>();
  private first = true;

  take(servers: readonly Server[], holders: ReadonlyMap<string, string>): void {
    for (const server of servers.filter(({ old, http }) => http && !old)) {
      const id = holders.get(server.address);
      const last = this.last.get(server.name);
      const from = last && last.sessions <= server.sessions ? last : NO_COUNTS;
      const now = {
        ...server,
        requests: Math.max(from.requests, server.requests),
        errors: Math.max(from.errors, server.errors),
      };
      this.last.set(server.name, now);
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
