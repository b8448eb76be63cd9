import assert from "node:assert/strict";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { it } from "node:test";
import { replaceFiles } from "../../src/traffic/expose/replace-files.ts";

/** A link to a file with a mode and, for root, an owner of its own; and changes to it and to a new file. */
function folder(t) {
  const dir = fs.mkdtempSync(join(tmpdir(), "orchestrate-"));
  t.after(() => fs.rmSync(dir, { recursive: true }));
  fs.writeFileSync(join(dir, "real"), "old");
  fs.chmodSync(join(dir, "real"), 0o660);
  if (process.getuid() === 0) fs.chownSync(join(dir, "real"), 12, 34);
  fs.symlinkSync("real", join(dir, "link"));
  const state = () => {
    const { mode, uid, gid } = fs.statSync(join(dir, "real"));
    const texts = fs.readdirSync(dir).map((name) => `${name}: ${fs.readFileSync(join(dir, name))}`);
    return { mode, uid, gid, link: fs.readlinkSync(join(dir, "link")), texts };
  };
  const changes = [
    { path: join(dir, "added"), after: "more" },
    { path: join(dir, "link"), before: "old", after: "new" },
  ];
  return { state, changes, before: state() };
}

it("a replaced file keeps its mode, its owner and the link to it", async (t) => {
  const { state, changes, before } = folder(t);
  await replaceFiles(changes, async () => {});
  assert.deepEqual(state(), { ...before, texts: ["added: more", "link: new", "real: new"] });
});

it("a failed check takes every change back", async (t) => {
  const { state, changes, before } = folder(t);
  await assert.rejects(
    replaceFiles(changes, () => Promise.reject(new Error("invalid"))),
    /invalid/,
  );
  assert.deepEqual(state(), before);
});

it("a new file never takes the place of one that exists", async (t) => {
  const { state, changes, before } = folder(t);
  await assert.rejects(
    replaceFiles([changes[0], { path: changes[1].path, after: "new" }], async () => {}),
    /exists already/,
  );
  assert.deepEqual(state(), before);
});
