// What passes from one service, or one run, to another.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { describe, it } from "node:test";
import { APP, BROKEN, HANGING, idle, job, partlyBroken, project, V2, V3 } from "../support/project.js";
import { until } from "../support/run.js";

const steady = (rest) =>
  idle({ environment: { VERSION: "steady", BROKEN: "" }, labels: {}, update: { monitor: "30s" }, ...rest });

describe("a renamed service", { concurrency: 3 }, () => {
  it("takes over the volume, container name and address of the old one, and never runs beside it", async (t) => {
    const named = (name) => ({
      services: {
        [name]: idle({
          volumes: ["data:/data"],
          container_name: "${PROJECT}-sql",
          networks: { default: { ipv4_address: "10.213.78.9" } },
        }),
      },
      volumes: { data: null },
      networks: { default: { ipam: { config: [{ subnet: "10.213.78.0/24" }] } } },
    });
    const p = project(t, named("db"));
    await p.ok("deploy");
    p.write("compose.yaml", named("postgres"));
    await p.exits(1, "deploy", BROKEN);
    assert.deepEqual(
      (await p.running()).map(({ Name }) => Name),
      [`/${p.name}-sql`],
    );
    const events = p.watch();
    await p.ok("deploy", V2);
    await p.ok("rollout undo");
    assert.deepEqual(await events(), ["die db v1", "start postgres v2", "die postgres v2", "start db v1"]);
    assert.deepEqual(await p.names(), ["sql"]);
  });

  it("is refused while the old one would keep its volume, and stops that first with --remove-orphans", async (t) => {
    const named = (name) => ({ services: { [name]: idle({ volumes: ["data:/data"] }) }, volumes: { data: null } });
    const p = project(t, named("db"), { files: { "other.yaml": named("postgres") } });
    await p.ok("deploy");
    assert.match((await p.exits(2, "deploy -f other.yaml")).stderr, /postgres would write to .*data while service db/);
    const events = p.watch();
    await p.ok("deploy -f other.yaml --remove-orphans");
    assert.deepEqual(await events(), ["die db v1", "start postgres v1"]);
  });

  it("with no health check must stay up before the old one is removed", async (t) => {
    const p = project(t, { services: { api: idle() } });
    await p.ok("deploy");
    p.write("compose.yaml", {
      services: { backend: job("sleep 1; exit 1", { deploy: { update_config: { monitor: "1m" } } }) },
    });
    await p.exits(1, "deploy");
    assert.equal((await p.running("api")).length, 1);
  });
});

describe("services that share a container", { concurrency: 3 }, () => {
  it("follow the container that they share when it is replaced", async (t) => {
    const p = project(t, {
      services: {
        vpn: steady({ environment: { VERSION: "${VERSION:-v1}", BROKEN: "" } }),
        app: idle({ network_mode: "service:vpn", configs: ["site"] }),
      },
      configs: { site: { content: "${VERSION:-v1}" } },
    });
    await p.ok("deploy");

    await t.test("a failed update puts the old version back on the new container", async () => {
      await p.exits(1, "deploy", BROKEN);
      const [[app], [vpn]] = [await p.running("app"), await p.running("vpn")];
      assert.deepEqual(
        [app.Name, app.HostConfig.NetworkMode, await p.sh("app", "echo $VERSION $(cat /site)")],
        [`/${p.name}-app-1`, `container:${vpn.Id}`, "v1 v1"],
      );
    });

    await t.test("the deploy is refused while one of them is paused", async () => {
      await p.ok("rollout pause app");
      assert.match((await p.exits(2, "deploy", V2)).stderr, /app shares the container of vpn/);
    });
  });

  for (const [kind, more] of [
    ["a one-shot", { restart: "no" }],
    ["one that just exits", {}],
  ]) {
    it(`does not restart a database for its data container, ${kind}`, async (t) => {
      const p = project(t, {
        services: { data: job("echo ran", { volumes: ["/data"], ...more }), db: idle({ volumes_from: ["data"] }) },
      });
      await p.ok("deploy");
      const ids = await p.ids();
      for (const _ of [1, 2]) assert.equal((await p.ok("deploy")).stdout.match(/\| ran/g)?.length, more.restart && 1);
      assert.deepEqual(await p.ids(), ids);
    });
  }
});

describe("after a run that went wrong", { concurrency: 3 }, () => {
  it("keeps the old container until a replacement has passed, although a killed run left an unchecked one", async (t) => {
    const p = project(t, { services: { web: idle({ healthcheck: undefined }) } });
    await p.ok("deploy", { MONITOR: "100ms" });
    const run = p.start("deploy", HANGING);
    await until(async () => (await p.versions()).includes("slow"));
    run.signal("SIGKILL");
    const events = p.watch();
    await p.ok("deploy", { ...V3, MONITOR: "100ms" });
    assert.equal((await events())[0], "start web v3");
    assert.deepEqual(await p.versions(), ["v3"]);
  });

  it("does not undo the deploy before one that changed no service", async (t) => {
    const web = idle({ depends_on: { migrate: { condition: "service_completed_successfully" } } });
    const p = project(t, { services: { web, migrate: job("exit ${STATUS:-0}") } });
    for (const variables of [{}, V2]) await p.ok("deploy", variables);
    await p.exits(1, "deploy", { ...V3, STATUS: "1" });
    assert.match((await p.exits(2, "rollout undo")).stderr, /failed before it changed any service/);
    await p.ok("deploy", V2);
    await p.ok("rollout undo");
    assert.deepEqual(await p.versions(), ["v1"]);
  });

  it("puts back what served when an undo fails, and does not count that as undone", async (t) => {
    const p = project(t, { services: { web: partlyBroken({ replicas: 2, rollback: { delay: "0s" } }) } });
    await p.ok("deploy", { GOOD: "3" });
    await p.ok("deploy", V2);
    const ids = await p.ids();
    await p.exits(1, "rollout undo web");
    assert.deepEqual(
      (await p.running()).map(({ Id }) => Id),
      ids,
    );
    await p.ok("deploy", V3);
    await p.ok("rollout undo web");
    assert.deepEqual(await p.versions(), ["v2", "v2"]);
  });

  it("brings an anonymous volume back with the revision that mounts it", async (t) => {
    const p = project(t, { services: { db: idle({ volumes: ["${AT:-/data}"] }) } });
    await p.ok("deploy");
    await p.sh("db", "echo row > /data/table");
    await p.ok("deploy", { AT: "/dta" });
    await p.ok("rollout undo db");
    assert.equal(await p.sh("db", "cat /data/table"), "row");
  });

  it("does not resume a paused service that has been removed since", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle() } });
    await p.ok("deploy");
    for (const service of ["web", "worker"]) await p.ok(`rollout pause ${service}`);
    p.write("compose.yaml", { services: { web: idle() } });
    await p.ok("deploy");
    await p.ok("rollout resume");
    assert.deepEqual(await p.names(), ["web-1"]);
  });

  it("applies `set image` to the revision that serves, not to the one that failed", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    await p.exits(1, "deploy", BROKEN);
    await p.image("2", "ENV A=b");
    await p.ok(`set image web ${p.name}:2`);
    assert.deepEqual(await p.versions(), ["v1"]);
  });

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

  it("fails when a dependency that must be healthy has exited", async (t) => {
    const web = idle({ depends_on: { db: { condition: "service_healthy" } } });
    const p = project(t, { services: { db: job("true", { healthcheck: { test: "false" } }), web } });
    assert.match((await p.exits(1, "deploy")).stdout, /depends on db, which is not running/);
  });

  it("stops a server that has become a one-shot", async (t) => {
    const p = project(t, { services: { task: idle() } });
    await p.ok("deploy");
    p.write("compose.yaml", { services: { task: job("echo ran", { "x-one-shot": true }) } });
    assert.match((await p.ok("deploy")).stdout, /task \| ran/);
  });
});

describe("the right project and values", { concurrency: 3 }, () => {
  it("never guesses the project from a file that it cannot read", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    for (const command of ["down -f typo.yaml", "scale web=0 -f typo.yaml", "scale web=0 --env-file typo.env"])
      await p.exits(2, command);
    p.write("compose.yaml", "services: [");
    assert.match((await p.exits(2, "down")).stderr, /-p/);
    assert.equal((await p.running()).length, 1);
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

  it("knows Compose's services in a folder that is reached through a link", async (t) => {
    const p = project(t, { name: "${PROJECT}", services: { web: idle(), old: idle() } });
    const PWD = `${p.dir}-link`;
    symlinkSync(p.dir, PWD);
    await p.compose("up -d", { PWD });
    p.write("compose.yaml", { name: "${PROJECT}", services: { web: idle() } });
    await p.ok("deploy", { PWD });
    assert.deepEqual(await p.names(), ["web-1"]);
  });

  it("asks before a changed network stops a service that was to be left alone", async (t) => {
    const p = project(t, {
      services: { web: idle(), db: idle() },
      networks: { default: { labels: { tier: "${TIER:-one}" } } },
    });
    await p.ok("deploy");
    assert.match((await p.exits(2, "deploy web", { TIER: "two" })).stderr, /stops db/);
  });

  it("asks before an older image meets the data, also when no container is left", async (t) => {
    const p = project(t, {
      services: { db: idle({ image: `\${IMAGE:-${APP}}`, volumes: ["data:/data"] }) },
      volumes: { data: null },
    });
    await p.ok("deploy");
    await p.image("2", "ENV N=2");
    await p.ok("deploy", { IMAGE: `${p.name}:2` });
    await p.compose("down");
    assert.match((await p.exits(2, "rollout undo db")).stderr, /older image/);
  });

  it("treats a dependency with no health check as healthy once it has stayed up", async (t) => {
    const db = idle({ healthcheck: undefined, update: { monitor: "500ms" } });
    const p = project(t, { services: { db, web: idle({ depends_on: { db: { condition: "service_healthy" } } }) } });
    assert.match((await p.ok("deploy")).stdout, /db-1 is ready.*starting \S+web-1/s);
  });
});
