// YAML or JSON text into plain data that remembers its lines.
import { isAlias, isMap, isScalar, isSeq, LineCounter, type Node, type Tags } from "yaml";
import { DEEPEST, documentsOf, isRecord, refusal, TOO_DEEP } from "#util";
import { type Key, Place, type SourceFile } from "./place.ts";

export const LARGEST_BYTES = 10 * 1024 * 1024;
/** What a node counts for beside its text, so that many empty ones add up too. */
const NODE_BYTES = 4;

/** Kubernetes reads YAML 1.1 (`yes`, `0644`), but keeps dates and `12:30` as text. */
const kubernetesTags = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === "string" || !(tag.tag.endsWith(":timestamp") || tag.format === "TIME"));

/** Turns the nodes of one text into plain data, and notes their lines in `source`. */
function converter(source: SourceFile, lineOf: (node: unknown) => number): (node: unknown, depth: number) => unknown {
  const fault = (node: unknown, complaint: string): Error => refusal(`${source.file}:${lineOf(node)}: ${complaint}`);
  const anchors = new Map<string, { readonly value: unknown; readonly bytes: number }>();
  let bytes = 0;

  // An alias shares its anchor's data and only adds to the count, so nothing is ever expanded.
  function convert(node: unknown, depth: number): unknown {
    if (depth > DEEPEST) throw fault(node, TOO_DEEP);
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      if (!anchor) throw fault(node, "an alias has no anchor before it. Quote a value that begins with *.");
      bytes += anchor.bytes;
      if (bytes > LARGEST_BYTES) throw fault(node, "its aliases expand to more than 10 MB.");
      return anchor.value;
    }
    const before = bytes;
    bytes += NODE_BYTES;
    let value: unknown = null;
    if (isScalar(node)) {
      value = node.value instanceof Uint8Array ? Buffer.from(node.value).toString() : node.value;
      bytes += node.source?.length ?? 0;
    } else if (isSeq(node)) {
      value = node.items.map((item) => convert(item, depth + 1));
      source.lines.set(value as object, new Map(node.items.map((item, index) => [index, lineOf(item)])));
    } else if (isMap(node)) value = convertMap(node.items, depth);
    const anchor = (node as Node | null)?.anchor;
    if (anchor) anchors.set(anchor, { value, bytes: bytes - before });
    return value;
  }

  function convertMap(pairs: readonly { key: unknown; value: unknown }[], depth: number): object {
    const entries = new Map<string, unknown>();
    const lines = new Map<Key, number>();
    const own = new Set<string>();
    for (const { key, value } of pairs) {
      if (!isScalar(key)) throw fault(key, "a key must be text. Is this a template that was not rendered?");
      const name = key.source ?? String(key.value);
      const converted = convert(value, depth + 1);
      bytes += name.length;
      if (name === "<<" && key.type === "PLAIN") {
        for (const merged of [converted].flat()) {
          if (!isRecord(merged)) throw fault(key, "<< merges only maps.");
          for (const other of Object.keys(merged).filter((candidate) => !entries.has(candidate))) {
            entries.set(other, merged[other]);
            lines.set(other, source.lines.get(merged)?.get(other) ?? lineOf(key));
          }
        }
        continue;
      }
      if (own.has(name)) throw fault(key, `${name} is given twice. Is a --- missing between two objects?`);
      own.add(name);
      entries.set(name, converted);
      lines.set(name, lineOf(key));
    }
    const map = Object.fromEntries(entries);
    source.lines.set(map, lines);
    return map;
  }

  return convert;
}

/** One place for each document that is not empty. No error quotes the text, which may be a Secret's. */
export function parseDocuments(text: string, file: string, ignored: SourceFile["ignored"] = new Map()): Place[] {
  const lineCounter = new LineCounter();
  const source: SourceFile = { file, lines: new WeakMap(), ignored };
  const lineOf = (node: unknown): number => lineCounter.linePos((node as Node | null)?.range?.[0] ?? 0).line;
  const convert = converter(source, lineOf);
  const options = { version: "1.1", customTags: kubernetesTags, uniqueKeys: false } as const;
  const documents = documentsOf(text.replace(/\r\n?/g, "\n"), options, (line) => `${file}:${line}`, lineCounter);
  return documents.flatMap(({ contents, errors, warnings }) => {
    const [error] = [...errors, ...warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
    if (error) {
      const kind = error.code.toLowerCase().replaceAll("_", " ");
      const { line, col } = lineCounter.linePos(error.pos[0]);
      throw refusal(`${file}:${line}: this is not valid YAML or JSON (${kind}, at column ${col}).`);
    }
    const value = convert(contents, 0);
    return value === null ? [] : new Place(source, value, lineOf(contents));
  });
}
