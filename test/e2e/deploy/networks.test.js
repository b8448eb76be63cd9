import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { faultProxy } from "../../support/fault-proxy.js";
import { idle, project, V2 } from "../../support/project.js";
import { expectStatus } from "../../support/run.js";

const NETWORK_GOES = /^DELETE \S*\/networks\/\w+_back/;
const withMtu = {
  services: { web: idle({ networks: { back: { aliases: ["site"] } } }), db: idle({ networks: ["back"] }) },
  networks: { back: { driver_opts: { "com.docker.network.driver.mtu": "${MTU:-1400}" } } },
};

describe("a deploy", { concurrency: 3 }, () => {
  it("replaces a changed network", async (t) => {
    const p = project(t, {
      services: { web: idle({ networks: { back: { aliases: ["site"] } } }), db: idle({ networks: ["back"] }) },
      networks: {
        back: { driver_opts: { "com.docker.network.driver.mtu": "${MTU:-1400}" }, labels: { tier: "${TIER:-one}" } },
      },
    });
    await p.ok("deploy");

    await t.test("keeps its aliases, and Compose sees nothing to change", async () => {
      assert.match((await p.ok("deploy", { TIER: "two" })).stdout, /replace network .*labels changed/);
      assert.equal(await p.docker("network", "inspect", "-f", "{{.Labels.tier}}", `${p.name}_back`), "two");
      await p.sh("db", "ping -c1 site");
      const ids = await p.ids();
      await p.compose("up -d", { TIER: "two" });
      assert.deepEqual(await p.ids(), ids);
    });

    await t.test("puts the old one back if the new one cannot be created", async () => {
      await p.exits(1, "deploy", { TIER: "two", MTU: "large" });
      await p.sh("db", "ping -c1 site");
    });
  });

  it("puts a network back although a neighbour has taken its subnet meanwhile", async (t) => {
    const [p, neighbour] = [project(t, withMtu), project(t, { services: {} })];
    await p.ok("deploy");
    const subnet = await p.docker("network", "inspect", "-f", "{{(index .IPAM.Config 0).Subnet}}", `${p.name}_back`);
    const label = `--label=com.docker.compose.project=${neighbour.name}`;
    // If this fails, another test's project was quicker, which does as well.
    const take = () => p.docker("network", "create", label, `--subnet=${subnet}`, neighbour.name).catch(() => {});
    const result = await (await faultProxy(t, p)).holdAt(NETWORK_GOES, "deploy", { MTU: "large" }, take);
    assert.match(expectStatus(result, 1).output, /its containers run as before/);
    await p.sh("db", "ping -c1 site");
  });

  it("starts the rest of a replaced network's containers when one cannot join it", async (t) => {
    const p = project(t, withMtu);
    await p.ok("deploy");
    const remove = () => p.docker("rm", `${p.name}-web-1`);
    const result = await (await faultProxy(t, p)).holdAt(NETWORK_GOES, "deploy", { MTU: "1300" }, remove);
    await p.sh("db", "ping -c1 db");
    assert.match(expectStatus(result, 1).output, /Not all containers of network/);
  });

  for (const [moment, call] of [
    ["while there was none", NETWORK_GOES],
    ["while a container had left it", /_back\/disconnect/],
    ["before its containers were started", /_back\/connect/],
  ]) {
    it(`finishes replacing a network after kill -9 ${moment}`, async (t) => {
      const p = project(t, withMtu);
      await p.ok("deploy");
      const kill = async (command) => command.signal("SIGKILL");
      const result = await (await faultProxy(t, p)).holdAt(call, "deploy", { MTU: "1300" }, kill);
      expectStatus(result, "SIGKILL");
      await p.ok("deploy", { MTU: "1300" });
      await p.sh("db", "ping -c1 site");
    });
  }

  it("asks before a changed network stops a service that was to be left alone", async (t) => {
    const p = project(t, {
      services: { web: idle(), db: idle() },
      networks: { default: { labels: { tier: "${TIER:-one}" } } },
    });
    await p.ok("deploy");
    assert.match((await p.exits(2, "deploy web", { TIER: "two" })).stderr, /stops db/);
  });

  it("sees no change in a subnet that the engine spells differently", async (t) => {
    const p = project(t);
    const subnet = `FD00:${p.name.slice(2, 6).toUpperCase()}:0:1:0::/80`;
    const networks = { default: { enable_ipv6: true, ipam: { config: [{ subnet }] } } };
    p.write("compose.yaml", { services: { web: idle() }, networks });
    await p.ok("deploy");
    await p.ok("deploy --dry-run --exit-code");
  });

  it("keeps a network that was joined with `docker network connect`, and its alias", async (t) => {
    const p = project(t, { services: { web: idle() } });
    const network = `${p.name}-proxy`;
    await p.compose("up -d");
    await p.docker("network", "create", network);
    await p.docker("network", "connect", "--alias=shop", network, ...(await p.ids()));
    for (const command of ["deploy", "rollout restart web", "scale web=2", "rollout undo web"]) {
      assert.match((await p.ok(command, V2)).stdout, new RegExp(`stays on network ${network}`), command);
      for (const { NetworkSettings } of await p.running())
        assert.ok(NetworkSettings.Networks[network].Aliases.includes("shop"));
    }
  });
});
