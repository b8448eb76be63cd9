import { setTimeout as delay } from "node:timers/promises";

/** It ends with the signal's own reason, where Node's would hide that in an AbortError. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
  delay(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());

export interface Clock {
  now(): number;
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = { now: Date.now, sleep };

/** Timers fire at once beyond this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Aborts with `signal`, or with `reason` after `ms`. An `AbortSignal.timeout` in its place could be collected first. */
export function timeLimit(ms: number, signal: AbortSignal, reason?: Error): AbortSignal {
  const limit = new AbortController();
  setTimeout(() => limit.abort(reason), Math.min(ms, LONGEST_TIMER_MS)).unref();
  return AbortSignal.any([signal, limit.signal]);
}
