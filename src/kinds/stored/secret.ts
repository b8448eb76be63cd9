import type { Labels } from "#model";
import { HIDDEN } from "#secrets/context";
import { dataMap, manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { flag, text } from "#sources/kubernetes/shape";
import { mapValues } from "#util";
import { AGE, NAME, tableOf } from "#views/layout";
import type { Kind } from "../kind.ts";
import { checkedBase64, DATA, describeSizes, listStored, type ObjectView, toBase64 } from "./stored-object.ts";

const schema = manifestSchema("Secret", { type: text, data: dataMap, stringData: dataMap, immutable: flag });

const store = ({ manifest, at }: Located<ReturnType<typeof schema>>): { type: string; values: Labels } => ({
  type: manifest.type ?? "Opaque",
  values: { ...checkedBase64(manifest.data, at.in("data"), "stringData"), ...toBase64(manifest.stringData) },
});

export const SECRET: Kind = {
  name: "Secret",
  plural: "secrets",
  spellings: /^secrets?$/i,
  viewer: {
    // The placeholder is not base64, so a listing cannot be applied over the real values.
    list: (survey) => listStored(survey, "Secret", (values) => ({ data: mapValues(values, () => HIDDEN) })),
    table: tableOf<ObjectView>([NAME, ["TYPE", ({ type }) => type], DATA, AGE]),
    describe: describeSizes,
  },
  manifest: { versions: ["v1"], schema, store, restore: (data) => ({ data }), secret: true },
};
