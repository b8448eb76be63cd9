// Container names, skipped services and image pruning.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { APP, idle, job, project, V2, V3 } from "../../support/project.js";

describe("a deploy", { concurrency: 3 }, () => {
  it("names containers by a template, 1 to N", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 2 }) } });
    const flag = '--container-name-template={{.ProjectName}}.{{.ServiceName}}_{{printf "%02d" .InstanceID}}';
    await p.compose("up -d");
    for (const variables of [{}, V2]) {
      await p.ok(["deploy", flag], variables);
      assert.deepEqual(await p.names(), ["web_01", "web_02"]);
    }
    await p.ok("rollout undo web");
    assert.deepEqual(await p.names(), ["web_01", "web_02"]);
    assert.match(
      (await p.exits(2, ["deploy", "--container-name-template={{.ProjectName}}"])).stderr,
      /Two containers would be named/,
    );
    await p.ok("deploy");
    assert.deepEqual(await p.names(), ["web-1", "web-2"]);
  });

  it("skips services that it must not deploy", async (t) => {
    const services = {
      web: idle(),
      labelled: idle({ labels: { "com.dokku.orchestrate/skip": "true" } }),
      almost: idle({ labels: { "com.dokku.orchestrate/skip": "yes" } }),
      cloud: { provider: { type: "absent" } },
      ai: idle({ models: ["small"] }),
      nightly: job("true", { restart: "no", "x-cron": { schedule: "0 2 * * *" } }),
      db: idle({ image: "registry.invalid/library/postgres:16" }),
    };
    const p = project(t, { services, models: { small: { model: "absent" } } });
    await p.compose("up -d labelled");

    await t.test("by label, provider, models, x-cron or --skip-databases, and removes none of them", async () => {
      assert.match(
        (await p.ok("deploy --skip-databases", V2)).stdout,
        /nightly: skip \(it has x-cron, and docker orchestrate does not run schedules/,
      );
      assert.deepEqual(
        [await p.names(), await p.versions()],
        [
          ["almost-1", "labelled-1", "web-1"],
          ["v2", "v1", "v2"],
        ],
      );
    });

    await t.test("and refuses the commands for schedules", async () => {
      assert.match((await p.exits(2, "cron install --init systemd")).stderr, /does not run schedules/);
      assert.match((await p.exits(2, "run nightly")).stderr, /never been deployed.*docker compose run --rm nightly/s);
    });
  });

  it("refuses to deploy a service with models by name, and says how to start it", async (t) => {
    const p = project(t, { services: { web: idle({ models: ["llm"] }) }, models: { llm: { model: "ai/tiny" } } });
    assert.match((await p.exits(2, "deploy web")).stderr, /it uses models.*docker compose up -d web/s);
    assert.match((await p.ok("deploy")).output, /web does not run.*docker compose up -d web/);
  });

  it("prunes only built images that no file, container or kept revision needs", async (t) => {
    const web = idle({
      image: "${PROJECT}:${VERSION:-v1}",
      build: { context: ".", args: { V: "${VERSION:-v1}" } },
      pull_policy: "build",
    });
    const p = project(t, { "x-revision-history-limit": 1, services: { web } });
    p.write("Dockerfile", `FROM ${APP}\nARG V\nENV V=$V\n`);
    const tags = async () => (await p.docker("images", "--format={{.Tag}}", p.name)).split("\n").sort();
    for (const variables of [{}, V2, V3]) await p.ok("deploy", variables);
    assert.match((await p.ok("image prune --dry-run", V3)).stdout, /^Would remove image \w+ \S+:v1\n$/);
    assert.deepEqual(await tags(), ["v1", "v2", "v3"]);
    await p.ok("image prune", V3);
    assert.deepEqual(await tags(), ["v2", "v3"]);
    await p.ok("deploy --prune-images", { VERSION: "v4" });
    assert.deepEqual(await tags(), ["v3", "v4"]);
  });
});
