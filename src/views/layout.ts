// The building blocks of listings and descriptions.
import { indent, table } from "./text.ts";

export type Cell = string | number | undefined;
/** A column's title, its value, and whether only `-o wide` shows it. */
export type Column<T> = readonly [string, (item: T) => Cell, "wide"?];

export function columns<T>(items: readonly T[], all: readonly Column<T>[], wide: boolean = false): string {
  const shown = all.filter(([, , only]) => wide || !only);
  return table([shown.map(([title]) => title), ...items.map((item) => shown.map(([, value]) => value(item)))]);
}

export const fields = (rows: readonly (readonly [string, Cell])[]): string =>
  table(rows.map(([title, value]) => [title && `${title}:`, value]));

/** A field with a line for each value. */
export const several = (title: string, values: readonly string[]): (readonly [string, Cell])[] =>
  values.length > 0 ? values.map((value, index) => [index === 0 ? title : "", value]) : [[title, undefined]];

export const section = (title: string, body: string | false): string =>
  `${title}:${body ? `\n${indent(body, 2)}` : " <none>"}`;
