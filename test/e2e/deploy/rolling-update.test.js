import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { APP, app, extremes, idle, project, V2, V3 } from "../../support/project.js";

describe("a deploy", { concurrency: 3 }, () => {
  // These two mostly wait, so they start first.
  it("gives a slow starter as long as its health check retries allow", async (t) => {
    const healthcheck = { ...app().healthcheck, interval: "5s", retries: 10 };
    const p = project(t, {
      services: { web: app({ healthcheck, environment: { BOOT_MS: 25000 }, update: { monitor: undefined } }) },
    });
    await p.ok("deploy");
    assert.equal((await p.running())[0].State.Health.Status, "healthy");
  });

  it("waits for a slow first boot with no timing in the file, and allows twice that time at the next deploy", async (t) => {
    const healthcheck = { test: ["CMD", "wget", "-qO-", "http://127.0.0.1:8080/health"] };
    const p = project(t, {
      services: { web: { ...app({ environment: { BOOT_MS: 11_000 } }), healthcheck, deploy: {} } },
    });
    await p.ok("deploy");
    const { output } = await p.exits(1, "deploy", { BROKEN: "1" });
    // An engine before 25 first probes after 30 s, so there the limit is a minute.
    const [, minutes = 0, seconds = 0] = /was not healthy after (?:(\d+)m)?(?:([\d.]+)s)?/.exec(output) ?? [];
    assert.ok(60 * minutes + Number(seconds) >= 22, output);
    assert.match(output, /healthcheck\.start_period or deploy\.update_config\.monitor/);
  });

  it("chooses its action by what has changed", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: "${N:-2}" }) } });

    await t.test("creates the replicas on a first deploy", async () => {
      assert.match((await p.ok("deploy")).stdout, /web: create 2 replicas \(first deploy\)/);
    });

    const first = await p.ids();

    await t.test("skips an unchanged service", async () => {
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    });

    await t.test("adds a replica and keeps the others", async () => {
      assert.match((await p.ok("deploy", { N: "3" })).stdout, /scale from 2 to 3/);
      assert.deepEqual((await p.ids()).slice(0, 2), first);
    });

    await t.test("replaces one replica at a time for a new version", async () => {
      const events = p.watch();
      await p.ok("deploy", { N: "3", ...V2 });
      assert.deepEqual(await events(), Array(3).fill(["start web v2", "die web v1"]).flat());
      assert.deepEqual(await p.names(), ["web-1", "web-2", "web-3"]);
    });

    const second = await p.ids();

    await t.test("keeps the first replica with --replicas 1", async () => {
      await p.ok("deploy web --replicas 1", V2);
      assert.deepEqual(await p.ids(), second.slice(0, 1));
    });

    await t.test("replaces an unchanged replica with --force", async () => {
      await p.ok("deploy web --replicas 1 --force", V2);
      assert.notDeepEqual(await p.ids(), second.slice(0, 1));
    });

    await t.test(
      "removes all replicas with --replicas 0, until the next deploy restores the file's count",
      async () => {
        await p.ok("deploy web --replicas 0", V2);
        assert.deepEqual(await p.ids(), []);
        await p.ok("deploy", V2);
        assert.deepEqual(await p.versions(), ["v2", "v2"]);
      },
    );
  });

  for (const [order, parallelism, expected] of [
    ["start-first", 2, { most: 5, fewest: 3 }],
    ["start-first", 0, { most: 6, fewest: 3 }],
    ["stop-first", 1, { most: 3, fewest: 2 }],
    ["stop-first", 0, { most: 3, fewest: 0 }],
  ]) {
    it(`keeps to ${order} with parallelism ${parallelism}`, async (t) => {
      const p = project(t, { services: { web: idle({ replicas: 3, update: { order, parallelism } }) } });
      await p.ok("deploy");
      const events = p.watch();
      await p.ok("deploy", V2);
      assert.deepEqual(extremes(await events(), "web", 3), expected);
      assert.deepEqual(await p.versions(), ["v2", "v2", "v2"]);
    });
  }

  it("waits for the delay between batches only, and for 10 s by default", async (t) => {
    const web = (delay) => ({ services: { web: idle({ replicas: 2, update: { delay } }) } });
    const p = project(t, web("${DELAY}"), { files: { "default.yaml": web(undefined) } });
    assert.doesNotMatch((await p.ok("deploy", { DELAY: "1s" })).stdout, /waiting/);
    assert.equal(
      (await p.ok("deploy", { ...V2, DELAY: "300ms" })).stdout.match(/waiting 0.3s before the next batch/g).length,
      1,
    );
    assert.doesNotMatch((await p.ok("deploy", { ...V3, DELAY: "0s" })).stdout, /waiting|between batches/);
    assert.match((await p.ok("deploy -f default.yaml --dry-run")).stdout, /10s between batches/);
  });

  it("goes from 4 replicas to 2 while the image changes", async (t) => {
    const p = project(t, { services: { web: idle({ image: `\${IMAGE:-${APP}}`, replicas: "${N:-4}" }) } });
    await p.ok("deploy");
    const image = await p.image("2", "ENV A=b");
    await p.ok("deploy", { N: "2", IMAGE: `${p.name}:2` });
    assert.deepEqual(
      (await p.containers()).map((c) => [c.Image, c.State.Running]),
      [
        [image, true],
        [image, true],
      ],
    );
    assert.deepEqual(await p.names(), ["web-1", "web-2"]);
  });

  it("does not count an exited container as a replica, and removes it", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 2 }) } });
    await p.compose("up -d --scale web=3");
    const [first, second, third] = await p.ids();
    await p.docker("stop", first, third);
    await p.ok("deploy");
    const after = await p.containers();
    assert.deepEqual(
      after.map(({ Id, State }) => [Id === second, State.Running]),
      [
        [false, true],
        [true, true],
      ],
    );
    assert.deepEqual(await p.names(), ["web-1", "web-2"]);
  });

  it("sends stop_signal, and waits stop_grace_period, on an update and a scale-down", async (t) => {
    const script = "trap 'echo signalled >> /out/log' USR1; trap 'exit 1' TERM; while :; do sleep 0.1; done";
    const web = idle({
      replicas: 2,
      command: ["sh", "-c", script],
      stop_signal: "SIGUSR1",
      stop_grace_period: "2s",
      volumes: ["out:/out"],
      update: { parallelism: 0 },
    });
    const p = project(t, { services: { web }, volumes: { out: null } });
    await p.ok("deploy");
    const [old] = await p.ids();
    const status = p.docker("wait", old);
    await p.ok("deploy", V2);
    assert.equal(await status, "137");
    await p.ok("deploy web --replicas 1", V2);
    assert.equal(await p.sh("web", "wc -l < /out/log"), "3");
  });

  it("never runs two schedulers at once, and says why", async (t) => {
    const p = project(t, { services: { beat: idle() } });
    await p.ok("deploy");
    const events = p.watch();
    assert.match((await p.ok("deploy", V2)).stdout, /stop-first, because its name shows it to be a scheduler/);
    assert.deepEqual(await events(), ["die beat v1", "start beat v2"]);
  });
});
