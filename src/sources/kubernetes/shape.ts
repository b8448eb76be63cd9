// The building blocks of the schemas. A shape checks the value at a place, and returns it typed.

import { closest, distance } from "fastest-levenshtein";
import { isRecord, unique } from "#util";
import { checkEach } from "./faults.ts";
import type { Place } from "./place.ts";

export type Shape<T> = (at: Place) => T;
export type Fields = Readonly<Record<string, Shape<unknown>>>;
export type Shaped<F extends Fields, R extends keyof F> = { readonly [K in R]: ReturnType<F[K]> } & {
  readonly [K in Exclude<keyof F, R>]?: ReturnType<F[K]>;
};

export const text: Shape<string> = (at) => {
  if (typeof at.value === "string") return at.value;
  return at.refuse("must be text.", typeof at.value === "object" ? undefined : "Put the value in quotes.");
};

export const matching =
  (pattern: RegExp, what: string): Shape<string> =>
  (at) =>
    pattern.test(text(at)) ? text(at) : at.refuse(`must be ${what}.`);

export const flag: Shape<boolean> = (at) =>
  typeof at.value === "boolean" ? at.value : at.refuse("must be true or false, without quotes.");

export const whole =
  (least: number = 0, most: number = 2 ** 31 - 1): Shape<number> =>
  (at) => {
    const { value } = at;
    if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
    return at.refuse(
      `must be a whole number from ${least} to ${most}${typeof value === "string" ? ", without quotes" : ""}.`,
    );
  };

export const numberOr =
  (number: Shape<number>, otherwise: Shape<string>): Shape<number | string> =>
  (at) =>
    typeof at.value === "number" ? number(at) : otherwise(at);

/** `unsupported` has the values that Kubernetes knows and we cannot honour, with the reason. */
export const oneOf =
  <const T extends string>(values: readonly T[], unsupported: Readonly<Record<string, string>> = {}): Shape<T> =>
  (at) => {
    const value = text(at);
    if (Object.hasOwn(unsupported, value)) at.refuseField(`cannot be ${value} here: ${unsupported[value]}.`);
    return values.find((known) => known === value) ?? at.refuse(`must be ${values.filter(Boolean).join(" or ")}.`);
  };

export const list =
  <T>(item: Shape<T>): Shape<readonly T[]> =>
  (at) =>
    Array.isArray(at.value) ? checkEach(at.value, (_, index) => item(at.in(index))) : at.refuse("must be a list.");

const keysAt = (at: Place): string[] => (isRecord(at.value) ? Object.keys(at.value) : at.refuse("must be a map."));

/** A key with no value has empty text, as in Kubernetes. */
export const textMap =
  (key: RegExp = /./): Shape<Readonly<Record<string, string>>> =>
  (at) =>
    Object.fromEntries(
      checkEach(keysAt(at), (name) => {
        if (!key.test(name)) at.in(name).refuse("is not a valid key.");
        return [name, at.in(name).value === null ? "" : text(at.in(name))];
      }),
    );

/** A field that is null is absent. */
export const object =
  <F extends Fields, R extends keyof F & string = never>(fields: F, ...required: R[]): Shape<Shaped<F, R>> =>
  (at) => {
    const given = keysAt(at).filter((key) => at.in(key).value !== undefined);
    // A misspelt field is one fault, and not also a missing one.
    const keys = given.every((key) => Object.hasOwn(fields, key)) ? unique([...given, ...required]) : given;
    const fieldAt = (key: string): unknown => {
      const place = at.in(key);
      const shape = (Object.hasOwn(fields, key) && fields[key]) || unknownField(place, key, Object.keys(fields));
      if ((place.value ?? null) !== null) return shape(place);
      return required.includes(key as R) ? place.refuse("is missing.") : undefined;
    };
    const whole = (values: readonly unknown[]): Shaped<F, R> =>
      Object.fromEntries(
        keys.flatMap((key, index) => (values[index] === undefined ? [] : [[key, values[index]]])),
      ) as Shaped<F, R>;
    return checkEach(keys, fieldAt, whole);
  };

function unknownField(at: Place, key: string, known: readonly string[]): never {
  const nearest = closest(key.slice(0, 100), known);
  const near = distance(key.slice(0, 100).toLowerCase(), nearest.toLowerCase()) <= Math.max(2, key.length / 3);
  return at.refuse("is not a known field.", near ? `Did you mean ${nearest}?` : "Check its spelling and indentation.");
}

/** The one of `keys` that is given. */
export function choice<T extends object, K extends keyof T & string>(value: T, at: Place, keys: readonly K[]): K {
  const [only, ...more] = keys.filter((key) => value[key] !== undefined);
  return only && more.length === 0 ? only : at.refuse(`must have exactly one of ${keys.join(", ")}.`);
}

/** Refuses the first item whose `key` repeats that of an earlier one. */
export function refuseTwice<T>(items: readonly T[], key: keyof T, at: (index: number) => Place): void {
  const seen = new Set<unknown>();
  for (const [index, item] of items.entries()) {
    if (seen.has(item[key])) at(index).refuse(`repeats ${item[key]}.`);
    seen.add(item[key]);
  }
}

const isEmpty = (value: unknown): boolean =>
  value === "" || (typeof value === "object" && Object.keys(value ?? {}).length === 0);

/** What a cluster writes into an object. It is accepted and dropped. */
export const generated: Shape<undefined> = () => undefined;

/** Kept in the manifest, and named to the user unless it is empty or one of the `usual` values. */
export const ignored =
  (what: string, ...usual: readonly unknown[]): Shape<unknown> =>
  (at) => {
    if (!isEmpty(at.value) && !usual.includes(at.value)) at.ignore(what);
    return at.value;
  };

export const clusterOnly = <const K extends string>(...keys: K[]): Record<K, Shape<unknown>> =>
  Object.fromEntries(keys.map((key) => [key, ignored(key)])) as Record<K, Shape<unknown>>;

export const refused =
  (reason: string, ...harmless: readonly unknown[]): Shape<undefined> =>
  (at) =>
    harmless.includes(at.value) || (Array.isArray(at.value) && at.value.length === 0)
      ? undefined
      : at.refuseField(`cannot be honoured: ${reason}.`);

const QUANTITY = /^\+?(\d+\.?\d*|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;

/** The amount that `500m`, `64Mi` or `1e3` stands for. NaN if it is no quantity. */
export function amountOf(value: string | number): number {
  const [, digits, binary, decimal, exponent] = QUANTITY.exec(String(value)) ?? [];
  if (binary) return Number(digits) * 1024 ** ("KMGTPE".indexOf(binary) + 1);
  return Number(`${digits}e${decimal ? 3 * ("num kMGTPE".indexOf(decimal) - 3) : (exponent ?? 0)}`);
}

export const quantity: Shape<string | number> = (at) => {
  const { value } = at;
  if ((typeof value === "string" || typeof value === "number") && Number.isFinite(amountOf(value))) return value;
  return at.refuse("must be a quantity, such as 500m, 2 or 128Mi.");
};
