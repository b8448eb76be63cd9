// What ConfigMaps, Secrets and claims share: they run nothing, and are stored for pods to use.

import { readObjects } from "#history/objects";
import type { Labels, StoredObject } from "#model";
import type { Located, Place } from "#sources/kubernetes/place";
import { mapValues, omit, same } from "#util";
import { type Column, fields, nameAndLabels, several } from "#views/layout";
import type { Item, Survey } from "#views/survey";

const LARGEST_BYTES = 1024 * 1024;

export const toBase64 = (data: Labels | undefined): Labels =>
  mapValues(data, (text) => Buffer.from(text).toString("base64"));

export const checkedBase64 = (data: Labels | undefined, at: Place, plain: string): Labels =>
  mapValues(data, (text, key) => {
    const base64 = text.replace(/[\r\n]/g, "");
    if (base64.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(base64))
      at.in(key).refuse("is not base64.", `Plain text goes under ${plain}.`);
    return base64;
  });

export function toStored(
  { manifest, at }: Located,
  content: Pick<StoredObject, "values" | "type">,
  before: StoredObject | undefined,
): StoredObject {
  if (Object.values(sizesOf(content)).reduce((sum, bytes) => sum + bytes, 0) > LARGEST_BYTES)
    at.in("data").refuse("holds more than 1 MiB.");
  const stored: StoredObject = {
    ...omit(manifest, "data", "binaryData", "stringData"),
    ...content,
    metadata: omit(manifest.metadata, "namespace"),
    created: before?.created ?? new Date().toISOString(),
  };
  if (before?.immutable && !(stored.immutable && same(before.values, stored.values)))
    at.in("data").refuse(`cannot change: ${manifest.kind} ${manifest.metadata.name} is immutable.`, "Delete it first.");
  return stored;
}

const sizesOf = ({ values }: Pick<StoredObject, "values">): Record<string, number> =>
  mapValues(values, (value) => Buffer.byteLength(value, "base64"));

export interface ObjectView extends Item {
  readonly created: string;
  readonly type?: string;
  /** The size of each value, in bytes. */
  readonly sizes: Readonly<Record<string, number>>;
}

/** `shown` gives the fields of the manifest that stand for its values. */
export const listStored = async (
  { session }: Survey,
  kind: string,
  shown?: (values: Labels) => object,
): Promise<ObjectView[]> =>
  Object.values(await readObjects(session.locking.records))
    .filter((object) => object.kind === kind)
    .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name))
    .map(({ values, created, ...object }) => {
      const metadata = { ...object.metadata, namespace: session.project, creationTimestamp: created };
      const manifest = { ...object, metadata, ...shown?.(values) };
      const { name, labels } = metadata;
      return { name, labels, created, type: object.type, sizes: sizesOf({ values }), manifest };
    });

export const DATA: Column<ObjectView> = ["DATA", ({ sizes }) => Object.keys(sizes).length];

export function describeSizes(item: ObjectView): { readonly text: string } {
  const sizes = Object.entries(item.sizes).map(([key, bytes]) => `${key}: ${bytes} bytes`);
  return { text: fields([...nameAndLabels(item), ...several("Data", sizes)]) };
}
