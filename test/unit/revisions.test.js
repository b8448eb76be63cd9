import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { newRecord, trimmed, undoTarget } from "../../src/history/revisions.ts";

/** "a b:failed c*" has three revisions of those configurations. All but b completed, and c is the wanted one. */
function record(text, historyLimit = 10) {
  const words = text.split(" ");
  const revisions = words.map((word, index) => {
    const [hash, outcome = "complete"] = word.replace("*", "").split(":");
    return {
      number: index + 1,
      outcome,
      workload: { historyLimit, resources: {} },
      pinned: { hashes: [hash], imageId: "id", files: {} },
    };
  });
  return { ...newRecord({}), revisions, current: words.findIndex((word) => word.endsWith("*")) + 1 };
}

describe("the revision that an undo goes to", () => {
  for (const [text, expected] of [
    ["a*", undefined],
    ["a b*", 1],
    ["a b:failed c:rolled-back d*", 1],
    ["a b c:failed*", 2],
    ["a b c:rolling*", 2],
    ["a b b*", 1],
    ["a b b:failed*", 2],
    ["a b:undone a*", undefined],
    ["a b* c:failed", 1],
  ]) {
    it(`is ${expected ?? "none"} in the history ${text}`, () =>
      assert.equal(undoTarget(record(text))?.number, expected));
  }
});

describe("the revisions that are kept", () => {
  for (const [text, limit, inUse, expected] of [
    ["a b c d*", 2, [], [2, 3, 4]],
    ["a b c d*", 0, [], [4]],
    ["a b:failed*", 0, [1], [1, 2]],
    ["a b:failed c:failed d:failed*", 1, [], [1, 4]],
    ["a b:failed c:failed d:failed*", 2, [], [1, 3, 4]],
    ["a b b b*", 1, [], [1, 4]],
  ]) {
    it(`are ${expected.join(", ")} of the history ${text}, under a limit of ${limit}`, () => {
      assert.deepEqual(
        trimmed(record(text, limit), inUse).revisions.map(({ number }) => number),
        expected,
      );
    });
  }
});
