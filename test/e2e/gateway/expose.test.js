import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { describe, it } from "node:test";
import { behindGateway, EXPOSE, edit, setting, withGateway } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { APP, app, BIN, BROKEN, freePort, project, V2 } from "../../support/project.js";
import { site } from "../../support/routers.js";
import { expectStatus, run } from "../../support/run.js";

const COMPOSE_2 = `${process.env.LAB_HOME}/compose2/bin/docker-compose`;

const NO_MOUNTS =
  (await run("unshare", ["--mount", "true"]).catch(() => ({}))).status !== 0 && "it needs root on Linux";

describe("expose", { concurrency: 3 }, () => {
  for (const [title, options] of [
    ["start-first", {}],
    ["stop-first", { volumes: ["data:/data"] }],
  ]) {
    it(`edits files only, and the next deploy hands the port over, ${title}`, async (t) => {
      const p = await site(t, "a published port", options);
      assert.match((await p.exits(2, EXPOSE)).stderr, /--http, --http2 or --tcp/);
      await p.compose("up -d");
      await p.serves("v1");
      const ids = await p.ids();
      assert.match(
        (await p.ok(`${EXPOSE} --dry-run`)).stdout,
        /speaks HTTP\.\n.*^\+ +x-gateway:.*^compose.web-gateway.yaml would be generated/ms,
      );
      assert.equal(existsSync(`${p.dir}/compose.web-gateway.yaml`), false);
      assert.doesNotMatch((await p.ok(EXPOSE)).stdout, /server-template|entrypoint/);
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
      assert.match((await p.exits(2, "expose web --http")).stdout, /Take the ports off web.*x-gateway:/s);
    });

    assert.equal(readFileSync(`${p.dir}/compose.yaml`, "utf8"), text);
  });

  it("leaves the files as they were on a full disk, and says so", { skip: NO_MOUNTS }, async (t) => {
    const text = `services:\n  web:\n    image: ${APP}\n    ports: ["8080:8080"]\n`;
    // One page to the byte, so that the edited file needs another.
    const p = project(t, text.padEnd(4096, "#"), { files: { "disk/.keep": "" } });
    const script = `mount -t tmpfs -o size=$1 tmpfs disk && cd disk && cp ../compose.yaml . &&
      "$0" expose web --http -p ${p.name}; echo "status $?"; cmp compose.yaml ../compose.yaml && ls -A`;
    for (const size of ["4k", "12k", "16k"]) {
      const { stdout, stderr } = await run("unshare", ["--mount", "sh", "-c", script, BIN, size], { cwd: p.dir });
      assert.match(stderr, /the files are as they were.*no space left/);
      assert.equal(stdout, "status 2\ncompose.yaml\n");
    }
  });

  for (const [version, command] of Object.entries({ installed: ["docker", "compose"], 2: [COMPOSE_2] })) {
    it(`works with networks and an override file on Compose ${version}`, {
      skip: version === "2" && !existsSync(COMPOSE_2),
    }, async (t) => {
      const [port, otherPort] = await Promise.all([freePort(), freePort()]);
      const p = project(
        t,
        {
          services: { web: { image: APP, ports: ["${PORT}:8080"], networks: ["back"] } },
          networks: { back: { labels: { a: "b" } } },
        },
        {
          files: {
            ".env": `PORT=${port}`,
            "compose.override.yaml": { services: { web: { ports: [`${otherPort}:8080`] } } },
          },
        },
      );
      await p.ok(`${EXPOSE} --http`);
      assert.match((await p.ok(EXPOSE)).stdout, /already behind/);
      const compose = async (...args) =>
        expectStatus(await run(command[0], [...command.slice(1), ...args], { cwd: p.dir }), 0);
      await compose("up", "-d", "--wait", "--scale", "web=2");
      assert.deepEqual([await send(port), await send(otherPort)], [{ body: "v1" }, { body: "v1" }]);
      await compose("down");
      assert.deepEqual(await p.ids(), []);
    });
  }

  it("follows the files when the generated one no longer fits them, or is gone", async (t) => {
    const p = await behindGateway(t, { web: { networks: ["front", "back"] }, networks: { front: {}, back: {} } });
    const generated = `${p.dir}/compose.web-gateway.yaml`;
    edit(p, ["services", "web", "networks"], ["front", "web-gateway"]);
    edit(p, ["networks"], { front: {} });
    assert.match((await p.ok("deploy")).output, /out of date/);
    assert.deepEqual(await send(p.port), { body: "v1" });
    await p.ok("expose web");
    const text = readFileSync(generated, "utf8");
    rmSync(generated);
    assert.match((await p.exits(2, "deploy")).stderr, /expose web/);
    await p.ok("expose web");
    assert.equal(readFileSync(generated, "utf8"), text);
    assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
  });

  it("checks a gateway that is to replace another before it stops that one", async (t) => {
    const p = await behindGateway(t);
    const started = async () => (await p.running("web-gateway"))[0].State.StartedAt;
    const before = await started();
    setting(p, "labels", ["a=b"]);
    setting(p, "haproxy", "garbage");
    assert.match((await p.exits(2, "deploy")).stderr, /HAProxy rejects.*garbage/s);
    setting(p, "haproxy", { "frontend port_1": "http-request deny" });
    assert.match((await p.exits(2, "deploy")).stderr, /no section "frontend port_1".*8080/s);
    assert.equal(await started(), before);
  });

  it("brings the gateway along when a service of a profile is named", async (t) => {
    const p = await withGateway(t, { web: { profiles: ["app"] }, services: { other: { image: APP } } });
    await p.ok("expose web --sticky");
    await p.ok("deploy web");
    assert.deepEqual([await p.names(), await send(p.port)], [["web-1", "web-gateway-1"], { body: "v1" }]);
  });

  it("tells HTTP from TCP by trying a replica", async (t) => {
    const script = `
      const { createServer } = require("node:net");
      createServer((socket) => socket.on("error", () => {}).write("220 ready")).listen(25);
      createServer((socket) => socket.on("data", () => socket.destroy())).listen(26);
      createServer((socket) => socket.on("error", () => {})).listen(27);
      require("/app.js");`;
    const p = project(t, { services: { web: app({ command: ["node", "-e", script] }) } });
    await p.compose("up -d --wait");
    const { output } = await p.exits(
      2,
      `${EXPOSE} ${[8080, 25, 26, 27, 28].map((port) => `--port=${port}`).join(" ")}`,
    );
    assert.match(
      output,
      /8080 of web speaks HTTP\..*25 of web does not.*26 of web does not.*whether port 27, 28 speaks/s,
    );
  });
});
