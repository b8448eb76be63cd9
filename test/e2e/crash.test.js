import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { callKiller, faultProxy } from "../support/fault-proxy.js";
import { BROKEN, HANGING, idle, partlyBroken, project, V2, V3, versionOf } from "../support/project.js";
import { until } from "../support/run.js";

const EVERY_CALL = Boolean(process.env.CUT_EVERY_CALL);

async function assertClean(p, count, version) {
  const containers = await p.containers();
  const facts = containers.map((c) => [c.Name, versionOf(c), c.State.Running, c.HostConfig.RestartPolicy.Name]);
  assert.deepEqual(
    facts,
    Array.from({ length: count }, (_, n) => [`/${p.name}-web-${n + 1}`, version, true, "always"]),
  );
  assert.equal(
    (await p.docker("ps", "-aq", `--filter=name=${p.name}`)).split("\n").length,
    count,
    "an orphan container",
  );
}

describe("kill -9 at each call to the engine", { concurrency: 3 }, () => {
  for (const [order, service] of [
    ["start-first", idle({ restart: "always" })],
    [
      "stop-first",
      idle({ restart: "always", volumes: ["/data"], healthcheck: { test: ["CMD", "true"], interval: "200ms" } }),
    ],
  ]) {
    it(`in a ${order} update is repaired by the next deploy or undo`, async (t) => {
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

  it("in a rollback is repaired by the next deploy or undo", async (t) => {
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
});

describe("a second deployer", { concurrency: 3 }, () => {
  const hanging = async (t, options) => {
    const p = project(t, { services: { web: idle({ restart: "always", ...options }) } });
    await p.ok("deploy");
    const first = p.start("deploy", HANGING);
    await until(async () => (await p.versions()).includes("slow"));
    return [p, first];
  };

  it("is locked out while the first one runs", async (t) => {
    const [p, first] = await hanging(t);

    await t.test("is told who holds the lock", async () => {
      assert.match(
        (await p.exits(4, "deploy --lock-timeout 0s", V2)).stderr,
        new RegExp(`locked by \\S+ \\(deploy, process ${first.child.pid}\\) since 20`),
      );
    });

    await t.test("sees the rollout in `rollout status`", async () => {
      assert.match((await p.exits(1, "rollout status web --watch=false")).stdout, /is rolling out/);
      assert.match((await p.exits(1, "rollout status web --timeout 300ms")).stderr, /did not finish/);
    });

    await t.test("waits, and goes on when the holder is killed", async () => {
      const second = p.start("deploy", V2);
      await second.printed(/Waiting for the lock, held by/);
      first.signal("SIGKILL");
      assert.equal((await second.done).status, 0);
      await assertClean(p, 1, "v2");
    });
  });

  it("finds a rollout that was killed", async (t) => {
    const [p, first] = await hanging(t, { update: { order: "stop-first" } });

    await t.test("`rollout status` reports it as interrupted", async () => {
      const status = p.start("rollout status web");
      await status.printed(/is rolling out/);
      first.signal("SIGKILL");
      const { stdout, status: code } = await status.done;
      assert.deepEqual([code, /revision 2 was interrupted/.test(stdout)], [1, true]);
    });

    await t.test("a deploy that fails after it still restores the old container", async () => {
      await p.exits(1, "deploy", { ...HANGING, MONITOR: "300ms" });
      assert.deepEqual(await p.versions(), ["v1"]);
    });
  });

  it("takes over from a holder that has gone silent, which then stops without touching anything", async (t) => {
    const [p, first] = await hanging(t);
    // A suspended process still exists, so this is what a holder on another machine looks like.
    first.signal("SIGSTOP");
    await p.ok("deploy --lock-timeout 60s", V2);
    const ids = await p.ids();
    first.signal("SIGCONT");
    const { status, stderr } = await first.done;
    assert.deepEqual([status, /taken the project's lock over/.test(stderr)], [4, true], stderr);
    assert.deepEqual(await p.ids(), ids);
    await p.ok("rollout status web");
  });

  it("copes with a container that the user removes in mid-rollout", async (t) => {
    const [p, first] = await hanging(t);

    await t.test("fails and keeps the old one if the new one is removed", async () => {
      await p.docker("rm", "-f", (await p.containers()).find((c) => versionOf(c) === "slow").Id);
      assert.match((await first.done).stdout, /web: failed.*(was removed|exited)/s);
      await assertClean(p, 1, "v1");
    });

    await t.test("finishes if the old one is removed", async () => {
      p.write("compose.yaml", {
        services: {
          web: idle({
            restart: "always",
            healthcheck: { test: ["CMD", "test", "-e", "/tmp/ok"] },
            update: { monitor: "1h" },
          }),
        },
      });
      const [old] = await p.ids();
      const second = p.start("deploy", V3);
      await until(async () => (await p.versions()).includes("v3"));
      await p.docker("rm", "-f", old);
      await p.sh("web", "touch /tmp/ok");
      assert.equal((await second.done).status, 0);
      await assertClean(p, 1, "v3");
    });
  });
});
