import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { decode, encode } from "../../src/history/store.ts";

const storedJson = (data) => JSON.parse(brotliDecompressSync(Buffer.from(data.split(":")[1], "base64")));
const workloadsOf = ({ services }) =>
  Object.values(services).flatMap(({ revisions }) => revisions.map((one) => one.workload));

for (const format of ["1", "2"]) {
  it(`stores what it read of format ${format} unchanged, and in that format`, () => {
    const sample = readFileSync(`test/fixtures/history-format-${format}.txt`, "utf8").trim();
    const stored = encode(decode(sample, "p"));
    assert.deepEqual([stored.split(":")[0], storedJson(stored)], [format, storedJson(sample)]);
  });
}

it("tells a stored workload's kind by its manifest", () => {
  const revisions = [{}, { manifest: { kind: "Deployment" } }, { manifest: { kind: "Service" } }].map((workload) => ({
    workload,
  }));
  const kinds = workloadsOf(decode(encode({ services: { web: { revisions } } }), "p")).map(({ kind }) => kind);
  assert.deepEqual(kinds, ["Compose", "Deployment", "Service"]);
});
