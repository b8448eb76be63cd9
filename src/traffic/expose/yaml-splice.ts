// Edits of YAML text that leave every byte outside the edited entry as it was.
import { Document, isCollection, isMap, isNode, isPair, isScalar, isSeq, type Node, parseDocument } from "yaml";

export type Path = readonly (string | number)[];

/** The text has a shape that cannot be edited with certainty. The message says which. */
export class Uneditable extends Error {}

const BOM = "\uFEFF";
const STYLE = { lineWidth: 0, flowCollectionPadding: false } as const;

export function parseYaml(text: string): Document {
  const document = parseDocument(text, { logLevel: "error", merge: true });
  const [error] = document.errors;
  if (error) throw new Uneditable(`it cannot be read as one YAML document (${error.message.split("\n")[0]})`);
  return document;
}

/** Removes a key of a map, or an item of a list. */
export function removeEntry(text: string, path: Path): string {
  const { items, flow } = collectionAt(text, path.slice(0, -1));
  const key = path.at(-1);
  const index = typeof key === "number" ? key : items.findIndex((item) => keyOf(item) === key);
  const [previous, item, next] = [items[index - 1], items[index], items[index + 1]];
  if (flow) {
    const comma = /^\s*,[ \t]*/.exec(text.slice(endOf(item)))?.[0].length ?? 0;
    const [from, to] = [startOf(item), endOf(item) + comma];
    const [lineFrom, lineTo] = [lineStart(text, from), lineEnd(text, to)];
    const ownsLines = /^\s*(#.*\s*)?$/.test(text.slice(lineFrom, from) + text.slice(to, lineTo));
    if (ownsLines) return splice(text, lineFrom, lineTo, "");
    const lastOnLine = previous && !next && endOf(previous) > lineFrom;
    return splice(text, lastOnLine ? endOf(previous) : from, to, "");
  }
  const start = entryStart(text, item);
  if (items.length === 1) return splice(text, start, endOf(item), isPair(item) ? "{}" : "[]");
  return splice(text, lineStart(text, start), lineEnd(text, endOf(item)), "");
}

/** Adds the entries of `value`, an object or an array, to the end of the map or list at `path`. */
export function appendEntries(text: string, path: Path, value: object): string {
  const { items, flow, range } = collectionAt(text, path);
  const last = items.at(-1);
  if (flow) {
    const at = last ? endOf(last) : (range?.[0] ?? 0) + 1;
    return splice(text, at, at, `${last ? ", " : ""}${inFlow(value)}`);
  }
  const start = entryStart(text, last);
  const at = lineEnd(text, endOf(last));
  const newline = text[at - 1] === "\n" ? "" : newlineOf(text);
  return splice(text, at, at, newline + inBlock(text, value, start - lineStart(text, start)));
}

/** Adds the entries of `value` to the top-level map, ahead of `key`. */
export function insertAhead(text: string, key: string, value: object): string {
  const { items, flow } = collectionAt(text, []);
  const start = startOf(items.find((item) => keyOf(item) === key) ?? items[0]);
  if (flow) return splice(text, start, start, `${inFlow(value)}, `);
  const at = lineStart(text, start);
  return splice(text, at, at, inBlock(text, value, start - at) + newlineOf(text));
}

export const newlineOf = (text: string): string => (text.includes("\r\n") ? "\r\n" : "\n");
export const keyOf = (item: unknown): unknown => (isPair(item) && isScalar(item.key) ? item.key.value : undefined);

function collectionAt(text: string, path: Path): { items: unknown[]; flow?: boolean; range?: Node["range"] } {
  const node = parseYaml(text).getIn(path, true);
  if (isMap(node) || isSeq(node)) return node;
  throw new Uneditable(`${path.join(".")} is not written out in place`);
}

function inBlock(text: string, value: object, column: number): string {
  const indent = /^services:.*\r?\n(?:\s*(?:#.*)?\r?\n)*( +)/m.exec(text)?.[1]?.length ?? 2;
  return new Document(value)
    .toString({ ...STYLE, indent: Math.max(indent, 2) })
    .replace(/^(?=.)/gm, " ".repeat(column))
    .replaceAll("\n", newlineOf(text));
}

/** JSON is valid in any flow collection, and stays on one line. */
const inFlow = (value: object): string => JSON.stringify(new Document(value).toJS()).slice(1, -1);

const splice = (text: string, from: number, to: number, insert: string): string =>
  text.slice(0, from) + insert + text.slice(to);

const startOf = (item: unknown): number => (isPair(item) ? startOf(item.key) : ((item as Node).range?.[0] ?? 0));

/** In a block list, an entry starts at its dash. */
function entryStart(text: string, item: unknown): number {
  if (isPair(item)) return startOf(item);
  const dash = /-(?:\s+(?:#.*|[&!]\S+))*\s+$/.exec(text.slice(0, startOf(item)));
  if (!dash) throw new Uneditable("a list in it has an unusual layout");
  return dash.index;
}

/** A block collection's own range takes in the comments that follow it. */
function endOf(item: unknown): number {
  if (isPair(item)) return endOf(isNode(item.value) ? item.value : item.key);
  if (isCollection(item) && !item.flow) return endOf(item.items.at(-1));
  return (item as Node).range?.[1] ?? 0;
}

const lineStart = (text: string, at: number): number =>
  text.slice(0, at).lastIndexOf("\n") + 1 || (text.startsWith(BOM) ? 1 : 0);

const lineEnd = (text: string, at: number): number =>
  text[at - 1] === "\n" ? at : text.indexOf("\n", at) + 1 || text.length;
