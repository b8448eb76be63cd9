import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { describe, it } from "node:test";
import { answered, assertNoneFailed, edit, load, moreRequests } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { V2, V3 } from "../../support/project.js";
import { until } from "../../support/run.js";
import { ALL_500, fullLoad, SHARED, site, spread } from "../../support/site.js";

const COUNTS = /the new version failed (\d+) of (\d+) requests, and the old one 0 of \d+ requests/;

describe("the trial", () => {
  for (const [title, options] of [
    ["one replica", {}],
    ["three replicas and no probe", { replicas: 3, settings: { probe: false } }],
  ]) {
    it(`stops a version that fails every request after at most 20, with ${title}`, async (t) => {
      const p = await site(t, options);
      const before = await p.ids("web");
      const running = await fullLoad(t, p.port);
      const { stdout } = await p.exits(1, "deploy", ALL_500);
      await moreRequests(running, 500);
      const { failed } = await running.stop();
      t.diagnostic(`${failed} failed`);
      assert.ok(failed >= 3 && failed <= 20, `${failed} failed`);
      assert.deepEqual(
        (await p.running("web")).map(({ Id }) => Id),
        before,
      );
      const history = await p.ok("rollout history web --revision 2");
      for (const text of [stdout, history.stdout]) {
        assert.match(text, COUNTS);
        assert.match(text, /bad cannot answer/);
      }
      assert.match((await p.ok("rollout history web")).stdout, COUNTS);
      const { revisions } = await p.json("rollout history web --format json");
      assert.equal(revisions[1].failure.responses.old.errors, 0);
      assert.doesNotMatch(JSON.stringify([stdout, revisions]), /hunter2/);
    });
  }

  it("stops one that fails or drops one request in five, and passes a good one", async (t) => {
    const p = await site(t, { replicas: 2 });
    for (const variables of [{ FAILS: "5" }, { DROPS: "5" }]) {
      const running = await fullLoad(t, p.port);
      assert.match((await p.exits(1, "deploy", { VERSION: "bad", ...variables })).stdout, COUNTS);
      t.diagnostic(`${(await running.stop()).failed} failed`);
      assert.deepEqual(await p.versions("web"), ["v1", "v1"]);
    }
    const running = await fullLoad(t, p.port);
    assert.equal((await p.ok("deploy", V2)).stdout.match(/failed 0 of \d+ requests: no worse/g).length, 2);
    await assertNoneFailed(running);
  });

  it("has the old version answer each GET that the new one fails, if asked", async (t) => {
    const p = await site(t, { replicas: 2, update: { "x-retry-on-old": true } });
    for (const variables of [ALL_500, { VERSION: "bad", DROPS: "1" }]) {
      const running = await fullLoad(t, p.port);
      assert.match((await p.exits(1, "deploy", variables)).stdout, COUNTS);
      const { failed, failedGets, errors } = await running.stop();
      assert.ok(failed <= 20, `${failed} failed`);
      assert.equal(failedGets, 0, JSON.stringify({ variables, errors, failedGets }));
    }
  });

  it("stops a version that answers nothing, as does a canary's limit", async (t) => {
    const steps = [{ share: 50, pause: "1s", max_latency: "200ms" }];
    const p = await site(t, { update: { monitor: "4s" }, settings: { drain_timeout: "1s" } });
    await load(t, p.port, { timeoutMs: 500 });
    assert.match(
      (await p.exits(1, "deploy", { VERSION: "hangs" })).stdout,
      /the new version answered none of \d+ requests/,
    );
    edit(p, ["services", "web", "deploy", "update_config", "x-canary"], steps);
    assert.match(
      (await p.exits(1, "deploy --no-trial", { VERSION: "hangs" })).stdout,
      /the canary left \d+ of \d+ requests unanswered/,
    );
    assert.deepEqual(await spread(p.port, 20), { v1: 20 });
  });

  it("judges by sticky sessions while their old replica can still come back", async (t) => {
    const p = await site(t, { settings: { sticky: true } });
    let cookie;
    const onResponse = ({ headers }) => {
      cookie = headers["set-cookie"]?.[0].split(";")[0] ?? cookie;
    };
    await send(p.port, { onResponse });
    const run = p.start("deploy", ALL_500);
    let ended;
    run.done.then((result) => {
      ended = result;
    });
    await until(async () => (await send(p.port, { headers: { cookie }, onResponse })) && ended, "the deploy's end");
    assert.match(ended.stdout, COUNTS);
    assert.deepEqual(await p.versions("web"), ["v1"]);
  });

  it("is turned off by a flag or a key, and waits for nothing without traffic", async (t) => {
    const p = await site(t, { update: { monitor: "1h", "x-trial": "${TRIAL:-true}" } });
    assert.doesNotMatch((await p.ok("deploy", V2)).stdout, /failed \d+ of/);
    await fullLoad(t, p.port);
    await p.ok("deploy --no-trial", { VERSION: "bad", FAILS: "2" });
    await p.ok("deploy", { ...ALL_500, TRIAL: "false" });
    assert.deepEqual(await p.versions("web"), ["bad"]);
  });

  for (const order of ["start-first", "stop-first"]) {
    it(`${order}, blames no version for an outage, lets a hotfix through, and brings the old one back`, async (t) => {
      const p = await site(t, { web: SHARED, update: { order } });
      const running = await fullLoad(t, p.port);
      p.write("shared/outage", "");
      await until(() => running.tally.failed > 0, "the outage");
      await p.ok("deploy", V2);
      rmSync(`${p.dir}/shared/outage`);
      p.write("shared/v2", "");
      await p.ok("deploy", V3);
      await answered(running, "v3");
      assert.match((await p.exits(1, "deploy", ALL_500)).stdout, COUNTS);
      assert.deepEqual(await spread(p.port, 50), { v3: 50 });
    });
  }

  for (const [failure_action, left] of [
    ["pause", ["v1", "v1"]],
    ["rollback", ["v1", "v1", "v1"]],
  ]) {
    it(`goes on judging through the delay, and then follows failure_action: ${failure_action}`, async (t) => {
      const p = await site(t, { replicas: 3, web: SHARED, update: { failure_action, delay: "1h" } });
      await fullLoad(t, p.port);
      const run = p.start("deploy", V2);
      await run.printed(/before the next batch/);
      p.write("shared/v2", "");
      const { status, stdout } = await run.done;
      assert.equal(status, 1);
      assert.match(stdout, COUNTS);
      assert.deepEqual(await p.versions("web"), left);
      assert.deepEqual(await spread(p.port, 50), { v1: 50 });
    });
  }
});
