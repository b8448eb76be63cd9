// What a project on a server that has been in use for a while brings with it.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { faultProxy } from "../support/fault-proxy.js";
import { APP, app, idle, job, NGINX, project, V2 } from "../support/project.js";
import { until } from "../support/run.js";

describe("a rollout", { concurrency: 2 }, () => {
  it("notices the crash of a replica that had passed, with no events to tell of it", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 3 }) } });
    await p.ok("deploy");
    const started = [];
    let crash;
    const result = await (await faultProxy(t, p)).cutEvents(1, "deploy --force", (call, command) => {
      const [, id] = /^POST \S*\/containers\/([^/]+)\/start/.exec(call) ?? [];
      if (!id || started.push(id) !== 2) return;
      command.signal("SIGSTOP");
      crash = p.docker("kill", started[0]).finally(() => command.signal("SIGCONT"));
    });
    await crash;
    assert.equal(result.status, 1, result.output);
    assert.match(result.output, /exited with status 137 after it was ready/);
    assert.equal((await p.running()).filter(({ Id }) => !started.includes(Id)).length, 2);
  });

  it("never runs two schedulers at once, and says why", async (t) => {
    const p = project(t, { services: { beat: idle() } });
    await p.ok("deploy");
    const events = p.watch();
    assert.match((await p.ok("deploy", V2)).stdout, /stop-first, because its name shows it to be a scheduler/);
    assert.deepEqual(await events(), ["die beat v1", "start beat v2"]);
  });

  it("waits for a slow first boot with no timing in the file, and allows twice that time at the next deploy", async (t) => {
    const healthcheck = { test: ["CMD", "wget", "-qO-", "http://127.0.0.1:8080/health"] };
    const p = project(t, {
      services: { web: { ...app({ environment: { BOOT_MS: 11_000 } }), healthcheck, deploy: {} } },
    });
    await p.ok("deploy");
    const { output } = await p.exits(1, "deploy", { BROKEN: "1" });
    const seconds = Number(/was not healthy after ([\d.]+)s/.exec(output)?.[1]);
    assert.ok(seconds >= 22, output);
    assert.match(output, /healthcheck\.start_period or deploy\.update_config\.monitor/);
  });

  it("goes through the services in the reverse of the deploy's order", async (t) => {
    const p = project(t, { services: { api: idle(), web: idle({ depends_on: ["api"] }) } });
    await p.ok("deploy");
    await p.ok("deploy", V2);
    const events = p.watch();
    await p.ok("rollout undo");
    assert.deepEqual(await events(), ["start web v1", "die web v2", "start api v1", "die api v2"]);
  });

  it("that run in the container use the image's shell", async (t) => {
    const web = idle({ image: "${PROJECT}:1", update: { "x-pre-stop-command": "echo in $$SHELL_NAME" } });
    const Dockerfile = `FROM ${APP}\nSHELL ["/bin/env", "SHELL_NAME=its-own", "/bin/sh", "-c"]\n`;
    const p = project(t, { services: { web: { ...web, build: "." } } }, { files: { Dockerfile } });
    await p.ok("deploy");
    assert.match((await p.ok("deploy", V2)).output, /in its-own/);
  });
});

describe("a service with no restart policy", { concurrency: 2 }, () => {
  it("is a server if it has been running as one", async (t) => {
    const cache = idle({ restart: "no", healthcheck: undefined, update: { monitor: "500ms" } });
    const p = project(t, { services: { cache, web: idle({ depends_on: ["cache"] }) } });
    await p.compose("up -d");
    const before = await p.ids();
    await p.ok("deploy");
    assert.deepEqual(await p.ids(), before);
    await p.ok("deploy", V2);
    assert.deepEqual(await p.versions(), ["v2", "v2"]);
  });

  for (const [when, script] of [
    ["at once", "true"],
    ["after it has been watched", "until test -e /flags/end; do sleep 0.1; done"],
  ]) {
    it(`that exits with 0 ${when} deploys again, and is no drift`, async (t) => {
      const setup = job(script, { volumes: ["./flags:/flags:ro"], deploy: { update_config: { monitor: "1s" } } });
      const p = project(t, { services: { setup } }, { files: { "flags/none": "" } });
      await p.ok("deploy");
      p.write("flags/end", "");
      await until(async () => (await p.running()).length === 0);
      for (const command of [
        "deploy --dry-run --exit-code",
        "deploy",
        "deploy --dry-run --exit-code",
        "rollout status",
      ])
        await p.ok(command);
    });
  }

  it("refuses to deploy a service with models by name, and says how to start it", async (t) => {
    const p = project(t, { services: { web: idle({ models: ["llm"] }) }, models: { llm: { model: "ai/tiny" } } });
    assert.match((await p.exits(2, "deploy web")).stderr, /it uses models.*docker compose up -d web/s);
    assert.match((await p.ok("deploy")).output, /web does not run.*docker compose up -d web/);
  });
});

describe("networks", { concurrency: 2 }, () => {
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
