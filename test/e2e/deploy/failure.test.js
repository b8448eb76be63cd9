import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { faultProxy } from "../../support/fault-proxy.js";
import { send } from "../../support/load.js";
import { app, BROKEN, freePort, HANGING, idle, partlyBroken, project, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

describe("a deploy that fails", { concurrency: 3 }, () => {
  it("shows the probe's output when a first deploy never turns healthy, and fails again unchanged", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle() } });
    const { stdout } = await p.exits(1, "deploy", BROKEN);
    assert.match(stdout, /was not healthy after.*Its health check:\s+exit 1: probe says bad.*worker: not started/s);
    assert.equal((await p.running("web")).length, 1);
    await p.exits(1, "deploy", BROKEN);
    await p.ok("deploy");
    assert.deepEqual(await p.names(), ["web-1", "worker-1"]);
  });

  it("notices an exit when there is no health check, and keeps the old container", async (t) => {
    const command = [
      "sh",
      "-c",
      'trap "exit 0" TERM; test -z "$$BROKEN" || { echo last words; sleep 1; exit 0; }; sleep 100000 & wait',
    ];
    const p = project(t, { services: { web: idle({ healthcheck: undefined, command, restart: "always" }) } });
    await p.ok("deploy", { MONITOR: "200ms" });
    const [old] = await p.ids();
    const { stdout } = await p.exits(1, "deploy", { BROKEN: "1", MONITOR: "1m" });
    assert.match(stdout, /Its last output:\s+last words.*Running now: \S+-web-1 \(revision 1\).*logs web --previous/s);
    const [serving, ...failed] = await p.containers();
    assert.deepEqual([serving.Id, serving.State.Running, failed], [old, true, []]);
    await p.ok("deploy", { MONITOR: "200ms" });
    assert.deepEqual(await p.ids(), [old]);
  });

  it("stops the old container again if it was restarted before it lost its restart policy", async (t) => {
    // The hook does, once for each container, what an engine that restarts at that moment would.
    const revive = "! mkdir {{.ContainerID}} || docker start {{.ContainerID}}";
    const update = { order: "stop-first", "x-post-stop-host-command": revive };
    const p = project(t, { services: { web: idle({ restart: "always", update }) } });
    await p.ok("deploy");
    const run = p.start("deploy", HANGING);
    await until(async () => (await p.versions()).includes("slow"));
    assert.deepEqual(await p.versions(), ["slow"]);
    run.signal("SIGINT");
    await run.done;
    await p.exits(1, "deploy", BROKEN);
    assert.deepEqual(await p.versions(), ["v1"]);
  });

  it("pauses at the failed batch, and the next deploy goes ahead", async (t) => {
    const p = project(t, { services: { web: partlyBroken({ replicas: 3 }) } });
    await p.ok("deploy");
    assert.match((await p.exits(1, "deploy", { ...V2, GOOD: "1" })).stdout, /exited with status 7.*rollout undo web/s);
    assert.deepEqual(await p.versions(), ["v2", "v1", "v1"]);
    await p.ok("deploy", V2);
    assert.deepEqual(await p.names(), ["web-1", "web-2", "web-3"]);
    assert.deepEqual(await p.versions(), ["v2", "v2", "v2"]);
  });

  for (const order of ["start-first", "stop-first"]) {
    it(`rolls back to the very same containers, ${order}`, async (t) => {
      const update = { order, failure_action: "rollback" };
      const p = project(t, {
        services: { web: partlyBroken({ replicas: 3, update, rollback: { delay: "100ms" }, restart: "on-failure:1" }) },
      });
      await p.ok("deploy");
      const before = await p.running();
      const { stdout } = await p.exits(1, "deploy", { ...V2, GOOD: "2" });
      assert.equal(stdout.match(/: rolling back /g).length, 2);
      assert.match(stdout, /failed and rolled back/);
      const after = await p.running();
      const facts = ({ Id, Name, HostConfig }) => [Id, Name, HostConfig.RestartPolicy];
      assert.deepEqual(after.map(facts), before.map(facts));
      assert.equal(after[0].State.StartedAt === before[0].State.StartedAt, order === "start-first");
      await p.ok("deploy", { VERSION: "v3" });
      assert.deepEqual(await p.names(), ["web-1", "web-2", "web-3"]);
    });
  }

  for (const [update, good, versions] of [
    [{ max_failure_ratio: 0.34 }, "2", ["v2", "v2", "v1"]],
    [{ max_failure_ratio: 0.34, order: "stop-first", parallelism: 0 }, "2", ["v1", "v2", "v2"]],
    [{ failure_action: "continue" }, "1", ["v2", "v1", "v1"]],
  ]) {
    it(`keeps the old container of a replica that fails under ${JSON.stringify(update)}`, async (t) => {
      const p = project(t, { services: { web: partlyBroken({ replicas: 3, update }) } });
      await p.ok("deploy");
      const { services } = JSON.parse((await p.exits(1, "deploy --format json", { ...V2, GOOD: good })).stdout);
      assert.equal(services[0].failures.length, 3 - good);
      assert.equal(services[0].serving.length, 3);
      assert.deepEqual((await p.versions()).sort(), versions.sort());
    });
  }

  it("fails a replica that was ready and dies before the rollout ends", async (t) => {
    const p = project(t, {
      services: { web: idle({ replicas: 2, update: { delay: "1h", failure_action: "rollback" } }) },
    });
    await p.ok("deploy");
    const before = await p.ids();
    const run = p.start("deploy", V2);
    await run.printed(/before the next batch/);
    await p.docker(
      "kill",
      (await p.ids()).find((id) => !before.includes(id)),
    );
    assert.match((await run.done).stdout, /rolled back.*exited with status 137 after it was ready/s);
    assert.deepEqual(
      (await p.running()).map(({ Id }) => Id),
      before,
    );
  });

  it("notices the crash of a replica that had passed, with no events to tell of it", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 3 }) } });
    await p.ok("deploy");
    const started = [];
    let crash;
    const result = await (await faultProxy(t, p)).cutEvents(1, "deploy --force", (call, command) => {
      const [, id] = /^POST \S*\/containers\/([^/]+)\/start/.exec(call) ?? [];
      if (!id || started.push(id) !== 2) return;
      command.signal("SIGSTOP");
      crash = p.docker("kill", started[0]).finally(() => command.signal("SIGCONT"));
    });
    await crash;
    assert.equal(result.status, 1, result.output);
    assert.match(result.output, /exited with status 137 after it was ready/);
    assert.equal((await p.running()).filter(({ Id }) => !started.includes(Id)).length, 2);
  });

  it("starts the old container again on its fixed port, with no deploy settings in the file", async (t) => {
    const port = await freePort();
    const web = { ...app(), ports: [`127.0.0.1:${port}:8080`], deploy: undefined, restart: "always" };
    web.command = ["sh", "-c", 'test -z "$$BROKEN" && exec node /app.js'];
    const p = project(t, { services: { web } });
    await p.compose("up -d");
    const [old] = await p.ids();
    const { stdout } = await p.exits(1, "deploy", BROKEN);
    assert.match(stdout, /stop-first, because port \d+ can have one holder.*expose web/);
    await until(async () => (await send(port)).body === "v1");
    const [serving] = await p.running();
    assert.deepEqual([serving.Id, serving.HostConfig.RestartPolicy.Name], [old, "always"]);
  });

  for (const order of ["start-first", "stop-first"]) {
    it(`leaves the old container serving on Ctrl-C, ${order}`, async (t) => {
      const p = project(t, { services: { web: idle({ update: { order } }) } });
      await p.ok("deploy");
      const before = await p.ids();
      const run = p.start("deploy", HANGING);
      await until(async () => (await p.versions()).includes("slow"));
      run.signal("SIGINT");
      assert.equal((await run.done).status, 130);
      assert.deepEqual([await p.ids(), await p.versions()], [before, ["v1"]]);
    });
  }

  it("is not hidden by the old container answering a health check that names the service", async (t) => {
    const healthcheck = { test: ["CMD-SHELL", "wget -qO- http://web:8080/health"], interval: "1s", retries: 60 };
    const p = project(t, { services: { web: app({ healthcheck }) } });
    await p.ok("deploy");
    await p.exits(1, "deploy", { ...BROKEN, MONITOR: "1500ms" });
    await p.ok("deploy", V2);
    assert.deepEqual(await p.versions(), ["v2"]);
  });

  it("refuses a port that another project holds, before anything stops", async (t) => {
    const port = await freePort();
    const other = project(t, { services: { web: idle({ ports: [`127.0.0.1:${port}:80`] }) } });
    const p = project(t, { services: { web: idle({ ports: ["${PORT:-}:80"] }) } });
    await Promise.all([other.compose("up -d"), p.ok("deploy")]);
    const events = p.watch();
    assert.match(
      (await p.exits(2, "deploy", { PORT: String(port) })).stderr,
      new RegExp(`${other.name}-web-1 of project ${other.name} holds`),
    );
    assert.deepEqual(await events(), []);
  });

  it("gives a port back to its old service if the deploy fails before that service is updated", async (t) => {
    const port = await freePort();
    const ports = [`127.0.0.1:${port}:8080`];
    const update = { order: "stop-first" };
    const p = project(t, { services: { giver: app({ ports, update }) } });
    await p.ok("deploy");
    const taker = { ...app({ ports }), deploy: { "x-post-deploy-host-command": "false" } };
    p.write("compose.yaml", { services: { giver: app({ update }), taker } });
    assert.match((await p.exits(1, "deploy", V2)).output, /stopping \S+giver-1.*giver-1 its port back/s);
    await until(async () => (await send(port)).body === "v1");
  });

  it("touches nothing when an image cannot be pulled", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle({ image: "${IMAGE:-orchestrate-lab/app:1}" }) } });
    await p.ok("deploy");
    const events = p.watch();
    const IMAGE = `127.0.0.1:${await freePort()}/absent:1`;
    assert.match(
      (await p.exits(2, "deploy", { ...V2, IMAGE })).stderr,
      /Service worker: image \S+ could not be pulled/,
    );
    assert.match((await p.exits(2, "deploy --pull never", { ...V2, IMAGE })).stderr, /pull policy is never/);
    assert.deepEqual(await events(), []);
  });

  it("keeps the old container when the new one does not start", async (t) => {
    const p = project(t, {
      services: { web: idle({ post_start: [{ command: ["sh", "-c", "exit ${HOOK:-0}"] }], user: "${WHO:-root}" }) },
    });
    await p.ok("deploy");

    await t.test("reports a failed post_start", async () => {
      assert.match((await p.exits(1, "deploy", { HOOK: "4" })).stdout, /post_start exited with status 4/);
    });

    await t.test("reports the engine's reason", async () => {
      assert.match((await p.exits(1, "deploy", { WHO: "nosuchuser" })).stdout, /nosuchuser/);
    });

    assert.equal((await p.running()).length, 1);
    assert.equal((await p.containers()).length, 1);
  });
});
