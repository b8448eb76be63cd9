import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import { describe, it } from "node:test";
import {
  answered,
  answers,
  assertNoneFailed,
  behindGateway,
  ECHO,
  EXPOSE,
  load,
  moreRequests,
} from "../../support/gateway.js";
import { grpcLoad, grpcServer } from "../../support/grpc.js";
import { send } from "../../support/load.js";
import { app, freePort, project, V2 } from "../../support/project.js";
import { expectStatus, run, until } from "../../support/run.js";

describe("a gateway", { concurrency: 3 }, () => {
  it("finds out that a service speaks gRPC, and drains it call by call on one connection", async (t) => {
    const port = await freePort();
    const web = app({
      command: ["node", "/server.js"],
      environment: { SERVE_GRPC: "1" },
      healthcheck: { test: "nc 127.0.0.1 8080 -e true", interval: "1s", retries: 60 },
      volumes: ["./server.js:/server.js:ro"],
      ports: [`127.0.0.1:${port}:8080`],
    });
    const p = project(t, { services: { web } }, { files: { "server.js": grpcServer() } });
    await p.ok("deploy");
    assert.match((await p.ok(EXPOSE)).output, /speaks HTTP\/2/);
    await p.ok("deploy");
    const calls = grpcLoad(t, port);
    await answered(calls, "v1");
    const slow = calls.call("4000");
    assert.doesNotMatch((await p.ok("deploy", V2)).output, /still had/);
    assert.equal(await slow, "v1");
    await answered(calls, "v2");
    await p.ok("scale web=2");
    await p.ok("rollout undo web");
    await moreRequests(calls, 20);
    await assertNoneFailed(calls);
  });

  it("ends TLS with a certificate, and drains HTTP/2 request by request", async (t) => {
    const port = await freePort();
    const p = project(t, { services: { web: app({ ...ECHO, ports: [`127.0.0.1:${port}:8080`] }) } });
    const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout site.pem -out site.pem";
    assert.match((await p.exits(2, `${EXPOSE} --http --certificate site.pem`)).stderr, /site.pem cannot be read/);
    expectStatus(await run("openssl", request.split(" "), { cwd: p.dir }), 0);
    chmodSync(`${p.dir}/site.pem`, 0o644);
    await p.ok(`${EXPOSE} --http --certificate site.pem`);
    await p.ok("deploy");
    const session = http2.connect(`https://127.0.0.1:${port}`, {
      ca: readFileSync(`${p.dir}/site.pem`),
      servername: "localhost",
    });
    t.after(() => session.destroy());
    const get = async (path) => (await session.request({ ":path": path }).toArray()).join("");
    assert.equal(JSON.parse(await get("/headers"))["x-forwarded-proto"], "https");
    const rollout = p.start("deploy", V2);
    const seen = new Set();
    while (rollout.child.exitCode === null) seen.add(await get("/"));
    assert.deepEqual([(await rollout.done).status, [...seen].sort(), await get("/")], [0, ["v1", "v2"], "v2"]);
  });

  it("keeps a session on one replica where Traefik did, until that replica goes", async (t) => {
    const service = "traefik.http.services.web.loadbalancer";
    const labels = {
      "traefik.http.routers.web.rule": "Host(`a`)",
      [`${service}.server.port`]: "8080",
      [`${service}.sticky.cookie`]: "true",
    };
    const p = await behindGateway(t, { web: { replicas: 3, labels } });
    const session = async (cookie = "") => {
      const [response] = await once(
        http.get({ host: "127.0.0.1", port: p.port, agent: false, headers: { cookie } }),
        "response",
      );
      return response.resume().headers["set-cookie"][0].split(";")[0];
    };
    const replicasOf = (cookie) => answers(p.port, { path: "/name", headers: { cookie } });
    const cookies = [await session(), await session(), await session()];
    const homes = await Promise.all(cookies.map(replicasOf));
    assert.deepEqual([homes.map(({ length }) => length), new Set(homes.flat()).size], [[1, 1, 1], 3]);

    await p.compose("restart web-gateway");
    await until(async () => (await answers(p.port, { path: "/name" })).length === 3 && (await send(p.port)).body);
    assert.deepEqual(await Promise.all(cookies.map(replicasOf)), homes);

    await p.docker("rm", "-f", homes[0][0]);
    const moved = await replicasOf(await until(() => session(cookies[0])));
    assert.ok(moved.length === 1 && moved[0] !== homes[0][0]);
  });

  it("carries TCP, and holds a connection while the only replica is replaced", async (t) => {
    const p = await behindGateway(t, {
      flags: "--tcp",
      settings: { stream_drain_timeout: "1s" },
      web: { update: { order: "stop-first" } },
    });
    const traffic = await load(t, p.port, { keepAlive: false });
    await p.ok("deploy", V2);
    await answered(traffic, "v2");
    await assertNoneFailed(traffic);
  });
});
