import assert from "node:assert/strict";
import { cpSync, existsSync, lstatSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { describe, it } from "node:test";
import { asPlugin, dockerConfig, temporaryFolder } from "../../support/plugins.js";
import { BIN, idle, project, ROOT, V2 } from "../../support/project.js";
import { expectStatus, run } from "../../support/run.js";

const must = async (program, args, options) => expectStatus(await run(program, args, options), 0);

describe("install", { concurrency: 2 }, () => {
  it("deploys from the tarball, which needs no other package and holds their licences", async (t) => {
    // Packing builds anew, which must not pull dist from under other tests.
    const [source, prefix] = [temporaryFolder(t), temporaryFolder(t)];
    for (const path of ["package.json", "LICENSE", "src", "scripts"])
      cpSync(`${ROOT}/${path}`, `${source}/${path}`, { recursive: true });
    symlinkSync(`${ROOT}/node_modules`, `${source}/node_modules`);
    const tarball = (await must("npm", ["pack", "--silent"], { cwd: source })).stdout.trim();
    await must("npm", ["install", "--global", "--offline", `--prefix=${prefix}`, `./${tarball}`], { cwd: source });
    rmSync(source, { recursive: true });

    const env = dockerConfig(t, { orchestrate: undefined });
    await must(`${prefix}/bin/docker-orchestrate`, ["install"], { env });
    const p = project(t, { services: { web: idle() } });
    await asPlugin(t, p, env).ok("deploy", V2);
    assert.deepEqual(await p.versions(), ["v2"]);
    const notices = readFileSync(`${prefix}/lib/node_modules/docker-orchestrate/dist/THIRD-PARTY-NOTICES.txt`, "utf8");
    for (const name of ["commander", "diff", "yaml"])
      assert.match(notices, new RegExp(`^${name} \\d.*\\n\\n(.*\\n){0,3}Copyright`, "m"));
  });

  it("replaces itself unasked, and another program only with --force", async (t) => {
    const env = dockerConfig(t, { orchestrate: undefined });
    const [plugin, other] = ["cli-plugins/docker-orchestrate", "other"].map((path) => `${env.DOCKER_CONFIG}/${path}`);
    const script = `#!/bin/sh\necho '{"SchemaVersion": "0.1.0", "Vendor": "Someone else"}'\n`;
    writeFileSync(other, script, { mode: 0o755 });
    symlinkSync(other, plugin);
    assert.match(expectStatus(await run(BIN, ["install"], { env }), 2).stderr, /is another program.*--force/s);
    assert.equal(readFileSync(plugin, "utf8"), script);

    await must(BIN, ["install", "--force"], { env });
    assert.equal(readFileSync(other, "utf8"), script);
    assert.match((await must("docker", ["orchestrate", "install"], { env })).stdout, /Try: docker orchestrate/);
    assert.ok(lstatSync(plugin).isSymbolicLink());
    assert.match((await must("docker", ["orchestrate", "--help"], { env })).stdout, /rollout/);
  });

  it("into another folder", async (t) => {
    const env = dockerConfig(t, { orchestrate: undefined });
    const folder = `${env.DOCKER_CONFIG}/elsewhere`;
    const install = (path) => run(BIN, ["install", "--directory", path], { env });

    await t.test("warns that Docker would not find it there", async () => {
      assert.match(expectStatus(await install(folder), 0).output, /does not look in that folder|finds \S+ first/);
    });

    await t.test("accepts one that the Docker configuration names", async () => {
      writeFileSync(`${env.DOCKER_CONFIG}/config.json`, JSON.stringify({ cliPluginsExtraDirs: [folder] }));
      assert.match(expectStatus(await install(folder), 0).stdout, /Try: docker orchestrate/);
    });

    await t.test("refuses one that cannot be written", async () => {
      assert.match(expectStatus(await install(`${env.DOCKER_CONFIG}/config.json/x`), 2).stderr, /^Error: Cannot write/);
    });

    assert.equal(existsSync(`${env.DOCKER_CONFIG}/cli-plugins/docker-orchestrate`), false);
  });
});

describe("completion", () => {
  it("offers commands, flags, their values and services, through Docker", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle({ profiles: ["jobs"] }), db: idle() } });
    p.write("other.yaml", { services: { api: idle() } });
    p.write("broken/compose.yaml", "services: [");
    await p.compose("create db");
    const env = dockerConfig(t);
    const ask = async (line, cwd = p.dir) =>
      (await must("docker", ["__complete", "orchestrate", ...line.split(" ")], { cwd, env })).stdout;
    const complete = async (...call) => (await ask(...call)).match(/^[^\t\n]+/gm);
    const cases = {
      ro: "rollout rollback :4",
      "rollout re": "resume restart :4",
      "deploy --pu": "--pull :4",
      "rollout undo --project-n": "--project-name :4",
      "deploy --pull ": "always missing never :4",
      "deploy --pull=a": "always :4",
      "deploy -f ": ":0",
      "deploy ": "db web worker :4",
      "deploy --force web w": "worker :4",
      "-f other.yaml rollout undo ": "api :4",
      "describe deployment d": "db :4",
      "maintenance on d": "db :4",
      "down ": ":4",
    };
    for (const [line, words] of Object.entries(cases)) assert.equal((await complete(line)).join(" "), words, line);
    assert.deepEqual(await complete("deploy ", `${p.dir}/broken`), [":4"]);
    assert.deepEqual(await complete(`-p ${p.name} scale `, `${p.dir}/broken`), ["db", ":4"]);
    assert.match(await ask("rollout un"), /^undo\tgo back/);
  });
});
