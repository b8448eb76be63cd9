import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  answers,
  assertNoneFailed,
  behindGateway,
  gatewayLog,
  load,
  moreRequests,
  setting,
} from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { V2, V3 } from "../../support/project.js";
import { until } from "../../support/run.js";

/** A streamed response that has begun, and ends when its replica is told to finish. */
async function heldRequest(port) {
  const [response] = await once(http.get({ host: "127.0.0.1", port, path: "/hold", agent: false }), "response");
  return {
    body: response.toArray().then(
      (chunks) => chunks.join(""),
      ({ code }) => code,
    ),
  };
}

const finishHeld = (p, id) => p.docker("exec", id, "wget", "-qO-", "http://127.0.0.1:8080/finish");
const seenHeaders = async (port, headers) => JSON.parse((await send(port, { path: "/headers", headers })).body);
const RELAYED = { "x-forwarded-for": "203.0.113.9", "X-Forwarded-Proto": "https", "x-real-ip": "203.0.113.9" };
const forwarding = (seen) => [seen["x-forwarded-for"], seen["x-forwarded-proto"], seen["x-real-ip"]];

function keptAlive(t) {
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  return agent;
}

describe("the gateway", { concurrency: 3 }, () => {
  it("loses no request while its settings change", async (t) => {
    const p = await behindGateway(t);
    const [[gateway], [v1], traffic, agent] = [
      await p.ids("web-gateway"),
      await p.ids("web"),
      await load(t, p.port),
      keptAlive(t),
    ];
    const inOldWorker = await heldRequest(p.port);
    await send(p.port, { agent });
    const generated = readFileSync(`${p.dir}/compose.web-gateway.yaml`, "utf8");

    await t.test("refuses lines that HAProxy rejects, before it changes anything", async () => {
      setting(p, "haproxy", "no-such-keyword");
      assert.match((await p.exits(2, "deploy", V2)).stderr, /haproxy\.cfg:\d+.*no-such-keyword/);
      assert.deepEqual(await p.versions("web"), ["v1"]);
    });

    await t.test("reloads, and drains a request that began before the reload", async () => {
      setting(p, "haproxy", "http-request set-header x-edit ${VERSION:+yes}");
      const run = p.start("deploy web", V2);
      await run.printed(/web-gateway: reloaded.*web: \S+ is ready/s);
      await until(async () => String(await answers(p.port)) === "v2");
      assert.deepEqual((await p.versions("web")).sort(), ["v1", "v2"]);
      await finishHeld(p, v1);
      assert.deepEqual([await inOldWorker.body, (await run.done).status], ["begun ended", 0]);
      assert.equal((await seenHeaders(p.port))["x-edit"], "yes");
    });

    await t.test("serves a connection that was idle through all that", async () => {
      assert.deepEqual(await send(p.port, { agent, method: "POST" }), { body: "v2" });
    });

    await t.test("writes no file in a deploy, and says which command does", async () => {
      assert.match((await p.ok("deploy", V2)).output, /out of date.*expose web.*Nothing to do/s);
      assert.equal(readFileSync(`${p.dir}/compose.web-gateway.yaml`, "utf8"), generated);
      await p.ok("expose web", V2);
      assert.match(readFileSync(`${p.dir}/compose.web-gateway.yaml`, "utf8"), /x-edit \$\{VERSION:\+yes\}/);
      assert.doesNotMatch((await p.ok("deploy --exit-code --dry-run", V2)).output, /out of date/);
    });

    await t.test("takes the change back in an undo", async () => {
      await p.ok("rollout undo");
      assert.equal((await seenHeaders(p.port))["x-edit"], undefined);
    });

    await t.test("uses a generated file that was edited as it is, and overwrites it only when told to", async () => {
      p.write(
        "compose.web-gateway.yaml",
        generated.replace(/^( +)bind :8080/m, "$&\n$1http-request return status 418 if { path /tea }"),
      );
      assert.match((await p.ok("deploy")).output, /has been edited.*web-gateway: reloaded/s);
      assert.deepEqual(await send(p.port, { path: "/tea" }), { error: 418 });
      assert.match((await p.exits(2, "expose web")).stderr, /has been edited.*--force/s);
      await p.ok("expose web --force");
    });

    await moreRequests(traffic);
    await assertNoneFailed(traffic);
    assert.deepEqual(await p.ids("web-gateway"), [gateway]);

    await t.test("keeps its old configuration when the new one cannot start", async () => {
      setting(p, "haproxy", "bind 192.0.2.1:82");
      assert.match((await p.exits(1, "deploy", V2)).output, /could not start/);
      assert.doesNotMatch(await p.docker("exec", gateway, "cat", "/etc/gateway/haproxy.cfg"), /:82/);
      await p.ok("rollout restart web");
    });
  });

  it("drains", async (t) => {
    const p = await behindGateway(t, {
      settings: { stream_drain_timeout: "1s" },
      web: { update: { order: "${ORDER:-start-first}" } },
    });

    await t.test("a stream for a short time, and a request that has no answer yet for longer", async () => {
      const [[old], waiting] = [await p.ids("web"), send(p.port, { path: "/wait", timeoutMs: 200_000 })];
      await until(async () => (await p.docker("logs", old)).includes("/wait"));
      const run = p.start("deploy", V2);
      // The line comes every ten seconds.
      await run.printed(/(waiting for \S+ to answer 1 request, for 5m at most.*){2}/s);
      await finishHeld(p, old);
      assert.deepEqual([await waiting, (await run.done).status], [{ body: "ended" }, 0]);

      const stream = await heldRequest(p.port);
      assert.match((await p.ok("deploy", V3)).output, /still had 1 connection after/);
      assert.equal(await stream.body, "ECONNRESET");
    });

    await t.test("until a kill, after which the drain ends by itself", async () => {
      const [old] = await p.ids("web");
      const waiting = send(p.port, { path: "/wait", timeoutMs: 200_000 });
      await until(async () => (await p.docker("logs", old)).includes("/wait"));
      const run = p.start("deploy", { VERSION: "v4", ORDER: "stop-first" });
      await run.printed(/waiting for \S+ to answer/);
      run.signal("SIGKILL");
      assert.deepEqual(await send(p.port, { timeoutMs: 100_000 }), { body: "v3" });
      await finishHeld(p, old);
      assert.deepEqual(await waiting, { body: "ended" });
    });
  });

  it("goes on with a rollout after a restart, and after its shell was killed", async (t) => {
    const check = 'until test -z "$$HOLD" || test -e go; do sleep 0.1; done';
    const p = await behindGateway(t, { web: { update: { "x-healthcheck-host-command": check } } });
    const [gateway] = await p.ids("web-gateway");
    const run = p.start("deploy", { ...V2, HOLD: "1" });
    await run.printed(/web: starting/);
    await p.docker("restart", gateway);
    const traffic = await load(t, p.port);
    await until(() => p.docker("exec", gateway, "sh", "-c", "kill -9 $(cat /dev/shm/steering) && echo killed"));
    await moreRequests(traffic);
    assert.deepEqual(Object.keys(traffic.tally.answers), ["v1"]);
    p.write("go", "");
    assert.equal((await run.done).status, 0);
    await assertNoneFailed(traffic);
    assert.deepEqual(await answers(p.port), ["v2"]);
  });

  it("loses no request to an app that closes connections", async (t) => {
    const p = await behindGateway(t, {
      web: { environment: { IDLE_MS: 1000, PER_CONNECTION: 100, EVERY: "${EVERY:-}" } },
    });

    await t.test("after their hundredth request", async () => {
      const agent = keptAlive(t);
      const client = async () => {
        for (let n = 0; n < 330; n++) assert.deepEqual(await send(p.port, { agent, method: "POST" }), { body: "v1" });
      };
      await Promise.all(Array.from({ length: 8 }, client));
      // The race is rare, so it must be seen never to be run.
      assert.doesNotMatch(await p.docker("logs", (await p.ids("web"))[0]), /hundredth/);
    });

    await t.test("after every hundredth request of all, and says so", async () => {
      await p.ok("deploy", { EVERY: "100" });
      const traffic = await load(t, p.port, { clients: 16, pauseMs: 0 });
      await moreRequests(traffic, 3000);
      await assertNoneFailed(traffic);
    });

    await t.test("after a second of idleness, when bursts come just then", async () => {
      const agent = keptAlive(t);
      for (const pauseMs of [0, 990, 994, 997, 999, 1000, 1002]) {
        await sleep(pauseMs);
        const burst = await Promise.all(Array.from({ length: 30 }, () => send(p.port, { agent, method: "POST" })));
        assert.deepEqual(
          burst.filter(({ error }) => error),
          [],
        );
      }
    });
  });

  it("on a port that only the host can reach, passes on what a proxy there says", async (t) => {
    const p = await behindGateway(t);
    assert.deepEqual(forwarding(await seenHeaders(p.port, RELAYED)), ["203.0.113.9", "https", "203.0.113.9"]);
    const sparse = { "x-real-ip": "203.0.113.9", "x-forwarded-ssl": "on" };
    assert.deepEqual(forwarding(await seenHeaders(p.port, sparse)), [undefined, undefined, "203.0.113.9"]);
  });

  it("on a public port", async (t) => {
    const p = await behindGateway(t, { host: "0.0.0.0" });
    const { port } = p;
    const [[gateway], [replica]] = [await p.containers("web-gateway"), await p.ids("web")];
    const router = gateway.NetworkSettings.Networks[`${p.name}_default`].Gateway;
    const target = { host: "127.0.0.1", port, agent: false };

    await t.test("passes a WebSocket upgrade", async () => {
      const key = { "sec-websocket-key": "MDEyMzQ1Njc4OWFiY2RlZg==", "sec-websocket-version": "13" };
      const upgrade = http.get({ ...target, headers: { connection: "Upgrade", upgrade: "websocket", ...key } });
      const [, socket] = await once(upgrade, "upgrade");
      socket.write("ping");
      assert.equal(String(await once(socket, "data")), "ping");
      socket.destroy();
    });

    await t.test("passes an upload of 50 MB", async () => {
      const upload = http.request({ ...target, method: "POST", path: "/upload" }).end(Buffer.alloc(50_000_000));
      assert.equal(String(await (await once(upload, "response"))[0].toArray()), "50000000");
    });

    await t.test("passes 64 kB of cookie, of URL or of many headers, and large cookies back", async () => {
      const long = "x".repeat(64 * 1024);
      const many = Object.fromEntries(Array.from({ length: 500 }, (_, n) => [`x-${n}`, "x".repeat(100)]));
      for (const options of [{ headers: { cookie: long } }, { path: `/?${long}` }, { headers: many }])
        assert.deepEqual(await send(port, options), { body: "v1" });
      const [response] = await once(http.get({ ...target, path: "/cookies", maxHeaderSize: 1e6 }), "response");
      assert.equal(response.resume().headers["set-cookie"].length, 4);
    });

    await t.test("does not resend a request that the replica dropped", async () => {
      assert.deepEqual(await send(port, { path: "/drop?token=hush" }), { error: 502 });
      assert.equal((await p.docker("logs", replica)).match(/drop/g).length, 1);
    });

    await t.test("logs one line for each request that it refuses or fails, and no other", async () => {
      assert.ok((await send(port, { headers: { cookie: "x".repeat(100_000) } })).error);
      await p.docker("exec", replica, "touch", "/tmp/sick");
      assert.deepEqual(await send(port), { error: 503 });
      await p.docker("exec", replica, "rm", "/tmp/sick");
      await until(async () => /PR$/m.test(await gatewayLog(p)));
      const lines = (await gatewayLog(p)).replace(/^\[.*\n/gm, "");
      assert.match(lines, new RegExp(`^${router} GET /drop 502 SH\n${router} .* (400|431) PR\n$`));
    });

    await t.test("replaces forwarding headers that come from outside", async () => {
      for (const headers of [RELAYED, { "x-not-forwarded-for": "a" }])
        assert.deepEqual(forwarding(await seenHeaders(port, headers)), [router, "http", undefined]);
    });

    await t.test("keeps forwarding headers that come from the project's network", async () => {
      const relayed = "--header 'X-Forwarded-For: 203.0.113.9' --header 'X-Forwarded-Proto: https'";
      const passed = JSON.parse(await p.sh("web", `wget -qO- ${relayed} http://web-gateway:8080/headers`));
      assert.deepEqual(forwarding(passed), ["203.0.113.9", "https", undefined]);
    });

    await t.test("keeps those of a proxy that it is told to trust", async () => {
      await p.ok(`expose web --trusted-proxy ${router}`);
      await p.ok("deploy");
      assert.deepEqual(forwarding(await seenHeaders(port, RELAYED)), ["203.0.113.9", "https", "203.0.113.9"]);
    });

    await t.test("keeps its control port closed to other containers", async () => {
      assert.match(await p.sh("web", "nc -w 1 web-gateway 61999 </dev/null 2>&1 || echo unreachable"), /unreachable/);
    });

    await t.test("does not run as root", async () => {
      assert.equal(await p.docker("exec", gateway.Id, "id", "-u"), "99");
    });

    await t.test("holds requests while a crashed replica restarts", async () => {
      await p.docker("kill", replica);
      const waiting = send(port, { method: "POST" });
      await p.docker("start", replica);
      assert.deepEqual(await waiting, { body: "v1" });
    });

    await t.test(
      "finishes a request in flight when it is stopped, and does not wait for an idle connection",
      async () => {
        const inFlight = await heldRequest(port);
        await send(port, { agent: keptAlive(t) });
        const stopping = p.docker("stop", "-t", "100", gateway.Id);
        await until(async () => (await send(port)).error, "the gateway to stop listening");
        await finishHeld(p, replica);
        assert.equal(await inFlight.body, "begun ended");
        await stopping;
        assert.equal((await p.containers("web-gateway"))[0].State.ExitCode, 0);
      },
    );
  });
});
