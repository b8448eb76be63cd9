// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { it } from "node:test";
import { app, HAPROXY, job, V2, V3 } from "../../support/project.js";
import { until } from "../../support/run.js";
import { FIRST, onSwarm, shell } from "../../support/swarm.js";

export function rolloutTests(lab) {
  it("runs a service behind a gateway on every node", async (t) => {
    const environment = { ON_TERM: "drain", WORK_MS: "30" };
    const healthcheck = { ...app().healthcheck, start_period: "1m", start_interval: "1s", interval: "10s" };
    const ports = [{ target: 8080, published: "8001", mode: "host" }];
    const namesake = onSwarm(
      app({ environment: { VERSION: "namesake" }, healthcheck, networks: { default: { aliases: ["web"] } } }),
    );
    const p = lab.project(t, { services: { web: onSwarm(app({ environment, healthcheck, ports })), namesake } });
    await p.ok(FIRST);
    await p.ok(`expose web --http --image ${HAPROXY}`);

    await t.test("hands the port over, and answers on every node", async () => {
      const handover = await p.ok("deploy");
      assert.match(handover.stdout, /Port 8001 passes from web/);
      await p.ok("scale web=3");
      assert.match((await p.exits(2, "scale web-gateway=1")).stderr, /deploy.mode is global/);
      for (const n of [1, 2, 3]) assert.equal(await lab.get(n, 8001), "v1");
    });

    await t.test("loses no request in an update and an undo, and sends none to a neighbour of that name", async () => {
      const loads = [1, 2, 3].map((n) => lab.load(t, n, 8001));
      const answered = (version) => Promise.all(loads.map((load) => load.answered(version)));
      await answered("v1");
      await p.ok("deploy", V2);
      await answered("v2");
      assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2"]);
      await p.ok("rollout undo web");
      assert.deepEqual(await p.versions("web"), ["v1", "v1", "v1"]);
      const tallies = await Promise.all(loads.map((load) => load.stop()));
      t.diagnostic(JSON.stringify(tallies));
      assert.deepEqual(
        tallies.map(({ errors, answers }) => [errors, Object.keys(answers).sort()]),
        Array(3).fill([{}, ["v1", "v2"]]),
      );
    });

    await t.test("shows the nodes in `get`, `describe` and `rollout status`", async () => {
      const pods = (await p.ok("get pods web-gateway -o wide")).stdout;
      for (const n of [1, 2, 3]) assert.match(pods, new RegExp(lab.node(n)));
      assert.match((await p.ok("describe pod web")).stdout, new RegExp(`Node:? +${lab.node("")}`));
      assert.match((await p.ok("rollout status")).stdout, /web-gateway.*3 of 3 updated/);
    });

    await t.test("has `status`, `ps` and the `logs` of every node, and names the alternative to `run`", async () => {
      assert.match((await p.ok("status")).stdout, /^web +3\/3 +healthy .*\*:8001$/m);
      assert.match((await p.ok("status --all")).stdout, new RegExp(`^${p.name} +7/7 +healthy `, "m"));
      assert.match((await p.ok("ps web-gateway")).stdout, new RegExp(lab.node(3)));
      const { stdout } = await p.ok("logs web-gateway");
      assert.equal(new Set(stdout.match(/^\S+(?= +\|)/gm)).size, 3);
      assert.match((await p.ok("logs web --previous")).stderr, /revision \d+ was undone/);
      assert.match((await p.exits(2, "run web -- true")).stderr, /orchestrate exec web -- COMMAND/);
    });
  });

  it("pauses and resumes a rollout", async (t) => {
    const web = shell({ replicas: 4, update: { delay: "${DELAY:-0s}", parallelism: "${BATCH:-0}" } });
    const p = lab.project(t, { services: { web } });
    await p.ok(FIRST);

    await t.test("holds a canary until it is resumed", async () => {
      await p.ok("deploy --pause-after 1", V2);
      assert.deepEqual(await p.versions("web"), ["v1", "v1", "v1", "v2"]);
      assert.match((await p.exits(2, "scale web=5")).stderr, /middle of an update/);
      await p.ok("rollout resume web");
      assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2", "v2"]);
    });

    await t.test("pauses a running rollout, which can then be undone", async () => {
      const rolling = p.start("deploy", { ...V3, DELAY: "1h", BATCH: "1" });
      await rolling.printed(/runs on/);
      await p.ok("rollout pause web");
      assert.match((await rolling.done).stdout, /web: paused/);
      assert.deepEqual(await p.versions("web"), ["v2", "v2", "v3", "v3"]);
      await p.ok("rollout undo web");
    });

    await t.test("replaces every task with `rollout restart`", async () => {
      const ids = await p.ids("web");
      await p.ok("rollout restart web");
      assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2", "v2"]);
      assert.ok((await p.ids("web")).every((id) => !ids.includes(id)));
    });
  });

  it("deploys a project with dependencies, a job and a hook", async (t) => {
    const after = (service, condition) => ({ depends_on: { [service]: { condition } } });
    const hook = { "x-post-deploy-host-command": "echo hook of {{.ServiceName}}" };
    const services = {
      db: shell({ environment: { VERSION: "db" }, labels: {} }),
      migrate: onSwarm(job("echo migrating; exit ${STATUS:-0}", after("db", "service_healthy")), {
        restart_policy: { condition: "on-failure", max_attempts: 1, delay: "0s" },
      }),
      web: shell(after("migrate", "service_completed_successfully"), hook),
      debug: shell({ profiles: ["debug"] }),
    };
    const p = lab.project(t, { services: { ...services, extra: shell() } });
    const { stdout } = await p.ok(FIRST);

    await t.test("runs them in dependency order", async () => {
      assert.match(stdout, /db: .* runs on.*migrate \| migrating.*web: .* runs on.*hook of web/s);
    });

    const old = await p.ids("web");

    await t.test("stops at a failed job", async () => {
      const failed = await p.exits(1, "deploy", { ...V2, STATUS: "3" });
      assert.equal(failed.stdout.match(/migrating/g).length, 2);
      assert.match(failed.stdout, /migrate: failed.*non-zero exit \(3\).*web: not started/s);
      assert.deepEqual(await p.ids("web"), old);
    });

    await t.test("removes a service that is gone from the file", async () => {
      p.write("compose.yaml", { services });
      await p.ok("deploy");
      assert.deepEqual(await p.ids("web"), old);
      const names = ["db", "migrate", "web"].map((service) => `${p.name}_${service}`);
      assert.deepEqual((await p.objects(["service"])).sort(), names);
    });
  });

  it("runs a failed post-deploy command again at the next deploy", async (t) => {
    const p = lab.project(t, { services: { web: shell({}, { "x-post-deploy-host-command": "cat note" }) } });
    await p.exits(1, FIRST);
    p.write("note", "it ran");
    assert.match((await p.ok("deploy")).stdout, /it ran/);
    assert.match((await p.ok("deploy")).stdout, /web: skip/);
  });

  it("is carried on by Swarm after kill -9, and the next deploy keeps what it made", async (t) => {
    const p = lab.project(t, { services: { web: shell({ replicas: 3, update: { delay: "2s" } }) } });
    await p.ok(FIRST);
    const killed = p.start("deploy", V2);
    await killed.printed(/runs on/);
    killed.signal("SIGKILL");
    assert.equal((await killed.done).status, "SIGKILL");
    assert.match((await p.exits(1, "rollout status web")).stdout, /interrupted/);
    const early = await until(async () => {
      const fresh = (await p.tasks("web")).filter(({ Spec }) => Spec.ContainerSpec.Labels.version === "v2");
      return fresh.length > 1 && fresh;
    }, "Swarm to carry on");
    await p.ok("deploy", V2);
    assert.deepEqual(await p.versions("web"), ["v2", "v2", "v2"]);
    const ids = await p.ids("web");
    assert.ok(early.every(({ ID }) => ids.includes(ID)));
    assert.match((await p.ok("rollout status web")).stdout, /revision 2 is rolled out/);
  });
}
