import assert from "node:assert/strict";
import { it } from "node:test";
import { parseDocuments } from "../../src/sources/kubernetes/parse.ts";

for (const [style, nested] of Object.entries({
  "flow lists": (depth) => `${"[".repeat(depth)}1${"]".repeat(depth)}`,
  "flow maps": (depth) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`,
  "block lists": (depth) => `${"- ".repeat(depth)}1`,
})) {
  it(`a manifest may nest ${style} 100 deep, and a refusal of more names that limit`, () => {
    assert.equal(parseDocuments(nested(100), "app.yaml").length, 1);
    for (const depth of [101, 200_000]) {
      assert.throws(() => parseDocuments(`# first\n${nested(depth)}`, "app.yaml"), {
        kind: "refused",
        message: "app.yaml:2: it is nested more than 100 deep.",
      });
    }
  });
}
