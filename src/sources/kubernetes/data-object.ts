// ConfigMaps, Secrets and claims, between their manifests and their stored form.
import { isUtf8 } from "node:buffer";
import type { Labels } from "#model/definition";
import type { StoredObject } from "#model/pod";
import { filterEntries, mapValues, omit, same } from "#util/data";
import type { Located } from "./manifests.ts";
import type { Place } from "./place.ts";
import type { DataObject } from "./schema.ts";

const LARGEST_BYTES = 1024 * 1024;

const encoded = (data: Labels | undefined): Labels => mapValues(data, (text) => Buffer.from(text).toString("base64"));

const checked = (data: Labels | undefined, at: Place, plain: string): Labels =>
  mapValues(data, (text, key) => {
    const base64 = text.replace(/[\r\n]/g, "");
    if (base64.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(base64))
      at.in(key).refuse("is not base64.", `Plain text goes under ${plain}.`);
    return base64;
  });

function valuesOf({ manifest, at }: Located<DataObject>): Labels {
  if (manifest.kind === "Secret")
    return { ...checked(manifest.data, at.in("data"), "stringData"), ...encoded(manifest.stringData) };
  if (manifest.kind !== "ConfigMap") return {};
  const twice = Object.keys(manifest.binaryData ?? {}).find((key) => Object.hasOwn(manifest.data ?? {}, key));
  if (twice) at.in("binaryData", twice).refuse("is in data too.");
  return { ...encoded(manifest.data), ...checked(manifest.binaryData, at.in("binaryData"), "data") };
}

export function toStored(object: Located<DataObject>, before: StoredObject | undefined, now: string): StoredObject {
  const { manifest, at } = object;
  const values = valuesOf(object);
  const bytes = Object.values(values).reduce((sum, value) => sum + Buffer.byteLength(value, "base64"), 0);
  if (bytes > LARGEST_BYTES) at.in("data").refuse("holds more than 1 MiB.");
  const stored: StoredObject = {
    ...omit(manifest, "data", "binaryData", "stringData"),
    ...(manifest.kind === "Secret" && { type: manifest.type ?? "Opaque" }),
    metadata: omit(manifest.metadata, "namespace"),
    values,
    created: before?.created ?? now,
  };
  if (before?.immutable && !(stored.immutable && same(before.values, values)))
    at.in("data").refuse(`cannot change: ${manifest.kind} ${manifest.metadata.name} is immutable.`, "Delete it first.");
  return stored;
}

/** A Secret shows only its keys. What stands for a value is no base64, so applying that is refused. */
export function toManifest({ values, created, ...object }: StoredObject, namespace: string): object {
  const head = { ...object, metadata: { ...object.metadata, namespace, creationTimestamp: created } };
  if (object.kind === "Secret") return { ...head, data: mapValues(values, () => "<hidden>") };
  if (object.kind !== "ConfigMap") return head;
  const isText = (_: string, value: string): boolean => isUtf8(Buffer.from(value, "base64"));
  const binaryData = filterEntries(values, (key, value) => !isText(key, value));
  const data = mapValues(filterEntries(values, isText), (value) => Buffer.from(value, "base64").toString());
  return { ...head, data, ...(Object.keys(binaryData).length > 0 && { binaryData }) };
}
