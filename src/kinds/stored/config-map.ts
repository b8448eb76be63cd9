import { isUtf8 } from "node:buffer";
import type { Labels } from "#model";
import { dataMap, manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { flag } from "#sources/kubernetes/shape";
import { filterEntries, mapValues } from "#util";
import { AGE, NAME, tableOf } from "#views/layout";
import type { Kind } from "../kind.ts";
import { checkedBase64, DATA, describeSizes, listStored, type ObjectView, toBase64 } from "./stored-object.ts";

const schema = manifestSchema("ConfigMap", { data: dataMap, binaryData: dataMap, immutable: flag });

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

export const CONFIG_MAP: Kind = {
  name: "ConfigMap",
  plural: "configmaps",
  spellings: /^(configmaps?|cm)$/i,
  viewer: {
    list: (survey) => listStored(survey, "ConfigMap", shownValues),
    table: tableOf<ObjectView>([NAME, DATA, AGE]),
    describe: describeSizes,
  },
  manifest: { versions: ["v1"], schema, store, restore: shownValues },
};
