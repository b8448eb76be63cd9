// A namespace's ConfigMaps and claims in one engine object, and its Secrets in another. Neither is part of history.

import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import type { Engine } from "#docker";
import { type DesiredState, type Objects, podOf } from "#model";
import { failure, filterEntries, same } from "#util";
import { type Entry, listNetworkRecords, type RecordStore } from "./record-store.ts";

const KINDS = ["objects", "secrets"] as const;

const decode = (entry: Entry | undefined): Objects =>
  entry ? JSON.parse(brotliDecompressSync(Buffer.from(entry.data, "base64")).toString()) : {};

const encode = (objects: Objects): string =>
  brotliCompressSync(JSON.stringify(objects), { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } }).toString("base64");

export async function readObjects(records: RecordStore): Promise<Objects> {
  const found = await Promise.all(KINDS.map((kind) => records.list(kind)));
  return Object.assign({}, ...found.map((entries) => decode(entries.at(-1))));
}

/** Those of every namespace, but for Secrets. */
export async function readAllObjects(engine: Engine): Promise<Map<string, Objects>> {
  return new Map((await listNetworkRecords(engine, "objects")).map((entry) => [entry.project, decode(entry)]));
}

/** The caller holds the project's lock. */
export async function writeObjects(records: RecordStore, objects: Objects): Promise<void> {
  for (const kind of KINDS) {
    const wanted = filterEntries(objects, (_, object) => (object.kind === "Secret") === (kind === "secrets"));
    const entries = await records.list(kind);
    const latest = entries.at(-1);
    const unchanged = same(decode(latest), wanted);
    if (!unchanged && Object.keys(wanted).length > 0) {
      const id = await records.create(kind, (latest?.generation ?? 0) + 1, encode(wanted));
      if (!id) throw failure(`Another command changed the namespace's ${kind} meanwhile.`, "Run this one again.");
    }
    for (const entry of unchanged ? entries.slice(0, -1) : entries) await records.remove(entry.id);
  }
}

/** The objects that the desired state's pods can use. */
export const objectsFor = async ({ objects, goals }: DesiredState, records: RecordStore): Promise<Objects> =>
  objects ?? (goals.some(({ workload }) => podOf(workload)) ? readObjects(records) : {});
