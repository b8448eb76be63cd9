import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { describe, it } from "node:test";
import { NO_LAB, OLDEST_COMPOSE, ownEngine } from "../support/engine.js";
import { asPlugin, dockerConfig, ENDPOINT, PLUGINS } from "../support/plugins.js";
import { APP, app, BROKEN, freePort, HAPROXY, idle, project, ROOT, V2, V3 } from "../support/project.js";
import { expectStatus, run, start, until } from "../support/run.js";
import { registry, sshEndpoint, tlsEndpoint } from "../support/servers.js";

/** sshd gets a /run of its own, so the engine's socket must be elsewhere, as the lab's is. */
const NO_LAB_ENGINE = NO_LAB || (!process.env.LAB_HOME && "needs to run under `lab/engine run`");

/** An app that is not healthy while the project has the file `hold/VERSION`. */
async function site(t, { env, image = APP } = {}) {
  const port = await freePort();
  const test = "test ! -e /hold/$$VERSION && wget -qO- http://127.0.0.1:8080/health";
  const web = app({
    image,
    environment: { WORK_MS: 30 },
    healthcheck: { test, interval: "500ms", retries: 600 },
    ports: [`127.0.0.1:${port}:8080`],
    volumes: ["./hold:/hold:ro"],
  });
  return Object.assign(project(t, { services: { web } }, { env, files: { "hold/none": "" } }), { port });
}

/** What every set-up must be able to do. `during` runs in the middle of the rollout behind the gateway. */
async function mainStory(t, p, plugin, { enter = [], during } = {}) {
  await p.compose("up -d --wait");
  const found = await p.ids();
  await plugin.ok("deploy");
  assert.deepEqual(await p.ids(), found);

  await plugin.ok("deploy", V2);
  assert.deepEqual(await p.versions(), ["v2"]);
  await plugin.exits(1, "deploy", BROKEN);
  assert.deepEqual(await p.versions(), ["v2"]);
  await plugin.ok("rollout undo web --to-revision 1");
  assert.deepEqual(await p.versions(), ["v1"]);

  await plugin.ok(`expose web --http --image ${HAPROXY}`);
  await plugin.ok("deploy");
  const [program, ...args] = [...enter, process.execPath, `${ROOT}/test/support/load-process.js`, p.port];
  const load = start(program, args);
  t.after(() => load.signal("SIGKILL"));
  await load.printed(/answer v1/);
  p.write("hold/v3", "");
  const rollout = plugin.start("deploy", { ...V3, MONITOR: "5m" });
  await rollout.printed(/web: starting/);
  await until(async () => (await p.versions("web")).includes("v3"));
  await during?.();
  rmSync(`${p.dir}/hold/v3`);
  expectStatus(await rollout.done, 0);
  await load.printed(/answer v3/);
  load.signal("SIGTERM");
  assert.deepEqual(JSON.parse((await load.done).stdout.trim().split("\n").at(-1)).errors, {});
  assert.deepEqual([await p.names(), await p.versions("web")], [["web-1", "web-gateway-1"], ["v3"]]);
}

/** The plugin, with a context as its only way to an engine. */
async function throughContext(t, p, endpoint, variables) {
  const env = { ...dockerConfig(t), DOCKER_HOST: `unix://${p.dir}/none.sock`, ...variables };
  expectStatus(await run("docker", ["context", "create", "far", `--docker=${endpoint}`], { env }), 0);
  return asPlugin(t, p, env, ["--context", "far"]);
}

describe("a project is taken over, updated, broken, undone and put behind a gateway", { concurrency: 3 }, () => {
  it("on engine 20.10", { skip: NO_LAB }, async (t) => {
    const engine = await ownEngine("bookworm", [APP, HAPROXY]);
    const p = await site(t, engine).finally(() => t.after(engine.down));
    assert.match(await p.docker("version", "--format={{.Server.Version}}"), /^20\.10\./);
    await mainStory(t, p, asPlugin(t, p, { ...dockerConfig(t), ...engine.env }), engine);
  });

  it("over ssh, with every connection dropped in mid-rollout", { skip: NO_LAB_ENGINE }, async (t) => {
    const [p, ssh] = await Promise.all([site(t), sshEndpoint(t)]);
    const during = () => assert.ok(ssh.drop(2) > 0);
    await mainStory(t, p, await throughContext(t, p, ssh.docker, ssh.env), { during });
  });

  it("from a registry, with a moved tag and an image that is gone", { skip: NO_LAB_ENGINE }, async (t) => {
    const address = await registry(t);
    const p = await site(t, { image: `${address}/\${PROJECT}:latest` });
    const tag = `${address}/${p.name}:latest`;
    /** Leaves the image in the registry alone. */
    const publish = async (n) => {
      const id = await p.image("draft", `ENV N=${n}`);
      await p.docker("tag", id, `${address}/${p.name}:${n}`);
      await p.docker("push", `${address}/${p.name}:${n}`);
      await p.docker("rmi", "-f", id);
      const manifests = `http://${address}/v2/${p.name}/manifests`;
      const accept = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json";
      const pushed = await fetch(`${manifests}/${n}`, { headers: { accept } });
      const [type, body] = [pushed.headers.get("content-type"), await pushed.text()];
      assert.ok((await fetch(`${manifests}/latest`, { method: "PUT", headers: { "content-type": type }, body })).ok);
      t.after(() => run("docker", ["rmi", "-f", id]));
      return id;
    };
    const image = async () => (await p.running("web"))[0].Image;
    const first = await publish(1);
    const plugin = asPlugin(t, p, dockerConfig(t));
    await mainStory(t, p, plugin);
    assert.match((await plugin.ok("deploy web --pull always", { ...V3, MONITOR: "5m" })).stdout, /web: skip/);

    const second = await publish(2);
    await plugin.ok("deploy web --pull always", { ...V3, MONITOR: "5m" });
    assert.equal(await image(), second);
    await p.docker("rmi", "-f", first);
    assert.match((await plugin.ok("rollout undo web")).stdout, /pulling \S+@sha256:/);
    assert.deepEqual([await image(), await p.docker("inspect", "--format={{.Id}}", tag)], [first, second]);
  });

  it("with the oldest Compose 2", { skip: NO_LAB }, async (t) => {
    const env = dockerConfig(t, { compose: OLDEST_COMPOSE });
    const p = await site(t, { env });
    await mainStory(t, p, asPlugin(t, p, env));
    assert.match((await p.running())[0].Config.Labels["com.docker.compose.version"], /^2\./);
  });

  it("over TCP with TLS", { skip: !ENDPOINT.startsWith("unix:") && "needs an engine on a socket" }, async (t) => {
    const p = await site(t);
    await mainStory(t, p, await throughContext(t, p, await tlsEndpoint(t)));
  });
});

describe("older versions", { concurrency: 2 }, () => {
  it("refuses an engine before 20.10, and asks nothing more of it", async (t) => {
    const p = project(t, { services: { web: idle() } });
    const calls = [];
    const server = createServer(({ url }, response) => {
      calls.push(url);
      response.writeHead(200, { "api-version": "1.40" }).end("OK");
    }).listen(`${p.dir}/old.sock`);
    t.after(() => server.close());
    await once(server, "listening");
    const { stderr } = await p.exits(2, "deploy", {
      DOCKER_HOST: `unix://${p.dir}/old.sock`,
      DOCKER_CONTEXT: undefined,
    });
    assert.match(stderr, /has API 1\.40\. Docker Engine 20\.10 \(API 1\.41\) or later is needed/);
    assert.deepEqual(
      calls.filter((url) => !url.includes("/_ping")),
      [],
    );
  });

  it("checks the version of Compose", async (t) => {
    const p = project(t, { "x-pre-deploy-host-command": "touch hooked", services: { web: idle() } });
    const script = `echo "$*" >> ${p.dir}/calls\n[ "$2" = version ] && echo "$CLAIM" || exec ${PLUGINS.compose} "$@"`;
    p.write("compose.sh", `#!/bin/sh\n${script}\n`, 0o755);
    const plugin = asPlugin(t, p, dockerConfig(t, { compose: `${p.dir}/compose.sh` }));

    await t.test("refuses one before 2.32.4, before any hook runs", async () => {
      for (const CLAIM of ["2.32.3", "v2.4.9-desktop.1"])
        assert.match(
          (await plugin.exits(2, "deploy", { CLAIM })).stderr,
          /Compose 2\.\d+\.\d is too old\. Version 2\.32\.4 or/,
        );
      assert.deepEqual(await p.ids(), []);
      assert.ok(!existsSync(`${p.dir}/hooked`));
    });

    await t.test("accepts a development build", async () => {
      await plugin.ok("deploy", { CLAIM: "dev" });
      assert.ok(existsSync(`${p.dir}/hooked`));
    });

    await t.test("does not ask for it when there is nothing to do", async () => {
      p.write("calls", "");
      await plugin.ok("deploy");
      assert.match(readFileSync(`${p.dir}/calls`, "utf8"), /^(compose config.*\n)+$/);
    });
  });
});
