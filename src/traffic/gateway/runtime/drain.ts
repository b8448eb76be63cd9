// Takes a replica out of one gateway's rotation, and waits until it can be stopped.

import { sleep } from "#util";
import type { DrainLimits } from "../settings.ts";
import type { TrafficSplit } from "../versions/split.ts";
import type { Endpoint, Steering } from "./steering.ts";

const POLL_MS = { first: 5, last: 100 };
/** A list of streams can be long, so it is asked for only this often. */
const STREAMS_MS = 1000;

export interface Drain {
  readonly limits: DrainLimits;
  onWait(requests: number): void;
  onLinger(): void;
}

/** Resolves with how many connections the replica still had when time ran out. */
export async function drainAt(
  steering: Steering,
  traffic: TrafficSplit,
  endpoint: Endpoint,
  { limits, onWait, onLinger }: Drain,
): Promise<number> {
  if (!steering.drainOf(endpoint.id)) traffic.hold(steering, endpoint);
  const left = await awaitIdle(steering, endpoint, limits, onWait);
  if (!steering.drainOf(endpoint.id)?.lingers) return left;
  onLinger();
  await sleep(traffic.graceMs);
  steering.hold(endpoint, false);
  // What has had its time already gets no more.
  return awaitIdle(steering, endpoint, left > 0 ? { requestMs: 0, streamMs: 0 } : limits, onWait);
}

async function awaitIdle(
  steering: Steering,
  { id, address }: Endpoint,
  limits: DrainLimits,
  onWait: Drain["onWait"],
): Promise<number> {
  const began = Date.now();
  let [streamsEnd, nextLook] = [began + limits.streamMs, began + Math.min(STREAMS_MS, limits.streamMs)];
  for (let pause = POLL_MS.first; ; pause = Math.min(pause * 2, POLL_MS.last)) {
    const now = Date.now();
    const looks = now >= Math.min(nextLook, streamsEnd);
    const own = (await steering.sync(looks)).servers.filter((server) => server.address === address);
    const sum = (key: "connections" | "unanswered"): number => own.reduce((all, server) => all + server[key], 0);
    if (sum("connections") === 0 || !steering.drainOf(id)) return 0;
    if (looks) nextLook = now + STREAMS_MS;
    if (sum("unanswered") > 0 && now < began + limits.requestMs) {
      // Its response needs time too.
      streamsEnd = Math.max(streamsEnd, now + STREAMS_MS + limits.streamMs);
      onWait(sum("unanswered"));
    } else if (looks && (now >= streamsEnd || sum("unanswered") === sum("connections"))) return sum("connections");
    await sleep(pause);
  }
}
