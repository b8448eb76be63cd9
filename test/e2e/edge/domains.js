import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { describe, it } from "node:test";
import { EDGE, EDGE_ENV, localRoot, NO_EDGE, removeEdge, siteProject, visit, webSocket } from "../../support/edge.js";
import { assertNoneFailed, EXPOSE, load, moreRequests, setting } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { ENDPOINT } from "../../support/plugins.js";
import { APP, app, project, TRAEFIK } from "../../support/project.js";
import { docker, run, until } from "../../support/run.js";
import { pebble, selfSigned } from "../../support/servers.js";

const edge = async () => JSON.parse((await run("docker", ["inspect", EDGE])).stdout)[0];

describe("the edge", { skip: NO_EDGE }, () => {
  it("serves two projects that deploy at once, and keeps them apart", async (t) => {
    const a = await siteProject(t, "a", "--domain a.localhost --domain both.localhost");
    const b = await siteProject(t, "b", "--domain b.localhost --domain both.localhost/api/v1");
    const { stdout } = await a.ok("deploy --dry-run");
    assert.match(stdout, /create project orchestrate-edge: .*\n.*create site https:\/\/a.localhost: it leads to web/);
    assert.equal(await edge(), undefined);
    await Promise.all([a.ok("deploy"), b.ok("deploy")]);
    const ca = await localRoot();
    for (const [host, path, answer] of [
      ["a.localhost", "/", "a"],
      ["B.LocalHost", "/any/thing?x=1", "b"],
      ["both.localhost", "/api", "a"],
      ["both.localhost", "/api/v1", "b"],
      ["both.localhost", "/api/v1/a/b/c/d/e", "b"],
      ["both.localhost", "/api/v10", "a"],
      ["both.localhost", "/api/v1/../../x", "a"],
      ["both.localhost", "/../../b.localhost/whole", "a"],
      ["both.localhost", "/*/*", "a"],
      ["both.localhost", "/%5Capi/%00/[", "a"],
    ])
      assert.equal(await visit(host, ca, { path }), answer, host + path);
    assert.equal(await visit("a.localhost", ca, { headers: { host: "c.localhost" } }), 404);
    assert.equal(await visit("c.localhost", ca), "EPROTO");
    let location;
    const onResponse = ({ headers }) => ({ location } = headers);
    assert.deepEqual(await send(80, { path: "/x?y", headers: { host: "a.localhost" }, onResponse }), { error: 308 });
    assert.equal(location, "https://a.localhost/x?y");

    const claimed = {
      "x-forwarded-for": "9.9.9.9",
      "x-real-ip": "9.9.9.9",
      forwarded: "for=9.9.9.9",
      "x-forwarded-port": "9.9",
    };
    const seen = await visit("a.localhost", ca, { path: "/headers", headers: claimed });
    assert.doesNotMatch(seen, /9\.9/);
    assert.match(seen, /"host":"a.localhost".*"x-forwarded-proto":"https"/);

    const { Mounts, NetworkSettings, Id } = await edge();
    assert.deepEqual(
      Mounts.map(({ Name }) => Name),
      ["orchestrate-edge_data"],
    );
    assert.match(await docker("compose", "ls"), /orchestrate-edge +running/);
    const own = NetworkSettings.Networks[`${a.name}.web-gateway`].IPAddress;
    const [other] = await b.running("web-gateway");
    const address = other.NetworkSettings.Networks[`${b.name}.web-gateway`].IPAddress;
    const tries = [`${own} 443`, `${own} 2019`, `${own} 2020`, `${address} 8080`];
    const open = await a.sh(
      "web",
      `${tries.map((to) => `timeout 2 nc ${to} -e true 2>&- && echo ${to}`).join(" & ")}; wait`,
    );
    assert.equal(open, `${own} 443`);
    assert.equal(await docker("exec", EDGE, "cat", "/proc/sys/net/ipv4/ip_forward"), "0");

    assert.match((await a.ok("deploy")).stdout, /Nothing to do/);
    await a.compose("down");
    await a.compose("up -d");
    await docker("restart", EDGE);
    await until(async () => (await visit("a.localhost", ca)) === "a");
    assert.equal((await edge()).Id, Id);

    // Any deploy brings back the routes of all.
    await docker("rm", "-f", EDGE);
    await b.ok("deploy");
    assert.equal(await visit("a.localhost", ca), "a");
    await a.compose("down");
    await a.ok("down");
    assert.equal(await docker("network", "ls", "-q", `--filter=name=${a.name}`), "");
    assert.match((await b.ok("down")).stdout, /remove project orchestrate-edge/);
    assert.equal(await edge(), undefined);
    assert.equal(await docker("volume", "ls", "-q", "--filter=name=orchestrate-edge"), "orchestrate-edge_data");
  });

  it("costs a site no request and no WebSocket while another comes, changes and goes", async (t) => {
    const acme = await pebble(t);
    const a = await siteProject(t, "a", `--domain a.example ${acme.flags}`);
    await a.ok("deploy");
    const running = await load(t, 443, { clients: 16, tls: { servername: "a.example", ca: acme.ca } });
    const echoes = await webSocket(t, "a.example", acme.ca);

    const b = await siteProject(t, "b", "--domain a.example");
    const taken = `cannot have https://a.example, which service web of project ${a.name} has. Nothing was changed.`;
    assert.ok((await b.exits(2, "deploy")).stderr.includes(taken));
    assert.deepEqual(await b.containers(), []);

    const parked = await b.docker("run", "-d", `--name=${b.name}-parked`, APP, "httpd", "-f", "-h", "/tmp");
    await acme.point(
      "b.example",
      await b.docker("inspect", "-f", "{{.NetworkSettings.Networks.bridge.IPAddress}}", parked),
    );
    setting(b, "domains", ["b.example"]);
    await b.ok(`expose web ${acme.flags}`);
    assert.match(
      (await b.exits(1, "deploy")).stdout,
      /b.example has no certificate.*DNS record must point at this server/,
    );
    await acme.point("b.example", "127.0.0.1");
    await b.ok("deploy");
    assert.equal(await visit("b.example", acme.ca), "b");

    const own = await load(t, 443, { tls: { servername: "b.example", ca: acme.ca } });
    await b.ok("expose web --domain www.b.example");
    await b.ok("deploy");
    assert.equal(await visit("www.b.example", acme.ca), "b");
    await b.ok("rollout undo");
    assert.equal(await visit("www.b.example", acme.ca), 404);
    await assertNoneFailed(own);

    const certify = async (names) => {
      const { key, cert } = await selfSigned(b.dir, names);
      b.write("site.pem", `\ufeff${cert}${key}`.replaceAll("\n", "\r\n"));
      return cert;
    };
    const first = await certify("DNS:b.example,DNS:*.b.example");
    await b.ok("expose web --certificate site.pem");
    await b.ok("deploy");
    assert.equal(await visit("www.b.example", first), "b");
    await certify("DNS:b.example");
    assert.match((await b.exits(2, "deploy")).stderr, /not valid for www.b.example/);
    const renewed = await certify("DNS:b.example,DNS:www.b.example");
    await b.ok("deploy");
    assert.equal(await visit("b.example", renewed), "b");

    // Its own certificate stands in while an authority issues none.
    setting(b, "certificate", null);
    setting(b, "acme_server", "https://127.0.0.1:1/dir");
    assert.match((await b.exits(1, "deploy")).stdout, /cannot reach the ACME server/);
    assert.equal(await visit("b.example", renewed), "b");

    await b.ok("down");
    await moreRequests(running);
    await echoes();
    await assertNoneFailed(running);
  });

  it("moves a path or a domain only to a service that works", async (t) => {
    const a = await siteProject(t, "a", "--domain a.localhost");
    await a.ok("deploy");
    const ca = await localRoot();
    const b = await siteProject(t, "b", "--domain a.localhost/api", { web: { command: ["false"] } });
    assert.doesNotMatch((await b.exits(1, "deploy")).stdout, /served/);
    assert.equal(await visit("a.localhost", ca, { path: "/api" }), "a");

    const running = await load(t, 443, { tls: { servername: "a.localhost", ca } });
    a.write("compose.yaml", { services: { site: app({ expose: [8080], environment: { VERSION: "renamed" } }) } });
    await a.ok(`${EXPOSE.replace("web", "site")} --domain a.localhost`);
    await a.ok("deploy");
    assert.equal(await visit("a.localhost", ca), "renamed");
    await a.ok("rollout undo");
    assert.equal(await visit("a.localhost", ca), "a");
    await assertNoneFailed(running);
  });

  it("takes port 80 over from a service, and gives it back in an undo", async (t) => {
    t.after(removeEdge);
    const p = project(t, { services: { web: app({ ports: ["80:8080"] }) } }, { env: EDGE_ENV });
    await p.ok("deploy");
    assert.match((await p.ok(`${EXPOSE} --domain shop.localhost`)).stdout, /leaves ports 80 and 443 to the edge/);
    assert.match(
      (await p.ok("deploy")).stdout,
      /with a gap once .*-web-1 has stopped.*https:..shop.localhost: served/s,
    );
    assert.equal(await visit("shop.localhost", await localRoot()), "v1");
    await p.ok("rollout undo");
    assert.deepEqual(await send(80), { body: "v1" });
    assert.equal(await edge(), undefined);
  });

  it("names what holds its ports before it changes anything, and leaves domains to a Traefik that does", async (t) => {
    const p = await siteProject(t, "v1", "--domain shop.localhost/shop");
    const server = createServer().listen(443);
    t.after(() => server.close());
    await once(server, "listening");
    assert.match((await p.exits(2, "deploy")).stderr, /(the program \S+|a program) on the host holds port 443/);
    await once(server.close(), "close");

    const model = (web) => ({ services: { web: { ...web, ports: ["80:80", "443:443"] } } });
    const other = project(t, model({ image: APP, init: true }));
    await other.compose("up -d");
    const holder = `container ${other.name}-web-1 of project ${other.name} holds port`;
    assert.ok((await p.exits(2, "deploy")).stderr.includes(holder));
    assert.deepEqual(await p.containers(), []);

    const command = [
      "traefik",
      "--providers.docker",
      "--providers.docker.exposedbydefault=false",
      "--entrypoints.a.address=:80",
      "--entrypoints.b.address=:443",
    ];
    other.write(
      "compose.yaml",
      model({ image: TRAEFIK, command, volumes: [`${ENDPOINT.slice(7)}:/var/run/docker.sock`] }),
    );
    await other.compose("up -d");
    assert.match((await p.ok("deploy")).stdout, /Traefik in .* serves https:..shop.localhost.shop/);
    const tls = { servername: "shop.localhost", rejectUnauthorized: false };
    await until(async () => (await send(443, { tls, path: "/shop/x" })).body === "v1");
    assert.deepEqual(await send(443, { tls, path: "/shops" }), { error: 404 });
    assert.deepEqual(await send(80, { path: "/shop", headers: { host: "shop.localhost" } }), { error: 301 });
    assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    const rival = await siteProject(t, "v2", "--domain shop.localhost/shop");
    assert.match((await rival.exits(2, "deploy")).stderr, /which Traefik sends to .*-web-gateway-1/);
    await other.compose("stop");
    assert.match((await p.exits(2, "deploy")).stderr, /Traefik is to serve .* and does not run/);
    assert.equal(await edge(), undefined);
    await p.ok("down");
  });
});
