import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { service } from "../support/manifests.js";
import { namespace } from "../support/namespace.js";
import { APP, BIN, BROKEN, idle, project, ROOT } from "../support/project.js";
import { run } from "../support/run.js";

const NO_MOUNTS =
  (await run("unshare", ["--mount", "true"]).catch(() => ({}))).status !== 0 && "it needs root on Linux";

describe("messages", { concurrency: 2 }, () => {
  it("keep a name that a secret happens to be part of", async (t) => {
    const web = { image: APP, environment: { SENTRY_KEY: "sentry", DB_PASS: "volume" }, volumes: ["data:/data"] };
    const p = project(t, { services: { web }, volumes: { data: { external: true, name: "sentry-absent" } } });
    assert.equal(
      (await p.exits(2, "deploy")).stderr,
      "Error: The external volume sentry-absent does not exist.\nCreate it with `docker volume create sentry-absent`.\n",
    );
  });

  it("after a failed deploy", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    const { output } = await p.exits(1, ["deploy", "--pull", "never", "web", "-m", "new look"], BROKEN);

    await t.test("repeat the command as it was typed", async () => {
      assert.match(output, /docker orchestrate deploy --pull never web -m 'new look' {2}# try again/);
    });

    await t.test("mark the revision that serves with a star", async () => {
      assert.match((await p.ok("rollout history web")).stdout, /^1 \* .*\n2 {3}.*failed/m);
      const { revisions } = await p.json("rollout history web --format json");
      assert.deepEqual(
        revisions.map(({ current, serving }) => ({ current, serving })),
        [
          { current: false, serving: true },
          { current: true, serving: false },
        ],
      );
    });
  });

  it("are not given when a signal ends a command that only reads", async (t) => {
    const command = ["sh", "-c", "echo up; trap 'exit 0' TERM; sleep 100000 & wait"];
    const p = project(t, { services: { web: idle({ command }) } });
    await p.ok("deploy");
    for (const signal of ["SIGTERM", "SIGINT"]) {
      const following = p.start("logs -f web");
      await following.printed(/up/);
      following.signal(signal);
      assert.equal((await following.done).output, "up\n");
    }
  });

  it("name a volume or network whose name is an unset variable", async (t) => {
    const p = project(t);
    for (const [kind, use] of [
      ["volumes", "data:/data"],
      ["networks", "data"],
    ]) {
      const resources = { [kind]: { data: { external: true, name: "${UNSET}" } } };
      p.write("compose.yaml", { services: { web: { image: APP, [kind]: [use] } }, ...resources });
      assert.match((await p.exits(2, "deploy")).stderr, new RegExp(`Service web: ${kind}.data.name is empty`));
    }
  });

  it("name the cause of bad input", async (t) => {
    const p = project(t);
    for (const [web, args, cause] of [
      [{ image: "shop:${UNSET}" }, "deploy", /Service web: "shop:" is not an image reference/],
      [{ scale: 99999999999 }, "deploy", /cannot have 99999999999 replicas: the most is 10000/],
      [{ "x-deep": JSON.parse("[".repeat(150) + "]".repeat(150)) }, "deploy", /nested more than 100 deep/],
      [{}, ["rollout", "undo", ""], /A service's name is empty/],
      [{}, "set image constructor shop:2", /no history of a service named constructor/],
    ]) {
      p.write("compose.yaml", { services: { web: { image: APP, ...web } } });
      assert.match((await p.exits(2, args)).stderr, cause);
    }
  });

  it("logs and exec reach a Service's gateway", async (t) => {
    const k = namespace(t);
    await k.apply(service("web", { app: "web" }, [{ port: 80 }]));
    await k.exits(0, "logs web_service");
    assert.equal(await k.sh("web_service", "echo inside"), "inside");
  });

  it("prints its version", async (t) => {
    const { version } = JSON.parse(readFileSync(`${ROOT}/package.json`));
    assert.equal((await project(t).ok("version")).stdout, `${version}\n`);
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
});
