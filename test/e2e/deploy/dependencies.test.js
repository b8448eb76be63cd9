import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { BROKEN, idle, job, project, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

const starts = (events) => events.filter((event) => event.startsWith("start")).map((event) => event.split(" ")[1]);
const healthy = { condition: "service_healthy" };
const completed = { condition: "service_completed_successfully" };

const steady = (rest) =>
  idle({ environment: { VERSION: "steady", BROKEN: "" }, labels: {}, update: { monitor: "30s" }, ...rest });

describe("a deploy of several services", { concurrency: 3 }, () => {
  it("runs one-shots with no dependencies first, then web, then the rest in dependency order", async (t) => {
    const services = {
      api: idle({ depends_on: { db: healthy } }),
      db: idle(),
      seed: job("echo seeded", { restart: "no" }),
      warm: job("true", { restart: "no", depends_on: { api: healthy } }),
      web: idle(),
    };
    const p = project(t, { services });
    let events = p.watch();
    assert.match((await p.ok("deploy --parallel 1")).stdout, /seed \| seeded/);
    assert.deepEqual(starts(await events()), ["seed", "web", "db", "api", "warm"]);
    events = p.watch();
    await p.ok("deploy");
    assert.deepEqual(starts(await events()), ["seed", "warm"]);
  });

  it("deploys independent services side by side, four at a time", async (t) => {
    // Each becomes healthy only once four have started.
    const waiting = {
      test: ["CMD-SHELL", "touch /meet/$$(hostname); test $$(ls /meet | wc -l) -ge 4"],
      interval: "200ms",
      retries: 200,
    };
    const service = idle({ healthcheck: waiting, volumes: ["meet:/meet"], update: { monitor: undefined } });
    const p = project(t, {
      services: Object.fromEntries([..."abcde"].map((name) => [name, service])),
      volumes: { meet: null },
    });
    const { stdout } = await p.ok("deploy");
    assert.equal(stdout.slice(0, stdout.indexOf("is ready")).match(/: starting/g).length, 4);
  });

  it("deploys the dependencies of a named service first", async (t) => {
    const services = {
      db: idle(),
      migrate: job("echo migrating; exit ${STATUS:-0}"),
      web: idle({ depends_on: { migrate: completed, db: healthy } }),
    };
    const p = project(t, { services });
    await p.ok("deploy");

    await t.test("stops when a one-shot that the service waits for fails", async () => {
      const before = await p.ids("web");
      const failed = await p.exits(1, "deploy web", { ...V2, STATUS: "3" });
      assert.match(failed.stdout, /migrate \| migrating.*exited with status 3.*web: not started/s);
      assert.deepEqual(await p.ids("web"), before);
    });

    await t.test("leaves them alone with --no-deps, and warns of one that is out of date", async () => {
      const alone = await p.ok("deploy web --no-deps", { ...V2, STATUS: "3" });
      assert.doesNotMatch(alone.stdout, /migrating/);
      assert.match(alone.stdout, /dependency db is out of date/);
      assert.deepEqual([await p.versions("web"), await p.versions("db")], [["v2"], ["v1"]]);
    });

    await t.test("says that a dependency is not running, and goes on", async () => {
      await p.compose("stop db");
      assert.match((await p.ok("deploy web", V2)).stdout, /dependency db is not running.*migrating/s);
    });
  });

  it("does not let a service with no health check hold up a first deploy", async (t) => {
    const p = project(t, {
      services: { db: idle({ healthcheck: undefined, update: { monitor: "1h" } }), api: idle({ depends_on: ["db"] }) },
    });
    const run = p.start("deploy");
    await run.printed(/api-1 is ready/);
    await p.compose("kill db");
    assert.match((await run.done).stdout, /db: failed.*exited with status 137/s);
  });

  it("waits for an unchanged dependency to be healthy", async (t) => {
    const check = { test: ["CMD", "test", "-e", "/tmp/ok"], interval: "200ms", retries: 1000 };
    const p = project(t, {
      services: { db: idle({ healthcheck: check }), web: idle({ depends_on: { db: healthy } }) },
    });
    await p.compose("up -d db");
    const run = p.start("deploy");
    await run.printed(/waiting for .*db-1 to be healthy/);
    assert.deepEqual(await p.ids("web"), []);
    await p.sh("db", "touch /tmp/ok");
    assert.equal((await run.done).status, 0);
    await until(async () => (await p.running("web")).length === 1);
  });

  it("treats a dependency with no health check as healthy once it has stayed up", async (t) => {
    const db = idle({ healthcheck: undefined, update: { monitor: "500ms" } });
    const p = project(t, { services: { db, web: idle({ depends_on: { db: { condition: "service_healthy" } } }) } });
    assert.match((await p.ok("deploy")).stdout, /db-1 is ready.*starting \S+web-1/s);
  });

  it("fails when a dependency that must be healthy has exited", async (t) => {
    const web = idle({ depends_on: { db: { condition: "service_healthy" } } });
    const p = project(t, { services: { db: job("true", { healthcheck: { test: "false" } }), web } });
    assert.match((await p.exits(1, "deploy")).stdout, /depends on db, which is not running/);
  });

  it("replaces services that share a replaced container or ask for a restart", async (t) => {
    const fixed = (rest) => idle({ environment: { VERSION: "fixed" }, labels: {}, ...rest });
    const services = {
      db: idle(),
      api: fixed({ depends_on: { db: { ...healthy, restart: true } } }),
      side: fixed({ network_mode: "service:db" }),
      calm: fixed({ depends_on: ["db"] }),
    };
    const p = project(t, { services });
    await p.compose("up -d");
    const before = await p.ids();
    await p.ok("deploy db", V2);
    const after = await p.containers();
    assert.deepEqual(
      after.map(({ Id }, index) => Id === before[index]),
      [false, true, false, false],
    );
    assert.equal(after[3].HostConfig.NetworkMode, `container:${after[2].Id}`);
    assert.match((await p.ok("deploy", V2)).stdout, /Nothing to do/);
  });
});

describe("services that share a container", { concurrency: 3 }, () => {
  it("follow the container that they share when it is replaced", async (t) => {
    const p = project(t, {
      services: {
        vpn: steady({ environment: { VERSION: "${VERSION:-v1}", BROKEN: "" } }),
        app: idle({ network_mode: "service:vpn", configs: ["site"] }),
      },
      configs: { site: { content: "${VERSION:-v1}" } },
    });
    await p.ok("deploy");

    await t.test("a failed update puts the old version back on the new container", async () => {
      await p.exits(1, "deploy", BROKEN);
      const [[app], [vpn]] = [await p.running("app"), await p.running("vpn")];
      assert.deepEqual(
        [app.Name, app.HostConfig.NetworkMode, await p.sh("app", "echo $VERSION $(cat /site)")],
        [`/${p.name}-app-1`, `container:${vpn.Id}`, "v1 v1"],
      );
    });

    await t.test("the deploy is refused while one of them is paused", async () => {
      await p.ok("rollout pause app");
      assert.match((await p.exits(2, "deploy", V2)).stderr, /app shares the container of vpn/);
    });
  });

  for (const [kind, more] of [
    ["a one-shot", { restart: "no" }],
    ["one that just exits", {}],
  ]) {
    it(`are not restarted at each deploy when it is a data container, ${kind}`, async (t) => {
      const p = project(t, {
        services: { data: job("echo ran", { volumes: ["/data"], ...more }), db: idle({ volumes_from: ["data"] }) },
      });
      await p.ok("deploy");
      const ids = await p.ids();
      for (const _ of [1, 2]) assert.equal((await p.ok("deploy")).stdout.match(/\| ran/g)?.length, more.restart && 1);
      assert.deepEqual(await p.ids(), ids);
    });
  }
});
