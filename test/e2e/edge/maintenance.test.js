import assert from "node:assert/strict";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { answered, answers, behindGateway, edit, load, moreRequests, setting } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { deployment, service } from "../../support/manifests.js";
import { namespace } from "../../support/namespace.js";
import { APP, BIN, freePort, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

const pageAt = async (port) => {
  const response = await fetch(`http://127.0.0.1:${port}/cart`, { headers: { connection: "close" } });
  return `${response.status} ${await response.text()}`;
};

it("answers with the page through a deploy, a restart and a new gateway, until it is turned off", async (t) => {
  const p = await behindGateway(t, { web: { replicas: 2 } });
  const running = await load(t, p.port);
  await p.ok("maintenance on web");
  assert.match(await pageAt(p.port), /^503 .*Down for maintenance/s);
  const page = `<p>Zurück um 5, 100% $HOME "sure" %[src]\n${"x".repeat(59_000)}`;
  p.write("page.html", page);
  await p.ok("maintenance on web --page page.html");
  await moreRequests(running, 10);
  const served = running.tally.answers.v1;

  await p.ok("deploy", V2);
  assert.equal(await pageAt(p.port), `503 ${page}`);
  assert.deepEqual(Object.keys(running.tally.errors), ["503"]);
  await p.compose("restart web-gateway");
  await until(async () => (await pageAt(p.port)) === `503 ${page}`);
  setting(p, "environment", ["NEW=1"]);
  assert.match((await p.ok("deploy", V2)).stdout, /web-gateway: updated/);
  assert.equal(await pageAt(p.port), `503 ${page}`);
  assert.deepEqual(running.tally.answers, { v1: served });

  await p.ok(`maintenance off web -p ${p.name}`);
  assert.deepEqual(await answers(p.port), ["v2"]);
  await answered(running, "v2");
  await p.compose("restart web-gateway");
  await until(async () => (await send(p.port)).body);
});

it("works from a deploy's own hooks, and refuses what it cannot do", async (t) => {
  const p = await behindGateway(t, { services: { worker: { image: APP, init: true } } });
  edit(p, ["x-pre-deploy-host-command"], `${BIN} maintenance on web`);
  setting(p, "environment", ["NEW=1"]);
  await p.ok("deploy", V2);
  assert.deepEqual(await answers(p.port), ["503"]);
  p.write("large.html", "x".repeat(70_000));
  for (const [args, message] of [
    ["worker", /worker has no gateway/],
    ["web --page large.html", /1 byte to 60 kB/],
    ["web --page none.html", /none.html cannot be read/],
  ])
    assert.match((await p.exits(2, `maintenance on ${args}`)).stderr, message);
});

it("works for a Deployment behind a Service", async (t) => {
  const k = namespace(t);
  const nodePort = await freePort();
  const ports = [{ name: "http", port: 80, targetPort: 8080, nodePort }];
  await k.apply(deployment("web", { image: APP }), service("web", { app: "web" }, ports, "NodePort"));
  // As a browser does, it connects long before its request.
  const early = connect(nodePort, "127.0.0.1");
  const silent = sleep(1500);
  await k.exits(0, "maintenance on deployment/web");
  await silent;
  early.write("GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n");
  assert.match(await text(early), /^HTTP.1.1 503/);
  assert.match(await pageAt(nodePort), /^503 /);
  await k.exits(0, "maintenance off deployment/web");
  assert.match(await pageAt(nodePort), /^200 /);
});
