// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { it } from "node:test";
import { BROKEN, idle, V2 } from "../../support/project.js";
import { FIRST, shell } from "../../support/swarm.js";

export function refusalTests(lab) {
  it("takes over a stack when asked to, and can undo that", async (t) => {
    const p = lab.project(t, { services: { web: shell() } });
    await p.docker("stack", "deploy", "--detach", "--resolve-image=never", "-c", "compose.yaml", p.name);
    await p.serves("web", ["v1"]);
    const { ID } = await p.service("web");
    assert.match((await p.exits(2, "deploy")).stderr, /--target swarm/);
    await p.exits(1, FIRST, BROKEN);
    assert.deepEqual(await p.versions("web"), ["v1"]);
    await p.ok("deploy", V2);
    assert.equal((await p.service("web")).ID, ID);
    assert.match((await p.ok("rollout history web")).stdout, /taken over from a Swarm stack/);
    await p.ok("rollout undo web");
    assert.deepEqual(await p.versions("web"), ["v1"]);
    assert.match((await p.exits(2, "maintenance on web")).stderr, /each node has a gateway.*\n.*return status 503/);
  });

  it("checks a stack before it takes it over", async (t) => {
    const p = lab.project(t, { services: { db: shell({ volumes: ["/data"] }) } });
    await p.docker("stack", "deploy", "--detach", "--resolve-image=never", "-c", "compose.yaml", p.name);
    const model = { services: { db: shell({ volumes: ["data:/data"] }) }, volumes: { data: null } };
    p.write("compose.yaml", model);

    await t.test("asks before an anonymous volume is lost", async () => {
      assert.match((await p.exits(2, FIRST)).stderr, /keeps \/data in an anonymous volume/);
    });

    await t.test("refuses a network option that binds ports to one address", async () => {
      const driver_opts = { "com.docker.network.bridge.host_binding_ipv4": "127.0.0.1" };
      p.write("compose.yaml", { ...model, networks: { default: { driver_opts } } });
      assert.match((await p.exits(2, `${FIRST} --yes`)).stderr, /cannot honour networks.default.driver_opts/);
    });
  });

  it("refuses before anything changes", async (t) => {
    const p = lab.project(t, { services: { first: shell(), web: shell({ ports: ["127.0.0.1:8002:80"] }) } });

    await t.test("a port that is bound to one address", async () => {
      assert.match((await p.exits(2, FIRST)).stderr, /Service web: .*127\.0\.0\.1 in ports/);
    });

    await t.test("--send, which reaches only one node", async () => {
      assert.match((await p.exits(2, `${FIRST} --send`)).stderr, /--send reaches one engine.*\n.*registry/);
    });

    await t.test("a domain, whose edge serves only one engine", async () => {
      const site = lab.project(t, { services: { web: shell({ expose: [8080] }) } });
      await site.ok("expose web --domain a.localhost --target host");
      assert.match((await site.exits(2, FIRST)).stderr, /cannot have a domain on a Swarm.*\n.*--certificate/);
    });

    await t.test("a deploy from a worker", async () => {
      assert.match((await p.exits(2, FIRST, lab.envOf(2))).stderr, /needs a Swarm manager/);
    });

    assert.deepEqual(await p.objects(), []);

    await t.test("a project that runs as plain containers", async () => {
      p.write("compose.yaml", { services: { web: idle() } });
      await p.compose("up -d");
      assert.match((await p.exits(2, FIRST)).stderr, /runs as plain containers/);
      assert.deepEqual(await p.objects(["service", "config"]), []);
    });
  });

  it("reports a subnet that cannot be used", async (t) => {
    const on = (subnet) => ({
      services: { web: shell({ replicas: 8 }) },
      networks: { default: { ipam: { config: [{ subnet }] } } },
    });
    const p = lab.project(t, on("10.0.0.128/25"));

    await t.test("refuses one that is taken", async () => {
      assert.match((await p.exits(2, FIRST)).stderr, /10.0.0.128\/25 overlaps 10.0.0.0\/24 of network ingress/);
      assert.deepEqual(await p.objects(), []);
    });

    await t.test("fails on one that is full", async () => {
      p.write("compose.yaml", on("10.201.0.0/29"));
      assert.match((await p.exits(1, FIRST)).stdout, /Swarm gives it no address/);
    });
  });
}
