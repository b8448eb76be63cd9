import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { it } from "node:test";
import { EDGE_ENV, NO_EDGE, removeEdge, visit } from "../../support/edge.js";
import { ownEngine } from "../../support/engine.js";
import { answered, assertNoneFailed, load, moreRequests } from "../../support/gateway.js";
import { between } from "../../support/laptop.js";
import { APP, HAPROXY, project, ROOT } from "../../support/project.js";
import { until } from "../../support/run.js";
import { pebble, sshEndpoint } from "../../support/servers.js";

it("examples/first-server goes from a laptop to two HTTPS sites, and loses no request", {
  skip: NO_EDGE,
}, async (t) => {
  t.after(removeEdge);
  const [laptop, ssh, acme] = await Promise.all([ownEngine("forky", [APP]), sshEndpoint(t), pebble(t)]);
  t.after(laptop.down);
  const server = {
    ...ssh.env,
    ...between(laptop),
    DOCKER_HOST: ssh.docker.replace("host=", ""),
    DOCKER_CONTEXT: undefined,
  };
  const site = async (name, flags) => {
    const p = project(t, undefined, { env: { ...EDGE_ENV, ORCHESTRATE_GATEWAY_IMAGE: HAPROXY, NODE_IMAGE: APP } });
    cpSync(`${ROOT}/examples/first-server/${name}`, p.dir, { recursive: true });
    p.write("root.pem", acme.root);
    await p.ok(`expose web --domain ${name}.example --acme-server ${acme.url} --acme-root root.pem`, laptop.env);
    const deploy = (status = 0) => p.exits(status, `deploy ${flags}`, server);
    assert.match((await deploy()).stdout, new RegExp(`https://${name}.example: served`));
    const change = (path, from, to) => p.write(path, readFileSync(`${p.dir}/${path}`, "utf8").replace(from, to));
    return {
      p,
      deploy,
      change,
      running: await load(t, 443, { clients: 8, tls: { servername: `${name}.example`, ca: acme.ca } }),
    };
  };
  const shop = await site("shop", "--build --send");
  const blog = await site("blog", "--send");

  shop.change("server.cjs", "Welcome", "Hello, and welcome");
  assert.match((await shop.deploy()).stdout, /Sent image \S+: 1 of \d+ layers/);
  await answered(shop.running, "Hello, and welcome to the shop");
  shop.change("server.cjs", "const server", "const const");
  assert.match((await shop.deploy(1)).stdout, /SyntaxError/);
  assert.match((await shop.p.ok(`logs --previous web -p ${shop.p.name}`, server)).stdout, /SyntaxError/);
  await shop.p.ok("rollback", server);
  assert.equal(await visit("shop.example", acme.ca), "Hello, and welcome to the shop");
  await shop.p.ok("rollout undo web --to-revision 1", server);
  assert.equal(await visit("shop.example", acme.ca), "Welcome to the shop");

  blog.change("site/index.html", "first", "second");
  await blog.deploy();
  await until(async () => /A second post/.test(await visit("blog.example", acme.ca)));
  assert.match((await blog.p.ok("status", server)).stdout, /web +1\/1 +healthy .*https:\/\/blog.example/);
  for (const { running } of [shop, blog]) {
    await moreRequests(running);
    await assertNoneFailed(running);
    t.diagnostic(`${running.tally.sent} requests`);
  }
});
