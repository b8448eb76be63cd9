import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { describe, it } from "node:test";
import { brotliDecompressSync } from "node:zlib";
import { outcomes, withoutFiles } from "../../support/history.js";
import { BROKEN, idle, job, partlyBroken, project, V2, V3 } from "../../support/project.js";

describe("an undo", { concurrency: 3 }, () => {
  it("skips revisions that failed or were undone", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy", { VERSION: "v0" });
    await p.ok("deploy");
    await p.exits(1, "deploy", BROKEN);
    await p.ok(["deploy", "-m", "the bad one"], V2);
    for (const expected of ["v1", "v0"]) {
      await p.ok("rollout undo web");
      assert.deepEqual(await p.versions(), [expected]);
    }
    assert.match((await p.exits(2, "rollout undo web")).stderr, /no earlier revision/);
    assert.deepEqual(await outcomes(p), ["1 complete", "2 undone", "3 failed", "4 undone", "5 undone", "6 complete"]);
    assert.match(
      (await p.ok("rollout history web")).stdout,
      /\n4 +20\S+Z +\S+@\S+ +orchestrate-lab\/app:1 +undone +the bad one\n/,
    );
    await p.ok("rollout undo web --to-revision 4");
    assert.deepEqual(await p.versions(), ["v2"]);
  });

  it("of the first deploy over Compose's containers needs no files", async (t) => {
    const p = project(t, {
      services: {
        web: idle({
          image: "${PROJECT}:latest",
          configs: ["site"],
          secrets: ["token"],
          volumes: ["./static:/static:ro"],
        }),
      },
      configs: { site: { content: "site ${VERSION:-v1}" } },
      secrets: { token: { environment: "TOKEN" } },
    });
    const TOKEN = "very-secret-value";
    const image = await p.image("latest", "ENV N=1");
    await p.compose("up -d", { TOKEN });
    await p.image("latest", "ENV N=2");
    await p.ok("deploy", { ...V2, TOKEN });
    rmSync(`${p.dir}/compose.yaml`);

    await t.test("a dry run says what goes back and what cannot", async () => {
      const { stdout } = await withoutFiles(p, "rollout undo --dry-run");
      assert.match(stdout, /Environment that goes back: VERSION\..*not restored: \S+\/static/s);
      assert.deepEqual(await p.versions(), ["v2"]);
    });

    await t.test("the exact image, config and secret come back", async () => {
      await p.ok("rollout undo");
      assert.equal((await p.running())[0].Image, image);
      assert.equal(
        await p.sh("web", "echo $VERSION; cat /site; echo; cat /run/secrets/token"),
        `v1\nsite v1\n${TOKEN}`,
      );
    });

    await t.test("history holds the config but not the secret", async () => {
      const network = await p.docker("network", "ls", "-q", `--filter=name=orchestrate.${p.name}`);
      const data = await p.docker(
        "network",
        "inspect",
        '--format={{index .Labels "docker-orchestrate.data"}}',
        network,
      );
      const stored = brotliDecompressSync(Buffer.from(data.slice(2), "base64")).toString();
      assert.deepEqual([stored.includes("site v2"), stored.includes(TOKEN)], [true, false]);
    });

    await t.test("a new replica is refused once no container holds the secret", async () => {
      await withoutFiles(p, "scale web=0");
      assert.match((await withoutFiles(p, "scale web=1", 2)).stderr, /needs secret token/);
    });
  });

  it("reverts all that the last deploy did, with a broken file, and runs no one-shot", async (t) => {
    const migrate = job("echo migrated ${VERSION:-v1}", { restart: "no" });
    const calm = idle({ environment: { VERSION: "calm" }, labels: {} });
    const p = project(t, { services: { migrate, calm, web: idle(), gone: idle({ volumes: ["/data"] }) } });
    await p.ok("deploy");
    await p.sh("gone", "echo row > /data/table");
    const untouched = await p.ids("calm");
    p.write("compose.yaml", { services: { migrate, calm, web: idle(), added: idle() } });
    await p.ok("deploy", V2);
    p.write("compose.yaml", "services: [");
    assert.doesNotMatch((await p.ok("rollout undo")).stdout, /migrate/);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["calm-1", "gone-1", "migrate-1", "web-1"],
        ["calm", "v1", "v1"],
      ],
    );
    assert.deepEqual([await p.ids("calm"), await p.sh("gone", "cat /data/table")], [untouched, "row"]);
    assert.match((await p.exits(2, "rollout undo")).stderr, /no deploy to undo/);
  });

  it("goes through the services in the reverse of the deploy's order", async (t) => {
    const p = project(t, { services: { api: idle(), web: idle({ depends_on: ["api"] }) } });
    await p.ok("deploy");
    await p.ok("deploy", V2);
    const events = p.watch();
    await p.ok("rollout undo");
    assert.deepEqual(await events(), ["start web v1", "die web v2", "start api v1", "die api v2"]);
  });

  it("is refused after a deploy that failed before it changed any service", async (t) => {
    const web = idle({ depends_on: { migrate: { condition: "service_completed_successfully" } } });
    const p = project(t, { services: { web, migrate: job("exit ${STATUS:-0}") } });
    for (const variables of [{}, V2]) await p.ok("deploy", variables);
    await p.exits(1, "deploy", { ...V3, STATUS: "1" });
    assert.match((await p.exits(2, "rollout undo")).stderr, /failed before it changed any service/);
    await p.ok("deploy", V2);
    await p.ok("rollout undo");
    assert.deepEqual(await p.versions(), ["v1"]);
  });

  it("that fails puts back what served, and does not count as done", async (t) => {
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
});
