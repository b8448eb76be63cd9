// How a new container's health check is run, and how long it is given.
import { DEFAULT_MONITOR_MS, type Healthcheck, hasCheck } from "#model";
import { NS_PER_MS } from "#util";

const DOCKER_INTERVAL_MS = 30_000;
const DOCKER_RETRIES = 3;
/** A probe starts a process; two cores bear about ten a second for each of a few containers. */
const FASTEST_PROBE_MS = 100;
const PROBE_COST_MS = 30;

export interface ProbeTiming {
  readonly check?: Healthcheck;
  /** As the file states it. */
  readonly monitorMs?: number;
  /** How long the last version that worked took. */
  readonly lastReadyMs?: number;
  readonly keepsData: boolean;
  /** It is probed often while it starts. */
  readonly fast: boolean;
}

/** How long after its start a container may take to turn healthy, given how long one probe takes. */
export function deadlineMs(
  { check, monitorMs, lastReadyMs, keepsData, fast }: ProbeTiming,
  probeMs: number = 0,
): number {
  const startMs = (check?.StartPeriod ?? 0) / NS_PER_MS;
  if (monitorMs !== undefined) return startMs + 2 * monitorMs;
  const plain = Math.max(startMs + 2 * DEFAULT_MONITOR_MS, 2 * (lastReadyMs ?? 0));
  if (lastReadyMs !== undefined && !check?.Retries && !keepsData) return plain;
  // At the file's own pace Docker gives its verdict itself. Fast probes run in a start period, where it gives none.
  if (!fast) return Infinity;
  const intervalMs = (check?.Interval ?? 0) / NS_PER_MS || DOCKER_INTERVAL_MS;
  return Math.max(plain, startMs + (check?.Retries || DOCKER_RETRIES) * (intervalMs + probeMs));
}

/** The check with a start period in which Docker probes often. `together` containers start at once. */
export function withFastStart(timing: ProbeTiming, together: number): Healthcheck | undefined {
  const { check } = timing;
  if (!timing.fast || !hasCheck(check)) return check;
  const intervalMs = Math.max(FASTEST_PROBE_MS, together * PROBE_COST_MS);
  return {
    ...check,
    StartPeriod: Math.round(Math.max(deadlineMs(timing), 1000) * NS_PER_MS),
    StartInterval: check.StartInterval || Math.min(intervalMs * NS_PER_MS, check.Interval || Infinity),
  };
}

/**
 * A probe that calls the service by name could be answered by another replica, which would pass a broken container.
 * This points it at `self` instead. Only a name that stands as a host is changed: `pg_isready -U postgres` is not.
 */
export function aimedAt(self: string, check: Healthcheck, names: readonly string[]): Healthcheck {
  const name = `(?:${names.map((text) => text.replace(/\W/g, "\\$&")).join("|")})`;
  const gap = "[\\s\\0'\"]";
  const end = `(?=${gap}|[:/;|&)?]|$)`;
  const asHost = new RegExp(
    [
      `(?<=://|://[^\\s/]*@|/dev/tcp/)${name}${end}`,
      `(?<=${gap}|=)${name}(?=:\\d)`,
      `(?<=${gap}(?:-h${gap}*|--host(?:name)?(?:=|${gap}+)))${name}${end}`,
      `(?<=\\b(?:curl|wget|nc)(?:${gap}+-[^\\s\\0]*(?:${gap}+\\d+)?)*${gap}+)${name}${end}`,
    ].join("|"),
    "g",
  );
  return { ...check, Test: check.Test?.join("\0").replace(asHost, self).split("\0") };
}

/** The first API version with `StartInterval`. */
export const FAST_PROBE_API = 44;
