import assert from "node:assert/strict";
import { test } from "node:test";
import { modeOf } from "../../src/traffic/expose/detect.ts";
import { haproxyConfiguration } from "../../src/traffic/gateway/configuration.ts";
import { listProcesses } from "../../src/traffic/gateway/runtime.ts";
import { defineGateway } from "../../src/traffic/gateway/service.ts";

test("the listening port, the target and the DNS name are independent", () => {
  const text = haproxyConfiguration({ dnsName: "tasks.web", routes: [{ listen: 80, target: 3000, mode: "tcp" }] });
  assert.match(text, /bind :80\n/);
  assert.match(text, /server-template dns \d+ tasks\.web:3000 /);
  assert.doesNotMatch(text, /forwardfor/);
});

test("a port that is published twice is listened on once", () => {
  const ports = [{ published: "80", host_ip: "127.0.0.1" }, { published: "" }];
  const { service, configs } = defineGateway({
    service: "web",
    networks: ["default"],
    ports: ports.map((port) => ({ ...port, target: 80, mode: "http" })),
  });
  assert.deepEqual(service.ports, [{ target: 80, published: "80", host_ip: "127.0.0.1" }, { target: 80 }]);
  assert.equal(configs["web-gateway"].content.match(/bind :80/g).length, 1);
});

test("a gateway may listen on a port below 1024", () => {
  const { service } = defineGateway({ service: "web", networks: ["default"], ports: [{ target: 80, mode: "http" }] });
  assert.deepEqual(service.sysctls, { "net.ipv4.ip_unprivileged_port_start": "0" });
});

test("after a failed reload on HAProxy 3, the newest old worker is the one that serves", async () => {
  const reply = "1 master 2 [failed: 1] 0d 3.2\n# workers\n# old workers\n8 worker 2 0d 3.2\n31 worker 1 0d 3.2";
  assert.deepEqual(await listProcesses(async () => reply), {
    reloads: 2,
    reloadFailed: true,
    worker: "31",
    oldWorkers: ["8"],
  });
});

for (const [reply, mode] of [
  ["HTTP/1.1 404 Not Found\r\n\r\n", "http"],
  ["HTTP/1.1 400 Bad Request\r\n\r\nmissing Host header", "http"],
  ["HTTP/1.1 400 Bad Request\r\n\r\nsent to HTTPS port", "tcp"],
  ["-ERR wrong number of arguments", "tcp"],
  ["", "tcp"],
]) {
  test(`the reply ${JSON.stringify(reply)} means ${mode}`, () => assert.equal(modeOf(reply), mode));
}
