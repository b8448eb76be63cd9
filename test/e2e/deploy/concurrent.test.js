import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertClean, HANGING, idle, project, V2, V3, versionOf } from "../../support/project.js";
import { until } from "../../support/run.js";

const hanging = async (t, options) => {
  const p = project(t, { services: { web: idle({ restart: "always", ...options }) } });
  await p.ok("deploy");
  const first = p.start("deploy", HANGING);
  await until(async () => (await p.versions()).includes("slow"));
  return [p, first];
};

describe("a second deploy", { concurrency: 3 }, () => {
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
});

describe("a running deploy", { concurrency: 3 }, () => {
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
