import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { LEASE_SECONDS } from "../../src/gateway/layout.ts";
import { send, startLoad } from "../support/load.js";
import { app, BROKEN, freePort, HANGING, HAPROXY, NGINX, project, TRAEFIK, V2, V3 } from "../support/project.js";
import { docker, until } from "../support/run.js";

const socket = (await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}")).replace("unix://", "");
const EXPOSE = `expose web --image ${HAPROXY}`;
const LOAD = { clients: 4, pauseMs: 20 };
const SETTINGS = { order: "${ORDER:-start-first}", failure_action: "${ON_FAILURE:-pause}", parallelism: "${BATCH:-1}" };
/** It exits at once on SIGTERM, with requests in flight. */
const web = ({ update, ...rest } = {}) =>
  app({ environment: { WORK_MS: 60 }, replicas: "${N:-1}", update, rollback: { delay: "0s" }, ...rest });

const LISTENING = {
  test: "nc -w1 127.0.0.1 80 -e true",
  interval: "10s",
  start_interval: "500ms",
  start_period: "90s",
};
const ROUTERS = {
  "a published port": (port, options) => ({ web: web({ ports: [`127.0.0.1:${port}:8080`], ...options }) }),
  Traefik: (port, options) => ({
    web: web({
      labels: {
        "traefik.enable": "true",
        "traefik.http.routers.web.rule": "PathPrefix(`/`)",
        "traefik.http.routers.web.priority": "${PRIORITY:-1}",
        "traefik.http.services.web.loadbalancer.server.port": "8080",
      },
      ...options,
    }),
    proxy: {
      image: TRAEFIK,
      command: [
        "traefik",
        "--global.checknewversion=false",
        "--providers.docker.exposedbydefault=false",
        "--providers.docker.constraints=Label(`com.docker.compose.project`,`${PROJECT}`)",
        "--entrypoints.web.address=:80",
        "--entrypoints.web.transport.lifecycle.gracetimeout=100ms",
      ],
      healthcheck: LISTENING,
      ports: [`127.0.0.1:${port}:80`],
      volumes: [`${socket}:/var/run/docker.sock:ro`],
    },
  }),
  nginx: (port, options) => ({
    web: web(options),
    proxy: {
      image: NGINX,
      depends_on: ["web"],
      healthcheck: LISTENING,
      ports: [`127.0.0.1:${port}:80`],
      volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"],
    },
  }),
};
const NGINX_CONF =
  "user nobody nogroup;\nevents {}\nhttp {\n  access_log off;\n  server {\n    listen 80;\n    location / { proxy_pass http://web:8080; }\n  }\n}\n";

async function site(t, router, options) {
  const port = await freePort();
  const p = project(
    t,
    { services: ROUTERS[router](port, options), volumes: { data: null } },
    { files: { "nginx.conf": NGINX_CONF } },
  );
  return Object.assign(p, {
    port,
    serves: (version) =>
      until(async () => (await send(port, { timeoutMs: 2000 })).body === version, `${version} to answer`),
  });
}

async function exposed(t, router, options, variables) {
  const p = await site(t, router, options);
  await p.ok(`${EXPOSE} --http`);
  await p.ok("deploy", variables);
  await p.serves("v1");
  return p;
}

/** Runs the steps under load, and fails at the first that loses a request. */
async function lossless(t, p, steps) {
  const load = startLoad(p.port, LOAD);
  t.after(() => load.stop());
  for (const [title, step] of Object.entries(steps)) {
    await step();
    const sent = load.tally.sent;
    await until(() => load.tally.sent > sent + 2 * LOAD.clients);
    assert.deepEqual(load.tally.errors, {}, `requests failed during ${title}`);
  }
  const tally = await load.stop();
  assert.equal(tally.failed, 0);
  t.diagnostic(`${tally.sent} requests, none failed`);
  return tally;
}

describe("not one failed request", { concurrency: 3 }, () => {
  // The full matrix takes some minutes more.
  const full = Boolean(process.env.FULL_MATRIX);
  const matrix = Object.keys(ROUTERS).flatMap((router) => [
    [router, 1],
    [router, 3],
  ]);
  for (const [router, count] of matrix.filter(
    ([router, count]) => full || (router === "a published port") === (count === 3),
  )) {
    it(`with ${count} of web behind ${router}, through every kind of rollout`, async (t) => {
      const N = String(count);
      // With FAIL_AT set, the host's check turns that container of the rollout down after the others have served.
      const check = 'test -z "$$FAIL_AT" || { echo >> checks; test $$(wc -l < checks) -lt "$$FAIL_AT"; }';
      const p = await exposed(t, router, { update: { ...SETTINGS, "x-healthcheck-host-command": check } }, { N });
      const tally = await lossless(t, p, {
        "an update": () => p.ok("deploy", { N, ...V2 }),
        "a stop-first update": () => p.ok("deploy", { N, ...V3, ORDER: "stop-first", BATCH: "0" }),
        "a broken version": () => p.exits(1, "deploy", { N, ...BROKEN }),
        "a broken stop-first version": () => p.exits(1, "deploy", { N, ...BROKEN, ORDER: "stop-first" }),
        "a rollback": () => p.exits(1, "deploy", { N, VERSION: "v4", ON_FAILURE: "rollback", FAIL_AT: N }),
        "an undo": () => p.ok("rollout undo web --to-revision 2"),
        "a scale-up": () => p.ok(`scale web=${count + 1}`),
        "a scale-down": () => p.ok(`scale web=${count}`),
        async "kill -9, and the end of its lease"() {
          const run = p.start("deploy", { N, ...HANGING });
          await until(async () => (await p.versions("web")).includes("slow"));
          run.signal("SIGKILL");
          const killed = Date.now();
          await until(() => Date.now() - killed > (LEASE_SECONDS + 2) * 1000, "the lease to run out");
        },
        "the deploy after that": () => p.ok("deploy", { N, VERSION: "v5", BATCH: "0" }),
      });
      assert.deepEqual(Object.keys(tally.answers).sort(), ["v1", "v2", "v3", ...(count > 1 ? ["v4"] : []), "v5"]);
    });
  }

  for (const [router, count] of full ? matrix : [matrix[0]]) {
    it(`with ${count} of web behind ${router}, through 50 deploys in a row`, async (t) => {
      const variables = { N: String(count), BATCH: "0" };
      const p = await exposed(t, router, { update: SETTINGS }, variables);
      const deploys = Array.from({ length: 50 }, (_, n) => [
        `deploy ${n}`,
        () => p.ok("deploy", { ...variables, VERSION: `n${n}` }),
      ]);
      assert.equal(Object.keys((await lossless(t, p, Object.fromEntries(deploys))).answers).length, 51);
    });
  }

  it("when a request takes 20 s to finish", async (t) => {
    const p = await exposed(t, "a published port");
    const slow = send(p.port, { path: "/?ms=20000", timeoutMs: 120_000 });
    await p.ok("deploy", V2);
    assert.deepEqual([await slow, await send(p.port)], [{ body: "v1" }, { body: "v2" }]);
  });

  it("while the only replica, which keeps data and has no health check, is replaced", async (t) => {
    const p = await exposed(
      t,
      "a published port",
      { volumes: ["data:/data"], healthcheck: undefined, environment: { BOOT_MS: 1000 } },
      { MONITOR: "200ms" },
    );
    await lossless(t, p, {
      "an update": async () => assert.match((await p.ok("deploy", { ...V2, MONITOR: "200ms" })).stdout, /stop-first/),
    });
  });

  it("while a change of the gateway's configuration is refused, reloaded in place or undone", async (t) => {
    const p = await exposed(t, "a published port");
    const [gateway] = await p.ids("web-gateway");
    const text = readFileSync(`${p.dir}/compose.web-gateway.yaml`, "utf8");
    const withRule = (rule) =>
      p.write("compose.web-gateway.yaml", text.replace(/^( +)option forwardfor.*/m, `$&\n$1${rule}`));
    await lossless(t, p, {
      async "a refused change"() {
        withRule("no-such-keyword");
        assert.match((await p.start("deploy", V2).done).stderr, /no-such-keyword/);
        assert.deepEqual(await p.versions("web"), ["v1"]);
      },
      async "a reload"() {
        withRule("http-request return status 418 if { path /tea }");
        assert.match((await p.ok("deploy", V2)).stdout, /web-gateway: reloaded/);
        assert.deepEqual(await send(p.port, { path: "/tea" }), { error: 418 });
        assert.match((await p.ok("deploy", V2)).stdout, /Nothing to do/);
      },
      async "its undo"() {
        await p.ok("rollout undo");
        assert.deepEqual(await send(p.port, { path: "/tea" }), { body: "v1" });
      },
    });
    assert.deepEqual(await p.ids("web-gateway"), [gateway]);
  });
});

describe("expose", { concurrency: 3 }, () => {
  for (const [title, options] of [
    ["start-first", {}],
    ["stop-first", { volumes: ["data:/data"] }],
  ]) {
    it(`edits files only, and the next deploy hands the port over, ${title}`, async (t) => {
      const p = await site(t, "a published port", options);
      assert.match((await p.exits(2, EXPOSE)).stderr, /--http or --tcp/);
      await p.compose("up -d");
      await p.serves("v1");
      const ids = await p.ids();
      assert.match((await p.ok(`${EXPOSE} --dry-run`)).stdout, /speaks HTTP.*^\+\+\+ b\/compose.web-gateway.yaml/ms);
      assert.equal(existsSync(`${p.dir}/compose.web-gateway.yaml`), false);
      await p.ok(EXPOSE);
      assert.match((await p.ok(EXPOSE)).stdout, /already behind web-gateway/);
      assert.deepEqual(await p.ids(), ids);

      await p.exits(1, "deploy", BROKEN);
      await p.serves("v1");
      assert.deepEqual(
        (await p.running()).map(({ Id }) => Id),
        ids,
      );

      assert.match((await p.ok("deploy", V2)).stdout, /Port \d+ passes from \S+web-1. It is closed once/);
      assert.deepEqual([await send(p.port), await p.names()], [{ body: "v2" }, ["web-1", "web-gateway-1"]]);
      const deployed = await p.ids();
      await p.compose("up -d", V2);
      assert.deepEqual(await p.ids(), deployed);

      await p.ok("rollout undo");
      await p.serves("v1");
      assert.deepEqual(await p.names(), ["web-1"]);
    });
  }

  it("leaves the file alone where it cannot help", async (t) => {
    const text = `x-ports: &ports ["1:8080"]\nservices:\n  web: {image: x, ports: *ports}\n  dns: {image: x, ports: ["53/udp"]}\n`;
    const p = project(t, text);

    await t.test("refuses a UDP port", async () => {
      assert.match((await p.exits(2, "expose dns --tcp")).stderr, /UDP/);
    });

    await t.test("prints what to paste for ports that come from a YAML anchor", async () => {
      assert.match((await p.exits(2, "expose web --http")).stdout, /Take the ports off web.*web-gateway:/s);
    });

    assert.equal(readFileSync(`${p.dir}/compose.yaml`, "utf8"), text);
  });
});

describe("without a gateway", { concurrency: 2 }, () => {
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
});
