import type { Labels } from "#model/definition";
import { HIDDEN } from "#secrets/sensitive";
import { dataMap, HEAD_FIELDS, REQUIRED_HEAD } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { flag, object, oneOf, text } from "#sources/kubernetes/shape";
import { mapValues } from "#util/data";
import { AGE, columns, NAME } from "#views/layout";
import type { Viewer } from "#views/survey";
import type { Kind } from "./kind.ts";
import { checkedBase64, DATA, describeSizes, listStored, type ObjectView, toBase64 } from "./stored-object.ts";

const schema = object(
  { ...HEAD_FIELDS, kind: oneOf(["Secret"]), type: text, data: dataMap, stringData: dataMap, immutable: flag },
  ...REQUIRED_HEAD,
);

const store = ({ manifest, at }: Located<ReturnType<typeof schema>>): { type: string; values: Labels } => ({
  type: manifest.type ?? "Opaque",
  values: { ...checkedBase64(manifest.data, at.in("data"), "stringData"), ...toBase64(manifest.stringData) },
});

const viewer: Viewer<ObjectView> = {
  // What stands for a value is no base64, so applying that is refused.
  list: (survey) => listStored(survey, "Secret", (values) => ({ data: mapValues(values, () => HIDDEN) })),
  table: (items, style) => columns(items, [NAME, ["TYPE", ({ type }) => type], DATA, AGE], style),
  describe: describeSizes,
};

export const SECRET: Kind = {
  name: "Secret",
  plural: "secrets",
  spellings: /^secrets?$/i,
  viewer,
  manifest: { versions: ["v1"], schema, store },
};
