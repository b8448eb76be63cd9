import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { decode, encode } from "../../src/history/store.ts";

const SAMPLE = readFileSync("test/fixtures/history-format-1.txt", "utf8").trim();
const storedJson = (data) => JSON.parse(brotliDecompressSync(Buffer.from(data.split(":")[1], "base64")));
const workloadsOf = ({ services }) =>
  Object.values(services).flatMap(({ revisions }) => revisions.map((one) => one.workload));

it("stores what it read of format 1 unchanged", () => {
  assert.deepEqual(storedJson(encode(decode(SAMPLE, "p"))), storedJson(SAMPLE));
});

it("tells a stored workload's kind by its manifest", () => {
  const revisions = [{}, { manifest: { kind: "Deployment" } }, { manifest: { kind: "Service" } }].map((workload) => ({
    workload,
  }));
  const kinds = workloadsOf(decode(encode({ services: { web: { revisions } } }), "p")).map(({ kind }) => kind);
  assert.deepEqual(kinds, ["Compose", "Deployment", "Service"]);
});
