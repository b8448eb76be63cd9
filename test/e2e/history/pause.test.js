import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { outcomes, withoutFiles } from "../../support/history.js";
import { idle, project, V2, V3 } from "../../support/project.js";

describe("a pause", { concurrency: 3 }, () => {
  it("records changes and allows scaling, and its end rolls only the latest change out", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    await withoutFiles(p, "rollout pause web");
    assert.match((await p.ok("deploy", V2)).stdout, /paused, so this is recorded but not rolled out/);
    await p.ok("deploy", V3);
    await withoutFiles(p, "scale web=2");
    assert.deepEqual(await p.versions(), ["v1", "v1"]);
    assert.match((await p.exits(1, "rollout status web")).stdout, /revision 3 is paused/);
    const events = p.watch();
    await withoutFiles(p, "rollout resume web");
    assert.deepEqual(await events(), Array(2).fill(["start web v3", "die web v1"]).flat());
    assert.deepEqual(await outcomes(p), ["1 complete", "2 superseded", "3 complete"]);
    await p.exits(2, "rollout resume web");
  });

  it("stops a rollout in another terminal after its batch, until it is resumed", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 2, update: { delay: "1h" } }) } });
    await p.ok("deploy");
    const run = p.start("deploy", V2);
    await run.printed(/before the next batch/);
    await p.ok("rollout pause web");
    assert.equal((await run.done).status, 0);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["web-1", "web-2"],
        ["v2", "v1"],
      ],
    );
    const resumed = p.start("rollout resume web");
    await resumed.printed(/starting/);
    await p.ok("rollout status");
    assert.deepEqual(await p.versions(), ["v2", "v2"]);
  });

  it("makes a canary with --pause-after, to be undone or resumed", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 3, update: { parallelism: 0 } }) } });
    await p.ok("deploy");
    for (const [command, version] of [
      ["undo", "v1"],
      ["resume", "v2"],
    ]) {
      assert.match((await p.ok("deploy --pause-after 1", V2)).stdout, /web: paused.*rollout resume web/s);
      assert.deepEqual(await p.versions(), ["v2", "v1", "v1"]);
      await p.ok(`rollout ${command} web`);
      assert.deepEqual(await p.versions(), Array(3).fill(version));
      await p.ok("rollout status web");
    }
  });

  it("does not bring back a service that was removed before the resume", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle() } });
    await p.ok("deploy");
    for (const service of ["web", "worker"]) await p.ok(`rollout pause ${service}`);
    p.write("compose.yaml", { services: { web: idle() } });
    await p.ok("deploy");
    await p.ok("rollout resume");
    assert.deepEqual(await p.names(), ["web-1"]);
  });
});
