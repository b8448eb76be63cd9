import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { callKiller, faultProxy } from "../../support/fault-proxy.js";
import { assertClean, BROKEN, HANGING, idle, partlyBroken, project, V3, versionOf } from "../../support/project.js";
import { until } from "../../support/run.js";

const EVERY_CALL = Boolean(process.env.CUT_EVERY_CALL);

describe("kill -9", { concurrency: 3 }, () => {
  for (const [order, service] of [
    ["start-first", idle({ restart: "always" })],
    [
      "stop-first",
      idle({ restart: "always", volumes: ["/data"], healthcheck: { test: ["CMD", "true"], interval: "200ms" } }),
    ],
  ]) {
    it(`at any API call of a ${order} update is repaired by the next deploy or undo`, async (t) => {
      const p = project(t, { services: { web: service } });
      const killAt = await callKiller(t, p, EVERY_CALL);
      await p.ok("deploy", { VERSION: "first" });
      await p.sh("web", "mkdir -p /data; echo row > /data/table");
      await p.ok("deploy");
      let count = 1;
      for (; ; count++) {
        const VERSION = `v${count + 1}`;
        const call = await killAt(count, "deploy", { VERSION });
        if (!call) break;
        await t.test(`after ${call.replace(/\?.*/, "")}`, async () => {
          const running = (await p.running()).length;
          assert.ok(order === "start-first" ? running >= 1 : running <= 1, `${running} run`);
          // An undo needs a revision to go back to, and from, so it takes every other turn once one is recorded.
          const { revisions } = await p.json("rollout history web --format json");
          const undoes = count % 2 === 0 && revisions.at(-1).outcome === "interrupted";
          const { stdout } = await p.ok(undoes ? "rollout undo web" : "deploy", { VERSION });
          const [version] = await p.versions();
          assert.equal(version === VERSION, !undoes, stdout);
          await assertClean(p, 1, version);
          if (order === "stop-first") assert.equal(await p.sh("web", "cat /data/table"), "row");
        });
      }
      assert.ok(count > 12, `only ${count} calls were seen`);
      assert.equal(
        (await p.docker("network", "ls", "-q", `--filter=name=orchestrate.${p.name}`)).split("\n").length,
        1,
      );
    });
  }

  it("as it stops a failed container leaves none that a reboot would start", async (t) => {
    const p = project(t, { services: { web: idle({ restart: "always" }) } });
    const { kill } = await faultProxy(t, p);
    await p.ok("deploy");
    await kill(1, "deploy", { variables: BROKEN, counted: (call) => /\/stop\b/.test(call) });
    assert.deepEqual(
      (await p.containers()).map((c) => [versionOf(c), c.State.Running, c.HostConfig.RestartPolicy.Name]),
      [
        ["v1", true, "always"],
        ["bad", false, "no"],
      ],
    );
  });

  it("at any API call of a rollback is repaired by the next deploy or undo", async (t) => {
    const update = { order: "stop-first", failure_action: "rollback" };
    const p = project(t, {
      services: { web: partlyBroken({ replicas: 2, restart: "always", update, rollback: { delay: "0s" } }) },
    });
    const killAt = await callKiller(t, p, EVERY_CALL);
    // A restarted container takes another turn.
    const good = { GOOD: "999" };
    await p.ok("deploy", good);
    let count = 1;
    for (; await killAt(count, "deploy", { VERSION: `bad${count}`, GOOD: "1" }, /failed/); count++) {
      assert.ok((await p.running()).length >= 1);
      const { revisions } = await p.json("rollout history web --format json");
      await p.ok(count % 2 === 0 && revisions.at(-1).current ? "rollout undo web" : "deploy", good);
      await assertClean(p, 2, "v1");
    }
    assert.ok(count > 8, `only ${count} calls were seen`);
  });

  it("can leave an unchecked container, and the next deploy still keeps the old one until a new one passes", async (t) => {
    const p = project(t, { services: { web: idle({ healthcheck: undefined }) } });
    await p.ok("deploy", { MONITOR: "100ms" });
    const run = p.start("deploy", HANGING);
    await until(async () => (await p.versions()).includes("slow"));
    run.signal("SIGKILL");
    const events = p.watch();
    await p.ok("deploy", { ...V3, MONITOR: "100ms" });
    assert.equal((await events())[0], "start web v3");
    assert.deepEqual(await p.versions(), ["v3"]);
  });
});
