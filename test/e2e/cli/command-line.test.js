import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { describe, it } from "node:test";
import { APP, BIN, BROKEN, idle, job, project, ROOT, V2 } from "../../support/project.js";
import { docker, expectStatus, run, start, until } from "../../support/run.js";

const endpoint = await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}");
const plugins = JSON.parse(await docker("info", "--format={{json .ClientInfo.Plugins}}"));
/** A Docker configuration of the test's own, with our plugin and the given others. */
function configured(p, ...others) {
  const config = `${p.dir}/.docker`;
  mkdirSync(`${config}/cli-plugins`, { recursive: true });
  symlinkSync(BIN, `${config}/cli-plugins/docker-orchestrate`);
  for (const { Name, Path } of plugins)
    if (others.includes(Name)) symlinkSync(Path, `${config}/cli-plugins/docker-${Name}`);
  return { cwd: p.dir, env: { DOCKER_CONFIG: config, DOCKER_HOST: endpoint, DOCKER_CONTEXT: undefined } };
}

describe("the command line", { concurrency: 3 }, () => {
  it("works as a Docker plugin, on the engine of --context, hooks too", async (t) => {
    const p = project(t, {
      "x-post-deploy-host-command": "docker ps --format '{{\"{{.Names}}\"}}'",
      services: { web: idle() },
    });
    const options = configured(p, "compose");
    expectStatus(await run("docker", ["context", "create", "there", `--docker=host=${endpoint}`], options), 0);
    options.env.DOCKER_HOST = `unix://${p.dir}/none.sock`;
    assert.match(
      expectStatus(await run("docker", ["orchestrate", "deploy"], options), 2).stderr,
      /^Error: Cannot reach the Docker engine at unix:/,
    );
    const { stdout } = expectStatus(await run("docker", ["--context", "there", "orchestrate", "deploy"], options), 0);
    assert.ok(stdout.includes(`| ${p.name}-web-1`), stdout);
    assert.match((await run("docker", ["help", "orchestrate", "deploy"], options)).stdout, /--remove-orphans/);
  });

  it("stops safely when only the docker process is signalled", async (t) => {
    const p = project(t, { services: { web: idle({ update: { order: "stop-first" } }) } });
    await p.ok("deploy");
    const options = configured(p, "compose");
    const command = start("docker", ["orchestrate", "deploy"], {
      ...options,
      env: { ...options.env, ...BROKEN, MONITOR: "1h" },
    });
    t.after(() => command.signal("SIGKILL"));
    await until(async () => (await p.versions()).includes("bad"));
    command.child.kill("SIGTERM");
    await command.printed(/web: interrupted/);
    assert.deepEqual(await p.versions(), ["v1"]);
  });

  it("selects the project and its services as Compose does", async (t) => {
    const p = project(t);
    p.write("deep/one.yaml", {
      services: { web: idle({ volumes: ["./here:/here:ro"] }), debug: idle({ profiles: ["debug"] }) },
    });
    p.write("deep/two.yaml", { services: { audit: idle({ profiles: ["audit"] }) } });
    p.write("prod.env", "VERSION=prod\n");

    await t.test("by flags", async () => {
      await p.ok(
        `-p ${p.name} deploy -f deep/one.yaml -f deep/two.yaml --project-directory . --env-file prod.env --profile debug,audit`,
      );
      const [, , web] = await p.running();
      assert.deepEqual([await p.versions(), web.Mounts[0].Source], [["prod", "prod", "prod"], `${p.dir}/here`]);
    });

    await t.test("by variables in .env", async () => {
      p.write(
        ".env",
        `COMPOSE_FILE=deep/one.yaml:deep/two.yaml\nCOMPOSE_PROJECT_NAME=${p.name}\nCOMPOSE_PROFILES=audit\n`,
      );
      await p.ok("deploy", V2);
      assert.deepEqual(await p.versions(), ["v2", "prod", "v2"]);
      assert.equal(
        (await p.running("web"))[0].Config.Labels["com.docker.compose.project.config_files"],
        `${p.dir}/deep/one.yaml,${p.dir}/deep/two.yaml`,
      );
    });

    await t.test("by naming a service whose profile is off, and by a file on standard input", async () => {
      await p.ok("deploy debug", V2);
      await p.ok(`deploy -p ${p.name} -f -`, {}, { input: JSON.stringify({ services: { piped: idle() } }) });
      assert.deepEqual(await p.versions(), ["v2", "v2", "v1", "v2"]);
    });
  });

  it("never guesses the project from a file that it cannot read", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    for (const command of ["down -f typo.yaml", "scale web=0 -f typo.yaml", "scale web=0 --env-file typo.env"])
      await p.exits(2, command);
    p.write("compose.yaml", "services: [");
    assert.match((await p.exits(2, "down")).stderr, /-p/);
    assert.equal((await p.running()).length, 1);
  });

  it("makes a dry run", async (t) => {
    const p = project(t, { services: { web: idle({ image: "${IMAGE}" }), migrate: job("true", { restart: "no" }) } });

    await t.test("plans without the image, and changes nothing", async () => {
      const { stdout } = await p.exits(3, "deploy --dry-run --exit-code", { IMAGE: "absent.invalid/web:1" });
      assert.match(stdout, /pull image absent.invalid\/web:1.*migrate: run to completion.*web: create 1 replica/s);
      assert.equal(await p.docker("network", "ls", "-q", `--filter=name=${p.name}`), "");
    });

    await t.test("says by --exit-code whether anything would change", async () => {
      await p.ok("deploy", { IMAGE: APP });
      await p.ok("deploy --dry-run --exit-code", { IMAGE: APP });
      await p.exits(3, "deploy --dry-run --exit-code", { IMAGE: APP, ...V2 });
    });

    await t.test("says that a step depends on what a pull brings", async () => {
      assert.match(
        (await p.ok("deploy --dry-run --pull always", { IMAGE: APP })).stdout,
        /conditional: replaced if the pull brings another image/,
      );
    });
  });

  it("gives output for programs with --format json", async (t) => {
    const p = project(t, {
      services: {
        web: idle({ environment: { DB_PASSWORD: "hunter2hunter2" } }),
        noisy: job("printf '\\033[2Jcleared\\a\\n'", { restart: "no" }),
      },
    });
    const { stdout, stderr, output } = await p.ok("deploy --format json");

    await t.test("prints one JSON document on standard output", async () => {
      const summary = JSON.parse(stdout);
      assert.deepEqual(
        [summary.result, summary.services.map(({ service, action, state }) => `${service} ${action} ${state}`)],
        ["ok", ["noisy run complete", "web create complete"]],
      );
    });

    await t.test("prints progress as timestamped lines, with no secrets or control characters", async () => {
      assert.match(stderr, /^\d{4}-\d\d-\d\dT[\d:.]+Z noisy \| cleared/m);
      assert.ok(!output.includes("hunter2") && !output.includes("\x1b") && !output.includes("\x07"), output);
    });

    await t.test("prints a refusal as JSON too", async () => {
      assert.equal(JSON.parse((await p.exits(2, "deploy nope --format json")).stdout).result, "refused");
    });
  });

  it("reads a file with CRLF and a byte-order mark as a clean one", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    p.write("compose.yaml", `\ufeff${readFileSync(`${p.dir}/compose.yaml`, "utf8").replaceAll("\n", "\r\n")}`);
    assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
  });

  it("handles awkward environment values", async (t) => {
    const environment = {
      SHA: "53e4567",
      KEY: "0x52908400098527886E0F7030069857D2E4169EE7",
      OCTAL: "0o9",
      LINES: "a\u2028b",
      PASSWORD: "hunter2secret",
    };
    const p = project(
      t,
      JSON.stringify({ services: { web: idle({ environment, labels: { flag: "--pass=hunter2secret" } }) } }).replace(
        "\u2028",
        "\\u2028",
      ),
    );
    await p.ok("deploy");

    await t.test("passes on unchanged those that look like numbers or hold a line separator", async () => {
      const [{ Config }] = await p.running();
      for (const [name, value] of Object.entries(environment)) assert.ok(Config.Env.includes(`${name}=${value}`), name);
    });

    await t.test("hides a password everywhere in a diff, even in a label", async () => {
      assert.doesNotMatch((await p.ok("rollout history web --revision 1")).stdout, /hunter2/);
    });
  });

  it("refuses bad input with one message, before anything changes", async (t) => {
    const p = project(t);
    const ports = ["127.0.0.1:1:80"];
    const cases = [
      [
        { update: { failure_action: "retry" } },
        "deploy",
        /Service web: deploy.update_config.failure_action must be one of pause, rollback, continue, not "retry"/,
      ],
      [
        { update: { max_failure_ratio: 7 } },
        "deploy",
        /Service web: deploy.update_config.max_failure_ratio must be between 0 and 1/,
      ],
      [{ rollback: { delay: "-1s" } }, "deploy", /Service web: deploy.rollback_config.delay must be a duration/],
      [{ update: { order: "sideways" } }, "deploy", /web.*order/],
      [
        { ports, update: { order: "start-first" } },
        "deploy",
        /order cannot be start-first, because port 1 .*expose web/s,
      ],
      [{ ports, replicas: 2 }, "deploy", /cannot have 2 replicas.*expose web/s],
      [{ container_name: "one" }, "deploy web --replicas 2", /container_name/],
      [{}, "deploy wbe", /No service is named wbe.\nThe project has: web/],
      [{}, "deploy --replicas 2", /--replicas needs a service name/],
      [{}, "deploy web --replicas -1", /whole number/],
      [{}, "deploy --pull sometimes", /always, missing, never/],
      [{}, "deploy -f absent.yaml", /absent.yaml/],
      [{ secrets: ["unset"] }, "deploy", /secret unset needs the variable NOT_SET/],
      [{ networks: ["outside"] }, "deploy", /external network \S+ does not exist/],
    ];
    for (const [service, command, message] of cases) {
      p.write("compose.yaml", {
        services: { web: idle(service) },
        secrets: { unset: { environment: "NOT_SET" } },
        networks: { outside: { external: true, name: p.name } },
      });
      const { stderr } = await p.exits(2, command);
      assert.match(stderr, message);
      assert.equal(stderr.match(/Error:/g).length, 1, stderr);
      assert.doesNotMatch(stderr, /^\s+at /m);
    }
    assert.deepEqual([await p.ids(), await p.docker("network", "ls", "-q", `--filter=name=${p.name}`)], [[], ""]);
  });

  it("says so when Compose is missing", async (t) => {
    const p = project(t, { services: { web: idle() } });
    const options = configured(p);
    // The user's own plugins come first, so a broken one hides any that the system has.
    p.write(".docker/cli-plugins/docker-compose", "#!/bin/sh\nexit 1\n", 0o755);
    assert.match(
      expectStatus(await run(BIN, ["deploy"], options), 2).stderr,
      /^Error: Docker Compose is not installed/,
    );
  });

  it("starts as many processes for 30 unchanged services as for one", async (t) => {
    const real = expectStatus(await run("sh", ["-c", "command -v docker"]), 0).stdout.trim();
    const calls = async (count) => {
      const service = idle({ replicas: 0 });
      const p = project(t, {
        services: Object.fromEntries(Array.from({ length: count }, (_, n) => [`s${n}`, service])),
      });
      await p.ok("deploy");
      p.write("bin/docker", `#!/bin/sh\necho >> ${p.dir}/calls\nexec ${real} "$@"\n`);
      chmodSync(`${p.dir}/bin/docker`, 0o755);
      await p.ok("deploy", { PATH: `${p.dir}/bin:${process.env.PATH}` });
      return readFileSync(`${p.dir}/calls`, "utf8").length;
    };
    assert.equal(await calls(30), await calls(1));
  });

  it("prints its version", async (t) => {
    const { version } = JSON.parse(readFileSync(`${ROOT}/package.json`));
    assert.equal((await project(t).ok("version")).stdout, `${version}\n`);
  });
});
