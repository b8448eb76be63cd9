// The plan as the user reads it.

import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { planText } from "../../src/views/plan.ts";
import { painter } from "../../src/views/text.ts";
import { plan, running } from "../support/plans.js";

const port = (published, more) => ({ ports: [{ target: 80, published: String(published), ...more }] });
const update = (update_config, replicas) => ({ deploy: { replicas, update_config } });
const data = { volumes: [{ type: "bind", source: "/srv/data", target: "/data" }] };

const printed = (...args) => planText(plan(...args), painter(false));

describe("the printed plan", () => {
  it("gives each step its cause", () => {
    const services = {
      api: update({ parallelism: 2, delay: "3s" }, 3),
      cache: {},
      db: data,
      migrate: { restart: "no" },
      web: port(80),
      worker: update({}, 2),
    };
    const replicas = [
      ...[1, 2, 3].map((n) => running("api", n, "old")),
      running("cache", 1, "new"),
      running("db", 1, "old"),
      running("web", 1, "old"),
      running("worker", 1, "new"),
      running("gone", 1, "old"),
    ];
    assert.equal(
      printed(services, replicas, { removals: { gone: "it is gone from the files" } }),
      `Plan for p
  migrate: run to completion (first run)
  web: update 1 replica, stop-first (configuration changed)
    1. stop p-web-1, then start 1 new
    stop-first, because port 80 can have one holder. \`docker orchestrate expose web\` moves the port to a gateway, and updates then have no gap.
  api: update 3 replicas, start-first, 3s between batches (configuration changed)
    1. start 2 new, then stop p-api-1, p-api-2
    2. start 1 new, then stop p-api-3
  cache: skip (unchanged)
  db: update 1 replica, stop-first (configuration changed)
    1. stop p-db-1, then start 1 new
    stop-first, because two containers at once could corrupt the bind mount at /data. \`deploy.update_config.order: start-first\` overrides that.
  worker: scale from 1 to 2 (the replica count changed)
  gone: remove (it is gone from the files)
    remove p-gone-1`,
    );
  });
});

describe("the order of replacement", () => {
  const mount = (more) => ({ volumes: [{ type: "bind", source: "/srv/x", target: "/x", ...more }] });
  for (const [title, definition, order, more] of [
    ["nothing special", {}, "start-first"],
    ["container_name", { container_name: "site" }, "start-first"],
    ["a port that the engine picks", { ports: [{ target: 80 }] }, "start-first"],
    ["a range with room", port("80-81"), "start-first"],
    ["a range with none", { ...port("80-81"), ...update({}, 2) }, "stop-first"],
    ["a static address", { networks: { default: { ipv4_address: "10.0.0.2" } } }, "stop-first"],
    ["a MAC address", { mac_address: "02:00:00:00:00:01" }, "stop-first"],
    ["the host's network", { network_mode: "host" }, "stop-first"],
    ["a writable mount", mount(), "stop-first"],
    ["a read-only mount", mount({ read_only: true }), "start-first"],
    ["a socket", mount({ source: "/var/run/docker.sock" }), "start-first"],
    ["a mount that replicas share", { ...mount(), ...update({}, 2) }, "start-first"],
    [
      "an anonymous volume on each replica",
      { volumes: [{ type: "volume", target: "/x" }], ...update({}, 2) },
      "stop-first",
    ],
    ["the image's volume", {}, "stop-first", { imageVolumes: ["/data"] }],
    ["the image's volume under a tmpfs", { tmpfs: ["/data:size=1m"] }, "start-first", { imageVolumes: ["/data"] }],
    ["data, but the file insists", { ...mount(), ...update({ order: "start-first" }) }, "start-first"],
  ]) {
    it(`is ${order} with ${title}`, () =>
      assert.equal(plan({ web: definition }, [running("web", 1, "old")], more).services[0].order, order));
  }
});

describe("the order of services", () => {
  const needs = (...names) => ({
    depends_on: Object.fromEntries(names.map((name) => [name, { condition: "service_started" }])),
  });
  const once = { restart: "no" };
  for (const [services, expected] of [
    [{ a: {}, b: {}, web: {}, z: once }, "z web(z) a(z,web) b(z,web)"],
    [{ a: {}, db: {}, web: needs("db") }, "a db web(db)"],
    [{ a: { ...once, ...needs("db") }, db: {}, web: needs("a") }, "db a(db) web(a)"],
    [
      {
        web: {},
        "web-gateway": { labels: { "docker-orchestrate.gateway-for": "web" }, networks: { "p.web-gateway": null } },
      },
      "web-gateway web(web-gateway)",
    ],
  ]) {
    it(expected, () =>
      assert.equal(
        plan(services)
          .services.map(({ service, after }) => `${service}${after.length ? `(${after})` : ""}`)
          .join(" "),
        expected,
      ),
    );
  }
});

describe("a host port", () => {
  const held = (address) => ({
    foreignContainers: [{ name: "other", labels: {}, ports: [{ address, port: 80, protocol: "tcp" }] }],
  });
  for (const [wanted, holder, free] of [
    [{}, "127.0.0.1", false],
    [{ host_ip: "127.0.0.1" }, "0.0.0.0", false],
    [{ host_ip: "127.0.0.2" }, "127.0.0.1", true],
    [{ host_ip: "127.0.0.1" }, "::", true],
    [{ protocol: "udp" }, "0.0.0.0", true],
  ]) {
    it(`with ${JSON.stringify(wanted)} is ${free ? "free" : "taken"} beside one on ${holder}`, () => {
      const attempt = () => plan({ web: port(80, wanted) }, [], held(holder));
      if (free) assert.equal(attempt().services[0].action, "create");
      else assert.throws(attempt, /port 80, which container other holds/);
    });
  }
  it("cannot go to two services", () =>
    assert.throws(() => plan({ a: port(80), b: port(80) }), /service b publishes too/));
});
