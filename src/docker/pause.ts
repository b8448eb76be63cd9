import { setTimeout as sleep } from "node:timers/promises";

/** A sleep that ends with the signal's own reason, where Node's would hide it in an AbortError. */
export const pause = (ms: number, signal: AbortSignal): Promise<void> =>
  sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
