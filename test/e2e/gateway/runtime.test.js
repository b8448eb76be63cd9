import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { describe, it } from "node:test";
import {
  answered,
  assertNoneFailed,
  behindGateway,
  checkGateway,
  ECHO,
  listening,
  load,
  moreRequests,
  pinGateway,
  reloadGateway,
} from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { ROOT } from "../../support/project.js";
import { start, until } from "../../support/run.js";

/** A streamed response that has begun, and ends when its replica is told to finish. */
async function heldRequest(port) {
  const [response] = await once(http.get({ host: "127.0.0.1", port, path: "/hold", agent: false }), "response");
  return { body: response.toArray().then((chunks) => chunks.join("")) };
}

const finishHeld = (p, { id }) => p.docker("exec", id, "wget", "-qO-", "http://127.0.0.1:8080/finish");

describe("the gateway", { concurrency: 2 }, () => {
  it("loses no request while replicas are admitted and drained", async (t) => {
    const { engine, gateway, port, tcpPort, endpoints, add, remove } = await behindGateway(t);
    const traffic = await load(t, port);
    const [v1] = await endpoints();
    let router = await pinGateway(engine, gateway, [v1]);
    const v2 = await add({ VERSION: "v2" });
    let serving;
    await listening(router, v2);

    await t.test("sends nothing to a replica before it is admitted", async () => {
      await moreRequests(traffic, 200);
      assert.deepEqual(Object.keys(traffic.tally.answers), ["v1"]);
    });

    await t.test("switches to the new replica, and back in a rollback", async () => {
      assert.deepEqual(await Promise.all([router.admit(v2), router.drain(v1, 30_000)]), [undefined, true]);
      assert.deepEqual(await send(tcpPort), { body: "v2" });
      await Promise.all([router.admit(v1), router.drain(v2, 30_000)]);
      assert.deepEqual(await send(port), { body: "v1" });
      await remove(v2);
      assert.equal(await router.accepts(v2), false);
    });

    await t.test("holds requests in a stop-first update, although the address is reused", async () => {
      await router.drain(v1, 30_000);
      await remove(v1);
      const waiting = [send(port, { method: "POST" }), send(tcpPort)];
      serving = await add({ VERSION: "v3" });
      assert.equal(serving.address, v1.address);
      await listening(router, serving);
      await router.admit(serving);
      assert.equal(await router.drain(v1, 30_000), true);
      assert.deepEqual(await Promise.all(waiting), [{ body: "v3" }, { body: "v3" }]);
    });

    await t.test("switches replicas 50 times in a row", async () => {
      let spare = await add({ VERSION: "v4" });
      await listening(router, spare);
      await router.close();
      for (let round = 0; round < 50; round++) {
        router = await pinGateway(engine, gateway, [serving]);
        await router.admit(spare);
        assert.equal(await router.drain(serving, 30_000), true);
        await router.close();
        [serving, spare] = [spare, serving];
      }
    });

    await moreRequests(traffic);
    await assertNoneFailed(traffic);
  });

  it("keeps to the admitted replicas after the rollout is killed, until the user changes them", async (t) => {
    const { p, gateway, port, endpoints, add, remove } = await behindGateway(t);
    const traffic = await load(t, port);
    const script = `
      import { connectEngine } from "./test/support/gateway.js";
      import { pinGateway } from "./src/traffic/gateway/pinning.ts";
      await pinGateway(await connectEngine({ after() {} }), "${gateway}", ${JSON.stringify(await endpoints())});
      console.log("pinned");`;
    const rollout = start(process.execPath, ["--import=tsx", "--input-type=module", "-e", script], { cwd: ROOT });
    t.after(() => rollout.signal("SIGKILL"));
    await rollout.printed(/pinned/);
    const broken = await add({ BROKEN: "1" });
    rollout.signal("SIGKILL");
    const status = () => p.docker("exec", gateway, "sh", "-c", "echo '@1 gateway status; quit' | nc 127.0.0.1 61999");
    await until(async () => /lease lapsed/.test(await status()), "the lease to end");
    await moreRequests(traffic, 200);

    await remove(broken);
    await until(async () => !(await status()).match(`${broken.address} 8080 (up|down)`), "DNS to drop it");
    await moreRequests(traffic);
    await add({ VERSION: "by-hand" });
    await answered(traffic, "by-hand");
    await assertNoneFailed(traffic);
  });

  it("loses no request while its configuration changes", async (t) => {
    const { p, engine, gateway, port, endpoints, add, remove, files } = await behindGateway(t, { web: ECHO });
    const traffic = await load(t, port);
    const [v1] = await endpoints();
    const inOldWorker = await heldRequest(port);
    const idle = new http.Agent({ keepAlive: true });
    t.after(() => idle.destroy());
    await send(port, { agent: idle });

    await t.test("refuses an invalid configuration", async () => {
      const misspelt = files((text) => text.replace("retries 480", "retrys 480"));
      await assert.rejects(checkGateway(engine, gateway, misspelt), /haproxy\.cfg:\d+.*retrys/);
      await assert.rejects(reloadGateway(engine, gateway, misspelt), /retrys/);
    });

    const router = await pinGateway(engine, gateway, [v1]);
    const v2 = await add({ VERSION: "v2" });
    await listening(router, v2);

    await t.test("applies a valid one without admitting a waiting replica", async () => {
      const marked = files((text) => text.replace("bind :80", "bind :80\n  http-request set-header x-edit yes"));
      await reloadGateway(engine, gateway, marked);
      assert.equal(JSON.parse((await send(port, { path: "/headers" })).body)["x-edit"], "yes");
      await moreRequests(traffic);
      assert.deepEqual(Object.keys(traffic.tally.answers), ["v1"]);
    });

    await t.test("drains a request that began before the reload", async () => {
      await router.admit(v2);
      assert.equal(await router.drain(v1, 200), false);
      await finishHeld(p, v1);
      assert.equal(await router.drain(v1, 30_000), true);
      await remove(v1);
      assert.equal(await inOldWorker.body, "begun ended");
      await router.close();
      assert.deepEqual(await send(port, { agent: idle }), { body: "v2" });
    });

    await assertNoneFailed(traffic);
  });

  it("recovers from faults of its own", async (t) => {
    const { p, engine, gateway, port, endpoints, add, files } = await behindGateway(t);

    await t.test("keeps its old configuration when the new one cannot start", async () => {
      const unbindable = files((text) => text.replace("bind :81", "bind :81\n  bind 192.0.2.1:82"));
      await assert.rejects(reloadGateway(engine, gateway, unbindable), /could not start/);
      assert.doesNotMatch(await p.docker("exec", gateway, "cat", "/etc/gateway/haproxy.cfg"), /:82/);
    });

    await t.test("keeps a broken replica out after a restart and a dropped control connection", async () => {
      const router = await pinGateway(engine, gateway, await endpoints());
      await listening(router, await add({ BROKEN: "1" }));
      await p.docker("restart", gateway);
      const traffic = await load(t, port);
      await p.docker("exec", gateway, "sh", "-c", "kill $(pidof nc)");
      const v2 = await add({ VERSION: "v2" });
      await listening(router, v2);
      await router.admit(v2);
      await answered(traffic, "v2");
      await moreRequests(traffic, 200);
      await assertNoneFailed(traffic);
      await router.close();
    });
  });

  it("between rollouts", async (t) => {
    const { p, gateway, port, tcpPort } = await behindGateway(t, { web: ECHO });
    await until(async () => (await send(port)).body, "a first answer");
    const [replica] = await p.ids("web");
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

    await t.test("replaces forwarding headers that come from outside", async () => {
      const forged = { "x-forwarded-for": "203.0.113.9", "X-Forwarded-Proto": "https", "x-real-ip": "203.0.113.9" };
      const seen = JSON.parse((await send(port, { path: "/headers", headers: forged })).body);
      const [network] = Object.values((await p.containers("web-gateway"))[0].NetworkSettings.Networks);
      assert.deepEqual(
        [seen["x-forwarded-for"], seen["x-forwarded-proto"], seen["x-real-ip"]],
        [network.Gateway, "http", undefined],
      );
    });

    await t.test("keeps forwarding headers that come from the project's network", async () => {
      const relayed = "--header 'X-Forwarded-For: 203.0.113.9' --header 'X-Forwarded-Proto: https'";
      const passed = JSON.parse(await p.sh("web", `wget -qO- ${relayed} http://web-gateway/headers`));
      assert.deepEqual([passed["x-forwarded-for"], passed["x-forwarded-proto"]], ["203.0.113.9", "https"]);
    });

    await t.test("keeps its control port closed to other containers", async () => {
      assert.match(await p.sh("web", "nc -w 1 web-gateway 61999 </dev/null 2>&1 || echo unreachable"), /unreachable/);
    });

    await t.test("does not run as root", async () => {
      assert.equal(await p.docker("exec", gateway, "id", "-u"), "99");
    });

    await t.test("does not resend a request that the replica dropped", async () => {
      assert.deepEqual(await send(port, { path: "/drop" }), { error: 502 });
      assert.equal((await p.docker("logs", replica)).match(/drop/g).length, 1);
    });

    await t.test("holds requests while a crashed replica restarts", async () => {
      await p.docker("kill", replica);
      const waiting = [send(port, { method: "POST" }), send(tcpPort)];
      await p.docker("start", replica);
      assert.deepEqual(await Promise.all(waiting), [{ body: "v1" }, { body: "v1" }]);
    });

    await t.test("finishes a request in flight when it is stopped", async () => {
      const inFlight = await heldRequest(port);
      const idle = new http.Agent({ keepAlive: true });
      t.after(() => idle.destroy());
      await send(port, { agent: idle });
      const stopping = p.docker("stop", gateway);
      await until(async () => (await send(port)).error, "the gateway to stop listening");
      await finishHeld(p, { id: replica });
      assert.equal(await inFlight.body, "begun ended");
      await stopping;
      assert.equal((await p.containers("web-gateway"))[0].State.ExitCode, 0);
    });
  });
});
