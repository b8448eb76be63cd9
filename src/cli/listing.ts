// What `get` prints, in each of kubectl's formats.

import { itemData } from "#commands/objects/get";
import type { Found, Selection } from "#commands/objects/selection";
import { NAMESPACE } from "#kinds/all";
import { qualifiedName } from "#kinds/kind";
import { compileField, compileTemplate, valueText } from "#sources/kubernetes/kubectl/jsonpath";
import { refusal, unique } from "#util";
import { type Column, labelsText, tableOf } from "#views/layout";
import { labelsOf, ownData } from "#views/survey";
import { yamlText } from "#views/text";

export interface ListingFlags {
  readonly output?: string;
  readonly format?: string;
  readonly headers: boolean;
  readonly showLabels?: true;
  readonly labelColumns?: readonly string[];
  readonly sortBy?: string;
}

export interface Printer {
  /** With its last newline, if it has one. */
  all(found: readonly Found[]): string;
  /** For a watch. `shown` has been printed, so a table keeps its widths and needs no titles. */
  more(found: readonly Found[], shown: readonly Found[]): string;
}

const FORMATS = "wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,…";

/** Manifests come in Kubernetes' own wrapper, or bare if one was asked for by name. */
export function dataOf(items: readonly object[], single: boolean): unknown {
  if (!items.some((item) => "apiVersion" in item)) return { items };
  return single && items.length === 1 ? items[0] : { apiVersion: "v1", kind: "List", items };
}

/** A path finds Kubernetes' fields in what a Compose file made too. */
const searched = ({ item }: Found): object => item.manifest ?? { ...ownData(item), ...item.resource };

const lines = (text: string): string => text && `${text}\n`;

function tablePrinter(draw: (found: readonly Found[], headers: boolean) => string, headers: boolean): Printer {
  return {
    all: (found) => lines(draw(found, headers)),
    more: (found, shown) =>
      unique(found.map(({ kind }) => kind))
        .map((kind) => {
          const [earlier = [], own = []] = [shown, found].map((all) => all.filter((one) => one.kind === kind));
          const rows = draw([...earlier, ...own], headers).split("\n");
          return lines((earlier.length > 0 ? rows.slice(-own.length) : rows).join("\n"));
        })
        .join(""),
  };
}

function kindTables(flags: ListingFlags, selection: Selection, found: readonly Found[], headers: boolean): string {
  const byItem = new Map<object, Found>(found.map((one) => [one.item, one]));
  const column = (title: string, cell: (one: Found) => string | undefined): Column<object> => [
    title,
    (item) => cell(byItem.get(item) as Found),
  ];
  const after = [
    ...(flags.labelColumns ?? []).map((key) =>
      column(key.replace(/.*\//, "").toUpperCase(), ({ item }) => labelsOf(item)[key] ?? ""),
    ),
    ...(flags.showLabels
      ? [column("LABELS", ({ item }) => labelsText(labelsOf(item)).sort().join(",") || undefined)]
      : []),
  ];
  const kinds = unique(selection.wanted.map(({ kind }) => kind));
  const spread = selection.allNamespaces || unique(found.map(({ namespace }) => namespace)).length > 1;
  const tables = kinds.flatMap((kind) => {
    const items = found.flatMap((one) => (one.kind === kind ? one.item : []));
    const before = spread && kind !== NAMESPACE ? [column("NAMESPACE", ({ namespace }) => namespace)] : [];
    const prefix = kinds.length > 1 ? qualifiedName(kind, "") : "";
    return items.length > 0
      ? kind.viewer.table(items, { wide: flags.output === "wide", headers, before, after, prefix })
      : [];
  });
  return tables.join(headers ? "\n\n" : "\n");
}

async function customColumns(list: string): Promise<Column<Found>[]> {
  const columns = list.split(",").map(async (entry): Promise<Column<Found>> => {
    const [title, text] = entry.split(/:(.*)/s);
    if (!text) throw refusal(`The column "${entry}" must be TITLE:PATH.`, "For example: NAME:.metadata.name");
    const path = await compileField(text);
    return [title ?? "", (one) => path(searched(one)).map(valueText).join(",") || undefined];
  });
  return Promise.all(columns);
}

export async function printerFor(flags: ListingFlags, selection: Selection): Promise<Printer> {
  const [format = "", argument] = (flags.format === "json" ? "json" : (flags.output ?? "")).split(/=(.*)/s);
  const [only, ...more] = selection.wanted;
  const isSingle = (found: readonly Found[]): boolean => more.length === 0 && found[0]?.item.name === only?.name;
  const dataPrinter = (data: (one: Found) => object, text: (data: unknown) => string, lead: string = ""): Printer => ({
    all: (found) => text(dataOf(found.map(data), isSingle(found))),
    more: (found) => found.map((one) => lead + text(data(one))).join(""),
  });
  const data = (one: Found): object => {
    const shown = itemData(one, flags.format === "json");
    return selection.allNamespaces && !("apiVersion" in shown) ? { namespace: one.namespace, ...shown } : shown;
  };
  if (format === "jsonpath" && argument) return dataPrinter(searched, await compileTemplate(argument));
  if (format === "custom-columns" && argument) {
    const table = tableOf(await customColumns(argument));
    return tablePrinter((found, headers) => (found.length > 0 ? table(found, { headers }) : ""), flags.headers);
  }
  if (argument === undefined) {
    if (format === "json") return dataPrinter(data, (value) => lines(JSON.stringify(value, undefined, 2)));
    if (format === "yaml") return dataPrinter(data, yamlText, "---\n");
    if (format === "name")
      return tablePrinter((found) => found.map(({ kind, item }) => qualifiedName(kind, item.name)).join("\n"), false);
    if (format === "" || format === "wide")
      return tablePrinter((found, headers) => kindTables(flags, selection, found, headers), flags.headers);
  }
  throw refusal(`-o cannot be "${flags.output}".`, `It is ${FORMATS}`);
}

export async function sorterFor({ sortBy }: ListingFlags): Promise<(found: readonly Found[]) => readonly Found[]> {
  if (sortBy === undefined) return (found) => found;
  const path = await compileField(sortBy);
  const keyOf = (one: Found): string => valueText(path(searched(one))[0] ?? "");
  return (found) => found.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b), "en", { numeric: true }));
}
