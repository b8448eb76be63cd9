import assert from "node:assert/strict";
import { it } from "node:test";
import { NO_LAB, ownEngine } from "../support/engine.js";
import { APP, app, HAPROXY, project } from "../support/project.js";

it("gateways share one of the engine's address pools, also when they are made at once", { skip: NO_LAB }, async (t) => {
  // It has two pools, and its default bridge takes one.
  const engine = await ownEngine("forky", [APP, HAPROXY], "containerd", { LAB_POOL_SIZE: "16" });
  const networks = { default: { external: true, name: "shared" } };
  const projects = [1, 2, 3].map(() => project(t, { services: { web: app() }, networks }, engine));
  t.after(engine.down);
  const [first, ...others] = projects;
  await first.docker("network", "create", "--subnet=10.9.0.0/24", "shared");
  const deploy = async (p) => {
    await p.ok(`expose web --http --port 8080 --image ${HAPROXY}`);
    await p.ok("deploy");
  };
  await deploy(first);
  await Promise.all(others.map(deploy));
  const names = projects.map(({ name }) => `${name}.web-gateway`);
  const subnets = await first.docker("network", "inspect", "--format={{(index .IPAM.Config 0).Subnet}}", ...names);
  assert.deepEqual(subnets.split("\n").sort(), ["172.29.0.0/24", "172.29.1.0/24", "172.29.2.0/24"]);
  for (const p of projects) {
    assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    assert.equal(await p.sh("web", `wget -qO- ${p.name}-web-gateway-1:8080`), "v1");
  }
});
