import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  answers,
  assertNoneFailed,
  behindGateway,
  ECHO,
  edit,
  GATEWAY_IMAGE,
  gatewayLog,
  load,
  moreRequests,
  OPAQUE_CHECK,
  withGateway,
} from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

const NAMES = { path: "/name" };
const sicken = (p, { Id }) => p.docker("exec", Id, "touch", "/tmp/sick");
const cure = (p, { Id }) => p.docker("exec", Id, "rm", "/tmp/sick");
const answeredBy = (p, ...containers) =>
  until(
    async () => String(await answers(p.port, NAMES)) === String(containers.map(({ Config }) => Config.Hostname).sort()),
  );

describe("between rollouts", { concurrency: 3 }, () => {
  for (const [source, web, flags] of [
    ["the health check", {}, "--http"],
    ["a setting", OPAQUE_CHECK, "--http --probe /health"],
  ]) {
    it(`a probe from ${source} keeps requests from a sick replica, also under plain Compose`, async (t) => {
      const p = await withGateway(t, { web: { replicas: 2, ...web }, flags });
      await p.compose("up -d");
      const [first, second] = await p.running("web");
      await answeredBy(p, first, second);

      await t.test("before any request has failed", async () => {
        await sicken(p, first);
        await until(async () => /ready\d+ is DOWN, reason: Layer7 wrong status, code: 503/.test(await gatewayLog(p)));
        assert.deepEqual(await answers(p.port, NAMES), [second.Config.Hostname]);
      });

      await t.test(
        "while it boots after a restart",
        { skip: /oldest/.test(GATEWAY_IMAGE) && "needs HAProxy 3.1" },
        async () => {
          const traffic = await load(t, p.port);
          await p.docker("restart", first.Id);
          await until(() => p.docker("exec", first.Id, "sh", "-c", "nc 127.0.0.1 8080 -e true && echo listens"));
          await moreRequests(traffic, 400);
          await assertNoneFailed(traffic);
        },
      );

      await t.test("and gives it requests again once it is well", async () => {
        await cure(p, first);
        await answeredBy(p, first, second);
      });
    });
  }

  it("with no probe, failed responses keep requests from a sick replica for a while", async (t) => {
    const p = await behindGateway(t, { web: { replicas: 2, ...OPAQUE_CHECK } });
    const [first, second] = await p.running("web");
    await sicken(p, first);
    await answeredBy(p, second);
    await cure(p, first);
    await answeredBy(p, first, second);
  });

  it("with every replica sick, all of them are still tried", async (t) => {
    const p = await behindGateway(t, {
      web: { replicas: 2, command: ["node", "-e", SICK_PROBE] },
      flags: "--http --probe /ready",
    });
    const replicas = await p.running("web");
    for (const replica of replicas) await sicken(p, replica);
    await until(async () => /is DOWN.* 0 active/.test(await gatewayLog(p)));
    await answeredBy(p, ...replicas);
  });

  it("a deploy replaces a replica that stays unhealthy, and only that one", async (t) => {
    const healthcheck = { test: "wget -qO- localhost:8080/health", interval: "500ms", retries: 1, start_period: "60s" };
    const p = await behindGateway(t, { web: { replicas: 2, healthcheck } });
    const [first, second] = await p.running("web");
    await sicken(p, first);
    await until(async () => (await p.running("web"))[0].State.Health.Status === "unhealthy");
    assert.match((await p.ok("deploy")).stdout, /it is unhealthy/);
    const ids = await p.ids("web");
    assert.deepEqual([ids.length, ids.includes(first.Id), ids.includes(second.Id)], [2, false, true]);
  });
});

/** Only its /ready minds /tmp/sick, and so does a version with BROKEN. */
const SICK_PROBE = `http.createServer(({ url }, response) => {
  response.statusCode = url === "/ready" && (process.env.BROKEN || fs.existsSync("/tmp/sick")) ? 503 : 200;
  response.end(url === "/name" ? os.hostname() : process.env.VERSION);
}).listen(8080); process.on("SIGTERM", () => process.exit())`;

describe("in a rollout", { concurrency: 2 }, () => {
  it("a stated probe fails a version that the health check lets through", async (t) => {
    const p = await behindGateway(
      t,
      { web: { command: ["node", "-e", SICK_PROBE] }, flags: "--http --probe /ready" },
      { MONITOR: "5s" },
    );
    const traffic = await load(t, p.port);
    assert.match(
      (await p.exits(1, "deploy", { ...V2, BROKEN: "1", MONITOR: "5s" })).output,
      /did not pass the gateway's probe/,
    );
    await assertNoneFailed(traffic);
    assert.deepEqual(await send(p.port), { body: "v1" });
  });

  it("a probe that no replica passes is warned of, and a deploy that fails on it takes no replica out", async (t) => {
    const p = await behindGateway(t, { web: { update: { order: "${ORDER:-start-first}" } } }, { MONITOR: "5s" });
    await p.ok("expose web --probe :9999/typo");
    assert.match((await p.ok("deploy", { MONITOR: "5s" })).output, /No replica passes the gateway's probe/);
    const traffic = await load(t, p.port);
    for (const ORDER of ["start-first", "stop-first"])
      assert.doesNotMatch((await p.exits(1, "deploy", { ...V2, MONITOR: "5s", ORDER })).output, /did not come back/);
    await moreRequests(traffic, 20);
    await assertNoneFailed(traffic);
  });

  it("requests that wait for the only replica do not wait out Docker's own deadline", async (t) => {
    const healthcheck = { test: OPAQUE_CHECK.healthcheck.test };
    const web = { ...ECHO, healthcheck, volumes: ["data:/data"], deploy: undefined };
    const p = await withGateway(t, {
      web: { ...web, healthcheck: { ...healthcheck, interval: "500ms", retries: 600 } },
      volumes: { data: null },
    });
    await p.ok("deploy");
    edit(p, ["services", "web", "healthcheck"], healthcheck);
    const traffic = await load(t, p.port, { timeoutMs: 90_000 });
    assert.match(
      (await p.exits(1, "deploy", { ...V2, BROKEN: "1" })).output,
      /stop-first.*was not healthy after 1\ds/s,
    );
    await moreRequests(traffic, 10);
    await assertNoneFailed(traffic);
    assert.deepEqual(Object.keys(traffic.tally.answers), ["v1"]);
  });
});
