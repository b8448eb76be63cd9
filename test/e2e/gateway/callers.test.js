import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { answered, assertNoneFailed, ECHO, EXPOSE, edit, load, OPAQUE_CHECK } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { APP, app, BROKEN, CADDY, freePort, NGINX, project, TRAEFIK, V2 } from "../../support/project.js";
import { SOCKET } from "../../support/routers.js";
import { until } from "../../support/run.js";

const CADDYFILE = ":80 {\n\treverse_proxy web:8080\n}\n";
const ROUTES = {
  http: {
    routers: { web: { rule: "PathPrefix(`/`)", service: "web" } },
    services: { web: { loadBalancer: { servers: [{ url: "http://web:8080" }] } } },
  },
};
const RELAY = `http.createServer((_, response) => fetch(process.env.API_URL)
  .then(async (answer) => response.writeHead(answer.status).end(await answer.text()), () => response.writeHead(502).end())
).listen(80)`;

const quick = (port, rest) => ({ ports: [`127.0.0.1:${port}:80`], stop_signal: "SIGKILL", ...rest });

describe("expose routes through the gateway", { concurrency: 2 }, () => {
  it("Caddy, Traefik's files, nginx and a service of the project, and finds the port by itself", async (t) => {
    const ports = await Promise.all([1, 2, 3, 4].map(freePort));
    const content =
      "events {} http { access_log off; server { listen 80; location / { proxy_pass http://web:8080; } } }";
    const traefik = [
      "traefik",
      "--global.checknewversion=false",
      "--entrypoints.web.address=:80",
      "--providers.file.filename=/routes.yml",
    ];
    const services = {
      web: app({ ...ECHO, ...OPAQUE_CHECK }),
      caddy: quick(ports[0], { image: CADDY, volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"] }),
      traefik: quick(ports[1], { image: TRAEFIK, command: traefik, volumes: ["./routes.yml:/routes.yml:ro"] }),
      nginx: quick(ports[2], {
        image: NGINX,
        depends_on: ["web"],
        configs: [{ source: "nginx", target: "/etc/nginx/nginx.conf" }],
      }),
      shop: quick(ports[3], {
        image: APP,
        command: ["node", "-e", RELAY],
        environment: { API_URL: "http://web:8080/" },
      }),
      metrics: { image: APP, environment: { SCRAPE: "web:9090" }, stop_signal: "SIGKILL" },
    };
    for (const name of ["caddy", "traefik", "nginx", "shop", "metrics"])
      services[name].deploy = { update_config: { monitor: "200ms" } };
    const p = project(
      t,
      { services, configs: { nginx: { content } } },
      { files: { Caddyfile: CADDYFILE, "routes.yml": ROUTES } },
    );
    await p.compose("up -d --wait");
    const plan = async () => (await p.ok("deploy web --dry-run", V2)).stdout;

    await t.test("before that, a plan says what can be lost", async () => {
      const [, callers] = /Requests from (.*) can reach a container that is not ready.*expose web` prevents both/.exec(
        await plan(),
      );
      assert.deepEqual(callers.split(", ").sort(), ["Caddy in caddy", "Traefik in traefik", "nginx in nginx", "shop"]);
    });

    await t.test("after it, none of them reaches a broken version or loses a request", async () => {
      await p.ok(EXPOSE);
      await p.ok("deploy");
      assert.match(await plan(), /Traffic moves at web-gateway/);
      const loads = await Promise.all(ports.map((port) => load(t, port, { clients: 2 })));
      await p.exits(1, "deploy", { ...BROKEN, MONITOR: "1s" });
      await p.ok("deploy", V2);
      for (const traffic of loads) {
        await answered(traffic, "v2");
        await assertNoneFailed(traffic);
        assert.deepEqual(Object.keys(traffic.tally.answers).sort(), ["v1", "v2"]);
      }
      assert.equal(readFileSync(`${p.dir}/compose.yaml`, "utf8").match(/web-gateway:web/g).length, 4);
    });

    await t.test("a plan promises nothing for a caller that has lost its link, and expose puts that back", async () => {
      edit(p, ["services", "caddy", "links"], []);
      const { stdout } = await p.ok("deploy --dry-run", { VERSION: "v3" });
      assert.match(stdout, /Requests from Caddy in caddy can reach.*do not go through web-gateway/);
      assert.doesNotMatch(stdout, /Traffic moves at/);
      assert.match((await p.ok("expose web")).stdout, /In caddy, web now stands for the gateway/);
    });
  });

  it("Traefik's labels, on the network that Traefik is on, with its headers as before", async (t) => {
    const port = await freePort();
    const p = project(t);
    const command = [
      "traefik",
      "--entrypoints.web.address=:80",
      "--providers.providersThrottleDuration=100ms",
      `--providers.docker.constraints=Label(\`com.docker.compose.project\`,\`${p.name}\`)`,
      "--providers.docker.defaultRule=Host(`{{ normalize .Name }}`) || Host(`127.0.0.1`)",
    ];
    const traefik = quick(port, {
      image: TRAEFIK,
      labels: ["traefik.enable=false"],
      command,
      volumes: [`${SOCKET}:/var/run/docker.sock`],
    });
    p.write("compose.yaml", {
      services: { web: app({ ...ECHO, expose: [8080], labels: { "traefik.enable": "true" } }), traefik },
    });
    const forwarded = async () => {
      const byDefaultName = { path: "/headers", headers: { host: `web-${p.name}` }, timeoutMs: 2000 };
      const headers = JSON.parse(await until(async () => (await send(port, byDefaultName)).body, "a route"));
      return [headers["x-forwarded-for"], headers["x-forwarded-proto"], headers["x-forwarded-host"]];
    };
    await p.compose("up -d");
    const before = await forwarded();
    await p.ok(EXPOSE);
    await p.compose("up -d --wait");
    assert.deepEqual(await forwarded(), before);
    assert.equal((await p.running("web-gateway"))[0].Config.Labels["traefik.docker.network"], `${p.name}_default`);
  });

  it("all but another project's proxy, which it and the plan tell what to call", async (t) => {
    const [shop, port] = [project(t), await freePort()];
    const networks = { default: { external: true, name: `${shop.name}-proxy` } };
    shop.write("compose.yaml", { services: { web: app() }, networks });
    const caddy = quick(port, { image: CADDY, volumes: ["./conf:/etc/caddy:ro"] });
    const proxy = project(t, { services: { caddy }, networks }, { files: { "conf/Caddyfile": CADDYFILE } });
    await shop.docker("network", "create", networks.default.name);
    await Promise.all([shop.ok("deploy"), proxy.compose("up -d")]);
    const name = `${shop.name}-web-gateway-1`;
    assert.match(
      (await shop.ok(EXPOSE)).stdout,
      new RegExp(`caddy-1 goes on calling web directly.*Have it call ${name}`),
    );
    assert.match(
      (await shop.ok("deploy")).stdout,
      new RegExp(`do not go through web-gateway. Have \\S+caddy-1 call ${name}`),
    );

    proxy.write("conf/Caddyfile", CADDYFILE.replace("web", name));
    await proxy.compose("restart");
    const traffic = await load(t, port);
    assert.match((await shop.ok("deploy", V2)).stdout, /Traffic moves at web-gateway/);
    await answered(traffic, "v2");
    await assertNoneFailed(traffic);
    await proxy.compose("down -t 0");
  });
});
