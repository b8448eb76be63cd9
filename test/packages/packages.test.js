// What `npm run test:packages` has made, with a network that the lab's engine lacks, is in the folder PACKAGES.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, lstatSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { describe, it } from "node:test";
import { moreRequests } from "../support/gateway.js";
import { startLoad } from "../support/load.js";
import { asPlugin, dockerConfig, temporaryFolder } from "../support/plugins.js";
import { app, BROKEN, freePort, HAPROXY, idle, project, V2 } from "../support/project.js";
import { expectStatus, run } from "../support/run.js";
import { tlsEndpoint } from "../support/servers.js";

const { PACKAGES } = process.env;

/** Installs the executable from a download that is then removed, on a PATH with no Node. */
async function installBinary(t) {
  const bin = temporaryFolder(t);
  symlinkSync((await run("sh", ["-c", "command -v docker"])).stdout.trim(), `${bin}/docker`);
  const env = { ...dockerConfig(t, { orchestrate: undefined }), PATH: bin };
  copyFileSync(`${PACKAGES}/docker-orchestrate`, `${bin}/download`);
  expectStatus(await run(`${bin}/download`, ["install"], { env }), 0);
  rmSync(`${bin}/download`);
  assert.ok(lstatSync(`${env.DOCKER_CONFIG}/cli-plugins/docker-orchestrate`).isFile());
  return env;
}

describe("packages", { concurrency: 2 }, () => {
  it("deploys from a git URL", async (t) => {
    const env = dockerConfig(t, { orchestrate: undefined });
    expectStatus(await run(`${PACKAGES}/git/bin/docker-orchestrate`, ["install"], { env }), 0);
    const p = project(t, { services: { web: idle() } });
    await asPlugin(t, p, env).ok("deploy", V2);
    assert.deepEqual(await p.versions(), ["v2"]);
  });

  it("the executable updates and undoes with no failed request, on the socket and over TCP", async (t) => {
    const [env, port] = await Promise.all([installBinary(t), freePort()]);
    const p = project(t, { services: { web: app({ ports: [`127.0.0.1:${port}:8080`] }) } });
    const plugin = asPlugin(t, p, env);
    await plugin.ok(`expose web --http --image ${HAPROXY}`);
    await plugin.ok("deploy");
    const load = startLoad(port, { clients: 4, pauseMs: 20 });
    t.after(() => load.stop());
    await plugin.ok("deploy", V2);
    await plugin.exits(1, "deploy", BROKEN);
    expectStatus(await run("docker", ["context", "create", "far", `--docker=${await tlsEndpoint(t)}`], { env }), 0);
    await asPlugin(t, p, env, ["--context", "far"]).ok("rollout undo web --to-revision 1");
    await moreRequests(load, 8);
    const { errors, answers } = await load.stop();
    assert.deepEqual([errors, Object.keys(answers), await p.versions("web")], [{}, ["v1", "v2"], ["v1"]]);
  });

  it("the executable loads no .env or bunfig.toml from the working directory", async (t) => {
    const files = {
      ".env": "VERSION=dotenv\n",
      ".env.local": "VERSION=local\n",
      "chosen.env": "VERSION=chosen\n",
      "bunfig.toml": 'preload = ["./preload.cjs"]\n',
      "preload.cjs": 'require("node:fs").writeFileSync("preloaded", "");\n',
    };
    const model = { "x-post-deploy-host-command": 'echo "[$$VERSION]" > seen', services: { web: idle() } };
    const p = project(t, model, { files });
    await asPlugin(t, p, await installBinary(t)).ok("deploy --env-file chosen.env");
    assert.deepEqual(
      [await p.versions(), readFileSync(`${p.dir}/seen`, "utf8"), existsSync(`${p.dir}/preloaded`)],
      [["chosen"], "[]\n", false],
    );
  });
});
