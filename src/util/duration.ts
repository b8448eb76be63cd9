const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};
const PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h|d|w)/g;

/** Milliseconds in a duration as Compose writes it (`1m30s`). Undefined for anything else, negative ones too. */
export function parseDuration(text: string): number | undefined {
  if (text === "0") return 0;
  if (text === "" || text.replace(PART, "") !== "") return undefined;
  return [...text.matchAll(PART)].reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  );
}

export function formatDuration(ms: number): string {
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(ms < 100 ? 3 : 1))}s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)}m${seconds % 60 ? `${seconds % 60}s` : ""}`;
}

export const NS_PER_MS = 1e6;

/** A duration as the Engine API takes it. */
export function nanoseconds(text: string | undefined): number | undefined {
  const ms = parseDuration(text ?? "");
  return ms === undefined ? undefined : Math.round(ms * NS_PER_MS);
}

/** A fraction, to a tenth of a percent. */
export const percentage = (fraction: number): string => `${Number((fraction * 100).toFixed(1))}%`;
