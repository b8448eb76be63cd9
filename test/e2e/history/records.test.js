import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { outcomes, withoutFiles } from "../../support/history.js";
import { BROKEN, idle, project, ROOT, V2 } from "../../support/project.js";

const storeHistory = (p, data) => {
  const labels = Object.entries({ project: p.name, kind: "history", generation: 1, data }).map(
    ([key, value]) => `--label=docker-orchestrate.${key}=${value}`,
  );
  return p.docker("network", "create", "--config-only", ...labels, `orchestrate.${p.name}.history.1`);
};

describe("history", { concurrency: 3 }, () => {
  it("masks values in a diff, unless --show-secrets", async (t) => {
    const p = project(t, {
      services: { web: idle({ labels: {}, configs: ["site"] }) },
      configs: { site: { content: "text-${VERSION}" } },
    });
    await p.ok("deploy", { VERSION: "alpha" });
    await p.ok("deploy", { VERSION: "beta" });
    const { stdout } = await p.ok("rollout history web --revision 2");
    assert.match(stdout, /^\+ +VERSION: .*hidden.*^\+ +content: .*hidden/ms);
    assert.doesNotMatch(stdout, /alpha|beta/);
    assert.match(
      (await p.ok("rollout history web --revision 2 --show-secrets")).stdout,
      /^- +VERSION: alpha.*^\+ +content: text-beta/ms,
    );
  });

  it("never lets failures push the last good revision out", async (t) => {
    const p = project(t, { "x-revision-history-limit": 1, services: { web: idle() } });
    await p.ok("deploy");
    for (const VERSION of ["a", "b", "c"]) await p.exits(1, "deploy", { ...BROKEN, VERSION });
    assert.deepEqual(await outcomes(p), ["1 complete", "4 failed"]);
  });

  it("lasts as long as the project", async (t) => {
    const p = project(t, {
      services: { db: idle({ volumes: ["data:/data"] }), web: idle({ depends_on: ["db"] }) },
      volumes: { data: null },
    });
    await p.ok("deploy");

    await t.test("survives `docker compose down`", async () => {
      await p.compose("down");
      assert.match((await p.ok("deploy", V2)).stdout, /web: create 1 replica/);
      assert.deepEqual(await outcomes(p), ["1 complete", "2 complete"]);
    });

    await t.test("ends with `down`, which removes everything but the volumes", async () => {
      const events = p.watch();
      await withoutFiles(p, "down");
      assert.deepEqual(await events(), ["die web v2", "die db v2"]);
      assert.deepEqual([await p.ids(), await p.docker("network", "ls", "-q", `--filter=name=${p.name}`)], [[], ""]);
      await p.docker("volume", "inspect", `${p.name}_data`);
    });
  });

  it("refuses a record from a newer version, and leaves it alone", async (t) => {
    const p = project(t, { services: { web: idle() } });
    const id = await storeHistory(p, "3:anything");
    for (const command of ["deploy", "down", "rollout history web"])
      assert.match((await p.exits(2, command)).stderr, /format 3, from a newer/);
    assert.deepEqual(
      [await p.ids(), await p.docker("network", "ls", "-q", "--no-trunc", `--filter=name=${p.name}`)],
      [[], id],
    );
  });

  it("reads everything in a stored record of format 2", async (t) => {
    const p = project(t);
    await storeHistory(p, readFileSync(`${ROOT}/test/fixtures/history-format-2.txt`, "utf8").trim());
    const text = async (command) => (await withoutFiles(p, command)).stdout;
    assert.match(await text("rollout history sts/db --revision 2 --show-secrets"), /\+ +value: v2/);
    assert.match(await text("describe sts db"), /Partition: +1/);
    assert.match(await text("get ds,jobs"), /agent +1 +0[\s\S]*migrate +Complete +1\/1[\s\S]*seed +Complete +1\/1/);
    assert.match(await text("history"), /debug_pod +1 .*complete/);
  });

  it("reads everything in a stored record of format 1", async (t) => {
    const p = project(t);
    await storeHistory(p, readFileSync(`${ROOT}/test/fixtures/history-format-1.txt`, "utf8").trim());
    const read = async (command) => JSON.parse((await withoutFiles(p, `${command} --format json`)).stdout);
    const { revisions } = await read("rollout history web");
    assert.deepEqual(
      revisions.map(({ outcome, cause }) => `${outcome}: ${cause}`),
      ["complete: taken over from Docker Compose", "undone: second", "failed: broken", "complete: undo to revision 1"],
    );
    assert.match((await read("rollout history web --revision 3 --show-secrets")).diff, /\+ +content: site bad/);
    const [db] = (await read("describe deployment db")).items;
    assert.deepEqual([db.paused, db.strategy.order, db.revisions.at(-1).outcome], [true, "stop-first", "pending"]);
  });
});
