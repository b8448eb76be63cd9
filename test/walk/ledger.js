// The writes that the data services have acknowledged, and the promises about them.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { SECOND_WRITER } from "./site.js";

const read = (dir, file) => (existsSync(join(dir, file)) ? readFileSync(join(dir, file), "utf8") : "");
const volumeAt = (dir) => basename(dirname(dir)).slice(0, 20);
const servers = (containers) => containers.filter(({ running, role }) => running && ["db", "store"].includes(role));

export class Ledger {
  #written = 0;
  /** The acknowledged rows in each volume, by its folder on the engine's machine. */
  #rows = new Map();
  /** For each role, the folder that its server must have. */
  #dataDirs = new Map();

  constructor(observer) {
    this.observer = observer;
  }

  check(containers) {
    const writers = new Map();
    for (const { name, volumes } of containers.filter(({ running }) => running)) {
      for (const { dir } of volumes) {
        assert.ok(!writers.has(dir), `Second writer: ${writers.get(dir)} and ${name} run on ${volumeAt(dir)}.`);
        writers.set(dir, name);
      }
    }
    for (const [dir, rows] of this.#rows) {
      const marker = read(dir, SECOND_WRITER).trim();
      assert.ok(!marker, `Second writer: on ${volumeAt(dir)}, ${marker}.`);
      const kept = read(dir, "rows").split("\n");
      const lost = rows.filter((row) => !kept.includes(row));
      assert.ok(lost.length === 0, `Lost writes: ${volumeAt(dir)} lacks ${lost.join(", ")}.`);
    }
    for (const { name, role, dataDir } of servers(containers)) {
      const wanted = this.#dataDirs.get(role) ?? dataDir;
      assert.ok(dataDir, `Lost writes: ${name} has no volume for its data.`);
      assert.ok(dataDir === wanted, `Lost writes: ${name} has ${volumeAt(dataDir)}, not ${volumeAt(wanted)}.`);
    }
  }

  /** Gives a row to each server that runs, and resolves with how many acknowledged theirs. */
  async write(containers) {
    const acknowledged = await Promise.all(
      servers(containers).map(async ({ id, role, dataDir }) => {
        const row = `row${++this.#written}`;
        const answer = await this.observer.sh(id, `echo ${row} >>$DATA/rows && echo stored`);
        if (answer?.trim() !== "stored") return false;
        this.#dataDirs.set(role, dataDir);
        this.#rows.set(dataDir, [...(this.#rows.get(dataDir) ?? []), row]);
        return true;
      }),
    );
    return acknowledged.filter(Boolean).length;
  }

  /** A user who removes the last container of an anonymous volume has let it go. Its rows must still stay in it. */
  removedByUser(before, after) {
    const holds = (containers) => containers.some(({ dataDir }) => dataDir === this.#dataDirs.get("store"));
    if (holds(before) && !holds(after)) this.#dataDirs.delete("store");
  }
}
