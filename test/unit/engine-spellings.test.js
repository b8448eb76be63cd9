// What the engine shows in another form than it was given.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { templateOf } from "../../src/targets/host/containers/template.ts";
import { networkDifference } from "../../src/targets/host/resources/network-difference.ts";

describe("a network", () => {
  const pool = (config) => ({ ipam: { config: [config] } });
  const found = (Subnet, more) => ({ IPAM: { Config: [{ Subnet, ...more }] } });
  const MTU = { "com.docker.network.driver.mtu": "1400" };
  for (const [title, difference, wanted, actual, before] of [
    ["needless zeros", undefined, pool({ subnet: "fd00:0:0:1:0::/80" }), found("fd00:0:0:1::/80")],
    [
      "capitals",
      undefined,
      pool({ subnet: "FD00:A::/64", gateway: "FD00:A::1" }),
      found("fd00:a::/64", { Gateway: "fd00:a::1" }),
    ],
    ["a range named by a host in it", undefined, pool({ subnet: "10.1.0.5/24" }), found("10.1.0.0/24")],
    ["another subnet", "ipam", pool({ subnet: "fd00:2::/64" }), found("fd00:1::/64")],
    ["another length", "ipam", pool({ subnet: "10.1.0.0/16" }), found("10.1.0.0/24")],
    ["an option of the engine's own", undefined, {}, { Options: MTU }],
    ["an option that the file has dropped", "driver_opts", {}, { Options: MTU }, { driver_opts: MTU }],
  ]) {
    it(`with ${title} differs in ${difference ?? "nothing"}`, () => {
      const network = { Driver: "bridge", Internal: false, Attachable: false, IPAM: {}, ...actual };
      assert.equal(networkDifference(wanted, network, before), difference);
    });
  }
});

describe("a running container's MAC address, on an engine with no Config.MacAddress", () => {
  const container = {
    ...{ Id: "c", Name: "/web", State: { Running: true }, Config: { Labels: {} }, HostConfig: { NetworkMode: "net" } },
    NetworkSettings: { Networks: { net: { MacAddress: "02:42:ac:11:00:0a" } } },
  };
  for (const [title, definition, expected] of [
    ["is kept if the service states it", { mac_address: "02-42-AC-11-00-0A" }, "02:42:ac:11:00:0a"],
    ["is kept if its network does", { networks: { net: { mac_address: "02:42:ac:11:00:0a" } } }, "02:42:ac:11:00:0a"],
    ["is left to the engine otherwise", {}, undefined],
  ])
    it(title, () => assert.equal(templateOf(container, definition).Endpoints.net.MacAddress, expected));
});
