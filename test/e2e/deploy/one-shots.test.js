import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { idle, job, project, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

describe("a deploy", { concurrency: 3 }, () => {
  it('tells servers from one-shots when restart is "no"', async (t) => {
    const plain = { healthcheck: undefined, restart: "no", update: { monitor: "200ms" } };
    const services = {
      server: idle({ ...plain, ports: ["8080"] }),
      checked: idle({ restart: "no" }),
      worker: idle({ ...plain, "x-one-shot": false }),
      task: job("echo task ran", { ports: ["8080"], "x-one-shot": true }),
      brief: job("true"),
    };
    const p = project(t, { services });
    const { stdout } = await p.ok("deploy");
    assert.match(stdout, /task \| task ran/);
    assert.match(stdout, /brief-1 exited with status 0, and is taken to be done/);
    assert.equal((await p.running()).length, 3);
    await p.ok("rollout status");
  });

  it("times out on a service that was only guessed to be a one-shot, and leaves it running", async (t) => {
    const p = project(t, { services: { worker: idle({ healthcheck: undefined, restart: "no" }) } });
    const { stdout } = await p.exits(1, "deploy", { ORCHESTRATE_ONE_SHOT_TIMEOUT: "3s" });
    assert.match(stdout, /waiting for .* x-one-shot: false.*did not finish in 3s/s);
    assert.equal((await p.running()).length, 1);
  });

  it("never runs a one-shot beside an earlier run of it", async (t) => {
    const script = "echo began; until test -e /gate/open; do sleep 0.1; done";
    const p = project(t, { services: { migrate: job(script, { "x-one-shot": true, volumes: ["./gate:/gate"] }) } });
    const events = p.watch();
    const first = p.start("deploy");
    await first.printed(/began/);
    first.signal("SIGINT");
    assert.equal((await first.done).status, 130);
    const second = p.start("deploy");
    await second.printed(/waiting for/);
    p.write("gate/open", "");
    assert.equal((await second.done).status, 0);
    assert.deepEqual(await events(), Array(2).fill(["start migrate -", "die migrate -"]).flat());
  });

  it("stops a server that has become a one-shot", async (t) => {
    const p = project(t, { services: { task: idle() } });
    await p.ok("deploy");
    p.write("compose.yaml", { services: { task: job("echo ran", { "x-one-shot": true }) } });
    assert.match((await p.ok("deploy")).stdout, /task \| ran/);
  });
});

describe("a service with no restart policy", { concurrency: 3 }, () => {
  it("is a server if it has been running as one", async (t) => {
    const cache = idle({ restart: "no", healthcheck: undefined, update: { monitor: "500ms" } });
    const p = project(t, { services: { cache, web: idle({ depends_on: ["cache"] }) } });
    await p.compose("up -d");
    const before = await p.ids();
    await p.ok("deploy");
    assert.deepEqual(await p.ids(), before);
    await p.ok("deploy", V2);
    assert.deepEqual(await p.versions(), ["v2", "v2"]);
  });

  for (const [when, script] of [
    ["at once", "true"],
    ["after it has been watched", "until test -e /flags/end; do sleep 0.1; done"],
  ]) {
    it(`that exits with 0 ${when} deploys again, and is no drift`, async (t) => {
      const setup = job(script, { volumes: ["./flags:/flags:ro"], deploy: { update_config: { monitor: "1s" } } });
      const p = project(t, { services: { setup } }, { files: { "flags/none": "" } });
      await p.ok("deploy");
      p.write("flags/end", "");
      await until(async () => (await p.running()).length === 0);
      for (const command of [
        "deploy --dry-run --exit-code",
        "deploy",
        "deploy --dry-run --exit-code",
        "rollout status",
      ])
        await p.ok(command);
    });
  }
});
