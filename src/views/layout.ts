// The building blocks of listings and descriptions.

import type { Labels } from "#model";
import { age, indent, table } from "./text.ts";

export type Cell = string | number | undefined;
/** A column's title and value. Only `-o wide` shows a `wide` one, and a `wide-if-set` one if some item has a value. */
export type Column<T> = readonly [string, (item: T) => Cell, ("wide" | "wide-if-set")?];

export interface TableStyle {
  readonly wide?: boolean;
  readonly headers?: boolean;
  /** Columns for any kind, such as the namespace and the labels. */
  readonly before?: readonly Column<object>[];
  readonly after?: readonly Column<object>[];
  /** Goes before each name, where several kinds are listed. */
  readonly prefix?: string;
}

export const tableOf =
  <T extends object>(columns: readonly Column<T>[]) =>
  (items: readonly T[], { wide, headers = true, before = [], after = [], prefix = "" }: TableStyle = {}): string => {
    const own = columns.map(
      (column): Column<T> => (column[0] === "NAME" ? ["NAME", (item) => prefix + column[1](item)] : column),
    );
    const shown = [...before, ...own, ...after]
      .filter(([, , only]) => wide || !only)
      .filter(([, value, only]) => only !== "wide-if-set" || items.some((item) => value(item) !== undefined));
    const rows = [shown.map(([title]) => title), ...items.map((item) => shown.map(([, value]) => value(item)))];
    return table(rows, headers ? 0 : 1);
  };

export const NAME: Column<{ name: string }> = ["NAME", ({ name }) => name];

export const AGE: Column<{ created: string }> = ["AGE", ({ created }) => age(created)];

export type Field = readonly [title: string, value: Cell];

export const fields = (rows: readonly Field[]): string =>
  table(rows.map(([title, value]) => [title && `${title}:`, value]));

/** A field with a line for each value. */
export const several = (title: string, values: readonly string[]): Field[] =>
  values.length > 0 ? values.map((value, index) => [index === 0 ? title : "", value]) : [[title, undefined]];

export const section = (title: string, body: string | false): string =>
  `${title}:${body ? `\n${indent(body, 2)}` : " <none>"}`;

export const nameAndLabels = ({ name, labels }: { readonly name: string; readonly labels?: Labels }): Field[] => [
  ["Name", name],
  ...several("Labels", labelsText(labels)),
];

export const labelsText = (labels: Labels | undefined): string[] =>
  Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`);
