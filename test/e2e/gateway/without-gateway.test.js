import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { send } from "../../support/load.js";
import { app, NGINX, project, V2, V3 } from "../../support/project.js";
import { SETTINGS, site } from "../../support/routers.js";
import { until } from "../../support/run.js";

describe("a deploy behind a proxy, with no gateway", { concurrency: 2 }, () => {
  it("reloads nginx, in either order", async (t) => {
    const p = await site(t, "nginx", { update: SETTINGS });
    await p.ok("deploy");
    for (const variables of [V2, { ...V3, ORDER: "stop-first", N: "2" }]) {
      assert.match((await p.ok("deploy", variables)).stdout, /nginx in proxy is reloaded/);
      await p.serves(variables.VERSION);
      for (let n = 0; n < 4; n++)
        assert.deepEqual(await send(p.port, { timeoutMs: 2500 }), { body: variables.VERSION });
    }
  });

  it("takes Traefik into account", async (t) => {
    const p = await site(t, "Traefik");
    await p.ok("deploy", { N: "2" });

    await t.test("plans one batch when old and new labels conflict, and names the label", async () => {
      const { stdout } = await p.ok("deploy --dry-run", { N: "2", PRIORITY: "2" });
      assert.match(
        stdout,
        /1\. start 2 new.*disagree on traefik.http.routers.web.priority, so all are replaced in one batch/s,
      );
    });

    await t.test("gives Traefik time to see a new container before the old one goes", async () => {
      await p.ok("deploy web --replicas 1");
      await p.serves("v1");
      const update = (await p.ok("deploy", V2)).stdout;
      const at = (words) => Date.parse(new RegExp(`^(\\S+) web: .*${words}`, "m").exec(update)[1]);
      // Traefik looks every 2 s. A busy machine can only lengthen the wait.
      assert.ok(at("removed") - at("is ready") >= 2000, update);
      await p.serves("v2");
    });
  });

  for (const qualified of [false, true])
    it(`reloads another project's nginx that names the service${qualified ? " and its network" : ""}`, async (t) => {
      const shop = project(t);
      const networks = { default: { external: true, name: `${shop.name}-proxy` } };
      shop.write("compose.yaml", { services: { shop: app() }, networks });
      const host = qualified ? `shop.${networks.default.name}` : "shop";
      const content = `events {}\nhttp { server { location / { proxy_pass http://${host}:8080; } } }`;
      const nginx = { image: NGINX, configs: [{ source: "site", target: "/etc/nginx/nginx.conf" }] };
      const proxy = project(t, { services: { nginx }, networks, configs: { site: { content } } });
      await shop.docker("network", "create", networks.default.name);
      await shop.ok("deploy");
      await proxy.compose("up -d");
      const answer = () => proxy.sh("nginx", "timeout 5 wget -qO- 127.0.0.1");
      await until(answer);
      assert.match((await shop.ok("deploy", V2)).stdout, /nginx in \S+, which is not of this project, names it/);
      assert.equal(await answer(), "v2");
      await proxy.compose("down -t 0");
    });
});
