import { createHash } from "node:crypto";

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** JSON with sorted keys: equal for equal data, whether or not it has been stored. */
export const canonical = (value: unknown): string =>
  JSON.stringify(value, (_, item) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );

export const same = (a: unknown, b: unknown): boolean => canonical(a) === canonical(b);

export const digest = (value: unknown): string => createHash("sha256").update(canonical(value)).digest("hex");

export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

export function chunks<T>(items: readonly T[], size: number): T[][] {
  const result: T[][] = [];
  for (let start = 0; start < items.length; start += size) result.push(items.slice(start, start + size));
  return result;
}

export const filterEntries = <T>(
  record: Readonly<Record<string, T>> | undefined,
  keep: (key: string, value: T) => boolean,
): Record<string, T> => Object.fromEntries(Object.entries(record ?? {}).filter(([key, value]) => keep(key, value)));

export const mapValues = <T, U>(
  record: Readonly<Record<string, T>> | undefined,
  change: (value: T, key: string) => U,
): Record<string, U> =>
  Object.fromEntries(Object.entries(record ?? {}).map(([key, value]) => [key, change(value, key)]));

export const omit = <T extends object>(record: T, ...keys: readonly string[]): T =>
  filterEntries(record as Record<string, unknown>, (key) => !keys.includes(key)) as T;

export const differingKeys = (a: object | undefined, b: object | undefined): string[] =>
  unique([...Object.keys(a ?? {}), ...Object.keys(b ?? {})])
    .filter((key) => !same(Reflect.get(a ?? {}, key), Reflect.get(b ?? {}, key)))
    .sort();

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Like `Promise.all`, but a rejection waits for the rest, so that nothing is still under way when it is handled. */
export async function allDone<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
