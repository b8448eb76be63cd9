// Requests and their errors.

export interface Counts {
  readonly requests: number;
  /** Those that got a 5xx status or a broken connection. */
  readonly errors: number;
}

export interface TimedCounts extends Counts {
  /** The mean time until a response began, over each replica's last 1,024 requests. */
  readonly latencyMs: number;
}

export const sumCounts = (counts: readonly Counts[]): Counts => ({
  requests: counts.reduce((sum, { requests }) => sum + requests, 0),
  errors: counts.reduce((sum, { errors }) => sum + errors, 0),
});

export function sumTimed(parts: readonly TimedCounts[]): TimedCounts {
  const counts = sumCounts(parts);
  const totalMs = parts.reduce((sum, { latencyMs, requests }) => sum + latencyMs * requests, 0);
  return { ...counts, latencyMs: Math.round(totalMs / Math.max(1, counts.requests)) };
}

export const NO_COUNTS: Counts = { requests: 0, errors: 0 };

export const errorRate = ({ requests, errors }: Counts): number => (requests > 0 ? errors / requests : 0);

export const countsSince = (before: Counts, now: Counts): Counts => ({
  requests: now.requests - before.requests,
  errors: now.errors - before.errors,
});
