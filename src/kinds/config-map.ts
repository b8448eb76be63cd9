import { isUtf8 } from "node:buffer";
import type { Labels } from "#model/definition";
import { dataMap, HEAD_FIELDS, REQUIRED_HEAD } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { flag, object, oneOf } from "#sources/kubernetes/shape";
import { filterEntries, mapValues } from "#util/data";
import { AGE, columns, NAME } from "#views/layout";
import type { Viewer } from "#views/survey";
import type { Kind } from "./kind.ts";
import { checkedBase64, DATA, describeSizes, listStored, type ObjectView, toBase64 } from "./stored-object.ts";

const schema = object(
  { ...HEAD_FIELDS, kind: oneOf(["ConfigMap"]), data: dataMap, binaryData: dataMap, immutable: flag },
  ...REQUIRED_HEAD,
);

function store({ manifest: { data, binaryData }, at }: Located<ReturnType<typeof schema>>): { values: Labels } {
  const twice = Object.keys(binaryData ?? {}).find((key) => Object.hasOwn(data ?? {}, key));
  if (twice) at.in("binaryData", twice).refuse("is in data too.");
  return { values: { ...toBase64(data), ...checkedBase64(binaryData, at.in("binaryData"), "data") } };
}

function shownValues(values: Labels): object {
  const isText = (_: string, value: string): boolean => isUtf8(Buffer.from(value, "base64"));
  const binaryData = filterEntries(values, (key, value) => !isText(key, value));
  const data = mapValues(filterEntries(values, isText), (value) => Buffer.from(value, "base64").toString());
  return { data, ...(Object.keys(binaryData).length > 0 && { binaryData }) };
}

const viewer: Viewer<ObjectView> = {
  list: (survey) => listStored(survey, "ConfigMap", shownValues),
  table: (items, style) => columns(items, [NAME, DATA, AGE], style),
  describe: describeSizes,
};

export const CONFIG_MAP: Kind = {
  name: "ConfigMap",
  plural: "configmaps",
  spellings: /^(configmaps?|cm)$/i,
  viewer,
  manifest: { versions: ["v1"], schema, store },
};
