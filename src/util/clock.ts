import { setTimeout as delay } from "node:timers/promises";

/** It ends with the signal's own reason, where Node's would hide that in an AbortError. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
  delay(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());

export interface Clock {
  now(): number;
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = { now: Date.now, sleep };
