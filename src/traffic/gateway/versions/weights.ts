// The weights that hold replicas on trial to their share of requests. Pure.

import { TIER } from "../layout.ts";
import type { Server } from "../runtime/statistics.ts";

/** HAProxy's largest. A newcomer has 1, so raising all the others holds it back before we know its server. */
const FULL_WEIGHT = 256;

export interface Throttle {
  /** The addresses of the replicas on trial, and of those that served before them. */
  readonly tried: readonly string[];
  readonly settled: readonly string[];
  /** How many replicas are to share `share`. With none, all get the same. */
  readonly count: number;
  readonly share: number;
}

/** What to set of each server that differs. */
export function weightChanges(all: readonly Server[], { tried, settled, count, share }: Throttle): string[] {
  const servers = all.filter(({ old, tier }) => !old && tier !== TIER.fallback);
  const others = settled.filter((one) =>
    servers.some(({ address, tier, state }) => address === one && tier === TIER.ready && state === "up"),
  );
  const ratio = (others.length * share) / (1 - share) / count;
  const weightOf = ({ address, state }: Server): number =>
    count === 0 || others.length === 0 || state === "drained"
      ? 1
      : Math.max(1, Math.round(FULL_WEIGHT * Math.min(1, settled.includes(address) ? 1 / ratio : ratio)));
  return servers.flatMap((server) => [
    ...(server.weight > 0 && server.weight !== weightOf(server) ? [`${server.name} weight ${weightOf(server)}`] : []),
    // The gateway would rest it after three errors, and so end its trial with no verdict.
    ...(server.benched && tried.includes(server.address) ? [`${server.name} health up`] : []),
  ]);
}
