import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { after, before, describe, it } from "node:test";
import { COMPOSE_2, NO_LAB, ownEngine } from "../support/engine.js";
import { BROKEN, HANGING, idle, project, V2, V3 } from "../support/project.js";
import { until } from "../support/run.js";

describe("engines", { skip: NO_LAB, concurrency: 2 }, () => {
  for (const [version, suite] of [
    ["28", "forky"],
    ["20.10", "bookworm"],
  ]) {
    describe(`engine ${version}`, { concurrency: 1 }, () => {
      let engine;
      before(async () => {
        engine = await ownEngine(suite);
      });
      after(() => engine?.down());

      it("runs ten simultaneous deploys one after another", async (t) => {
        const p = project(t, { services: { web: idle() } }, engine);
        const versions = Array.from({ length: 10 }, (_, n) => `v${n}`);
        await Promise.all(versions.map((VERSION) => p.ok("deploy", { VERSION })));
        const { revisions } = await p.json("rollout history web --format json");
        assert.deepEqual(
          revisions.map(({ revision, outcome }) => [revision, outcome]),
          versions.map((_, n) => [n + 1, "complete"]),
        );
        assert.deepEqual(await p.names(), ["web-1"]);
      });

      it("recovers from an engine restart", async (t) => {
        const model = { services: { web: idle({ restart: "always", update: { order: "stop-first" } }) } };
        const [failed, killed, running] = [0, 1, 2].map(() => project(t, model, engine));
        await Promise.all([failed, killed, running].map((p) => p.ok("deploy")));
        await failed.ok("deploy", V2);
        await failed.exits(1, "deploy", BROKEN);
        const [doomed, survivor] = [killed, running].map((p) => p.start("deploy", HANGING));
        for (const p of [killed, running]) await until(async () => (await p.versions()).includes("slow"));
        doomed.signal("SIGKILL");

        await engine.stop();
        await engine.up();

        await t.test("the restart starts no container that a deploy had stopped", async () => {
          assert.deepEqual([await failed.versions(), await killed.versions()], [["v2"], ["slow"]]);
        });

        await t.test("a deploy that was running fails, and restores the old version", async () => {
          assert.equal((await survivor.done).status, 1);
          assert.deepEqual(await running.versions(), ["v1"]);
        });

        await t.test("the next deploy cleans up after one that was killed", async () => {
          await killed.ok("deploy", V3);
          assert.deepEqual([await killed.names(), await killed.versions()], [["web-1"], ["v3"]]);
        });

        await t.test("history survives the restart and a prune", async () => {
          await failed.docker("system", "prune", "-af", "--volumes");
          await failed.ok("rollout undo web --to-revision 1");
          assert.deepEqual(await failed.versions(), ["v1"]);
        });
      });

      it("holds the images of the revisions in history", async (t) => {
        const p = project(
          t,
          { services: { web: idle({ image: "${PROJECT}:latest", "x-revision-history-limit": 1 }) } },
          engine,
        );
        const has = (id) =>
          p.docker("image", "inspect", id).then(
            () => true,
            () => false,
          );
        const release = async (n) => {
          const id = await p.image("latest", `ENV N=${n}`);
          await p.ok("deploy");
          await p.docker("image", "prune", "-f");
          return id;
        };
        const [first, second] = [await release(1), await release(2)];

        await t.test("`image prune` leaves the image of a kept revision", async () => {
          assert.equal(await has(first), true);
        });

        const third = await release(3);

        await t.test("an image goes with its revision, and the kept one still serves an undo", async () => {
          assert.deepEqual([await has(first), await has(second)], [false, true]);
          await p.ok("rollout undo web");
          assert.equal((await p.running())[0].Image, second);
        });

        await t.test("an undo is refused if its image was removed by force", async () => {
          await p.docker("rmi", "-f", third);
          const ids = await p.ids();
          assert.match((await p.exits(2, "rollout undo web --to-revision 3")).stderr, /is gone.*Nothing was changed/);
          assert.deepEqual(await p.ids(), ids);
        });
      });
    });
  }

  it("a switch between Compose 2 and 5 replaces no unchanged container", async (t) => {
    const services = {
      db: idle({ volumes: ["./data:/var/lib/db"], env_file: "app.env" }),
      web: idle({ env_file: "app.env" }),
    };
    const p = project(t, { services }, { files: { "app.env": "A=1\n" } });
    mkdirSync(`${p.dir}/two/cli-plugins`, { recursive: true });
    symlinkSync(COMPOSE_2, `${p.dir}/two/cli-plugins/docker-compose`);
    const two = { DOCKER_CONFIG: `${p.dir}/two` };
    await p.compose("up -d", two);
    const ids = await p.ids();
    assert.match(
      (await p.ok("deploy --dry-run")).stdout,
      /db: skip|conditional: skipped if only the version of Compose/,
    );
    for (const compose of [{}, {}, two, two]) await p.ok("deploy", compose);
    assert.deepEqual(await p.ids(), ids);

    p.write("app.env", "A=2\n");
    await p.ok("deploy", two);
    const replaced = await p.ids();
    assert.equal(await p.sh("db", "echo $A"), "2");
    await p.compose("up -d", two);
    await p.ok("deploy");
    assert.deepEqual(await p.ids(), replaced);
  });
});
