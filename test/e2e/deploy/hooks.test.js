import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { describe, it } from "node:test";
import { APP, BROKEN, idle, job, project, V2, V3 } from "../../support/project.js";
import { until } from "../../support/run.js";

const note = (text) => `echo "${text}" >> out/log`;
const withDeploy = (service, keys) => ({ ...service, deploy: { ...service.deploy, ...keys } });
/** `log()` gives the lines that hooks have written since its last call. */
function hooked(t, model) {
  const p = project(t, model, { files: { "out/log": "" } });
  return Object.assign(p, {
    log() {
      const lines = readFileSync(`${p.dir}/out/log`, "utf8").replaceAll(p.name, "P").split("\n").filter(Boolean);
      p.write("out/log", "");
      return lines;
    },
  });
}

describe("hooks", { concurrency: 3 }, () => {
  it("run before and after a deploy", async (t) => {
    const keys = (name) => ({
      "x-pre-deploy-host-command": `${note(`pre ${name}`)}; echo shown; exit \${${name === "{{.ProjectName}}" ? "TOP" : "OWN"}:-0}`,
      "x-post-deploy-host-command": note(`post ${name}`),
    });
    const own = keys("{{.ServiceName}}");
    const services = {
      a: withDeploy(idle(), own),
      b: withDeploy(idle(), own),
      once: withDeploy(job("true", { restart: "no" }), own),
    };
    const p = hooked(t, { ...keys("{{.ProjectName}}"), services });

    await t.test("in order, one service at a time", async () => {
      assert.match((await p.ok("deploy")).stdout, /a \| shown/);
      assert.deepEqual(p.log(), ["pre P", "pre once", "post once", "pre a", "post a", "pre b", "post b", "post P"]);
    });

    await t.test("only for the project when the service is unchanged", async () => {
      await p.ok("deploy a");
      assert.deepEqual(p.log(), ["pre P", "post P"]);
    });

    await t.test("not in a dry run", async () => {
      await p.ok("deploy --dry-run", V2);
      assert.deepEqual(p.log(), []);
    });

    await t.test("not after a failed rollout", async () => {
      await p.exits(1, "deploy a", BROKEN);
      assert.deepEqual(p.log(), ["pre P", "pre a"]);
    });

    await t.test("a failed pre-deploy hook stops the deploy", async () => {
      assert.match(
        (await p.exits(1, "deploy a", { ...V2, OWN: "3" })).stdout,
        /x-pre-deploy-host-command exited with status 3/,
      );
      assert.match(
        (await p.exits(1, "deploy", { ...V2, TOP: "4" })).stderr,
        /x-pre-deploy-host-command exited with status 4/,
      );
      assert.deepEqual(
        [p.log(), await p.versions()],
        [
          ["pre P", "pre a", "pre P"],
          ["v1", "v1"],
        ],
      );
    });
  });

  it("run in order from a container's start to its stop, with templates, variables and shebangs", async (t) => {
    const inside = (text) => `echo "${text}" >> /out/log`;
    const web = idle({
      command: ["sh", "-c", `trap '${inside("signal")}; exit 0' TERM; sleep 100000 & wait`],
      read_only: true,
      volumes: ["./out:/out"],
      post_start: [{ command: ["sh", "-c", inside("post_start")] }],
      pre_stop: [{ command: ["sh", "-c", inside("pre_stop")] }],
      update: {
        order: "start-first",
        "x-healthcheck-host-command": `#!/usr/bin/env bash\n[[ $$ORCHESTRATE_CONTAINER_ID == {{ .ContainerShortID }}* ]] && ${note("check {{.ContainerID}} {{.ContainerIP}}")}`,
        "x-pre-stop-host-command": `${note("host pre-stop {{.ContainerShortID}} $$ORCHESTRATE_SERVICE_NAME")}; exit 1`,
        "x-pre-stop-command": `\${SCRIPT:-${inside("x-pre-stop")}}`,
        "x-post-stop-host-command": note("post-stop {{.ContainerIP}}"),
      },
    });
    const p = hooked(t, { services: { web } });
    const facts = async () => {
      const [{ Id, NetworkSettings }] = await p.running();
      return [Id, Object.values(NetworkSettings.Networks)[0].IPAddress];
    };
    await p.ok("deploy");
    const [oldId, oldAddress] = await facts();
    p.log();
    assert.match((await p.ok("deploy", V2)).stderr, /x-pre-stop-host-command exited with status 1/);
    const stop = [
      `host pre-stop ${oldId.slice(0, 12)} web`,
      "x-pre-stop",
      "pre_stop",
      "signal",
      `post-stop ${oldAddress}`,
    ];
    assert.deepEqual(p.log(), ["post_start", `check ${(await facts()).join(" ")}`, ...stop]);

    await p.ok("deploy web --replicas 0", {
      ...V2,
      SCRIPT: '#!/bin/node\nrequire("fs").appendFileSync("/out/log", "from node\\n")',
    });
    assert.equal(p.log()[1], "from node");
  });

  it("decide when a container with no health check is ready", async (t) => {
    const update = {
      monitor: "1h",
      "x-healthcheck-wait": "1s",
      "x-wait-after-healthy": "${AFTER:-0s}",
      "x-healthcheck-host-command": 'test -z "$$BROKEN"',
    };
    const p = hooked(t, { services: { web: idle({ healthcheck: undefined, update }) } });
    await p.ok("deploy");

    await t.test("a failed x-healthcheck-host-command fails it", async () => {
      assert.match((await p.exits(1, "deploy", BROKEN)).stdout, /x-healthcheck-host-command exited with status 1/);
    });

    await t.test("x-wait-after-healthy keeps the old container beside it", async () => {
      const run = p.start("deploy", { ...V2, AFTER: "1h" });
      await run.printed(/is ready/);
      assert.deepEqual(await p.versions(), ["v1", "v2"]);
      run.signal("SIGINT");
      assert.equal((await run.done).status, 130);
      assert.deepEqual(await p.versions(), ["v1"]);
    });
  });

  it("that are detached are not waited for, and outlive the command", async (t) => {
    const detached = (key) => ({
      [key]: `for n in $$(seq 600); do test -e out/go && break; sleep 0.1; done; ${note(key)}`,
      [`${key}-detached`]: true,
    });
    const deploy = { ...detached("x-pre-deploy-host-command"), ...detached("x-post-deploy-host-command") };
    const update = { ...detached("x-pre-stop-host-command"), ...detached("x-post-stop-host-command") };
    const p = hooked(t, { ...deploy, services: { web: withDeploy(idle({ update }), deploy) } });
    await p.compose("up -d");
    await p.ok("deploy", V2);
    assert.deepEqual(p.log(), []);
    p.write("out/go", "");
    await until(() => readFileSync(`${p.dir}/out/log`, "utf8").split("\n").length === 7);
  });

  it("that hang are ended on Ctrl-C, with their children", async (t) => {
    const hook = "test -z \"$$HANG\" || { (trap '' TERM INT; exec sleep 1000) & echo child $$!; wait; }";
    const p = hooked(t, {
      services: { web: idle({ update: { order: "stop-first", "x-pre-stop-host-command": hook } }) },
    });
    await p.ok("deploy");
    const [{ State }] = await p.running();
    const run = p.start("deploy", { ...V2, HANG: "1" });
    await run.printed(/child \d+/);
    run.signal("SIGINT");
    const { status, stdout } = await run.done;
    assert.equal(status, 130);
    const stat = `/proc/${/child (\d+)/.exec(stdout)[1]}/stat`;
    await until(() => !existsSync(stat) || /\) Z /.test(readFileSync(stat, "utf8")));
    assert.deepEqual(
      (await p.containers()).map((c) => c.State.StartedAt),
      [State.StartedAt],
    );
  });

  it("that run on the host come from the local files, never from history", async (t) => {
    const model = (text) => ({
      services: { web: idle({ update: { "x-post-stop-host-command": `echo ${text} >> \${OUT}` } }) },
    });
    const p = hooked(t, model("recorded"));
    const OUT = `${p.dir}/out/log`;
    for (const variables of [{}, V2, V3]) await p.ok("deploy", { ...variables, OUT });
    p.log();
    for (const command of ["rollout undo web", "rollout restart web", "scale web=0"]) {
      const { stdout } = await p.ok(`${command} -p ${p.name}`, { OUT }, { cwd: tmpdir() });
      assert.match(stdout, /Left out, because the project's files are not at hand: x-post-stop-host-command/);
    }
    assert.deepEqual(p.log(), []);
    assert.doesNotMatch((await p.ok("rollout history web --revision 1 --show-secrets")).stdout, /echo recorded/);
    p.write("compose.yaml", model("today"));
    await p.ok("scale web=1", { OUT });
    await p.ok("rollout undo web", { OUT });
    assert.deepEqual(p.log(), ["today"]);
  });

  it("that run in the container use the image's shell", async (t) => {
    const web = idle({ image: "${PROJECT}:1", update: { "x-pre-stop-command": "echo in $$SHELL_NAME" } });
    const Dockerfile = `FROM ${APP}\nSHELL ["/bin/env", "SHELL_NAME=its-own", "/bin/sh", "-c"]\n`;
    const p = project(t, { services: { web: { ...web, build: "." } } }, { files: { Dockerfile } });
    await p.ok("deploy");
    assert.match((await p.ok("deploy", V2)).output, /in its-own/);
  });
});

describe("a deploy", { concurrency: 3 }, () => {
  it("runs a post-deploy command that failed again", async (t) => {
    const web = idle();
    const p = project(t, {
      services: {
        web: { ...web, deploy: { ...web.deploy, "x-post-deploy-host-command": 'echo posted; exit "$$STATUS"' } },
      },
    });
    await p.exits(1, "deploy", { STATUS: "7" });
    await p.exits(1, "rollout status");
    const ids = await p.ids();
    assert.match((await p.ok("deploy", { STATUS: "0" })).stdout, /posted/);
    assert.match((await p.ok("deploy", { STATUS: "0" })).stdout, /Nothing to do/);
    assert.deepEqual(await p.ids(), ids);
  });

  it("checks its x- keys", async (t) => {
    const p = hooked(t);

    await t.test("refuses a misspelt, misplaced or invalid one before any hook runs", async () => {
      for (const [update, message] of [
        [
          { "x-prestop-host-command": "true" },
          /deploy.update_config.x-prestop-host-command is not a setting.\nDid you mean x-pre-stop-host-command\?/,
        ],
        [{ "x-pre-deploy-host-command": "true" }, /has no effect there/],
        [
          { "x-pre-stop-host-command": "echo {{range .ContainerID}}" },
          /Service web: deploy.update_config.x-pre-stop-host-command .*range is not supported/,
        ],
        [{ "x-pre-stop-host-command": "echo {{.ContainerId}}" }, /\.ContainerId is not one of/],
        [{ "x-healthcheck-wait": 5 }, /must be a duration/],
        [{ "x-pre-stop-host-command-detached": "maybe" }, /must be true or false/],
      ]) {
        p.write("compose.yaml", { "x-pre-deploy-host-command": note("ran"), services: { web: idle({ update }) } });
        assert.match((await p.exits(2, "deploy")).stderr, message);
      }
      assert.deepEqual(p.log(), []);
    });

    await t.test("accepts keys that are not its own", async () => {
      p.write("compose.yaml", {
        "x-common": 1,
        services: { web: idle({ "x-owner": "me", update: { "x-note": "{{" } }) },
      });
      await p.ok("deploy");
    });
  });
});
