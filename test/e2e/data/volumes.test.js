import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { describe, it } from "node:test";
import { APP, BROKEN, extremes, freePort, idle, project, V2, V3 } from "../../support/project.js";

describe("a service's data", { concurrency: 3 }, () => {
  it("is never held by two containers, while services with a fixed port or name are replaced too", async (t) => {
    const p = project(t, {
      services: {
        web: idle({ ports: [`127.0.0.1:${await freePort()}:80`] }),
        api: idle({ container_name: "${PROJECT}-the-api" }),
        db: idle({ volumes: ["data:/data"] }),
      },
      volumes: { data: null },
    });
    await p.compose("up -d");
    await p.sh("db", "echo row > /data/table");
    const watched = p.watch();
    assert.match((await p.ok("deploy", V2)).stdout, /could corrupt the volume data/);
    const events = await watched();
    assert.deepEqual([extremes(events, "db", 1).most, extremes(events, "api", 1).fewest], [1, 1]);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["db-1", "the-api", "web-1"],
        ["v2", "v2", "v2"],
      ],
    );
    assert.equal(await p.sh("db", `ping -c1 ${p.name}-the-api >/dev/null && cat /data/table`), "row");
  });

  it("stays in its anonymous volumes through an update, a failure, a stop and a scale to 0", async (t) => {
    const p = project(t, { services: { web: idle({ image: "${PROJECT}:1", volumes: ["/more"] }) } });
    await p.image("1", "VOLUME /data");
    const kept = async () => assert.equal(await p.sh("web", "cat /data/file /more/file"), "one\ntwo");
    await p.ok("deploy");
    await p.sh("web", "echo one > /data/file; echo two > /more/file");
    await p.ok("deploy", V2);
    await kept();

    await p.exits(1, "deploy", BROKEN);
    assert.equal(
      (await p.ids()).length,
      1,
      "no failed container is left that `compose start` could run on the same data",
    );
    await kept();

    await p.compose("stop");
    await p.ok("deploy", V2);
    assert.deepEqual(await p.names(), ["web-1"]);
    await kept();

    assert.match((await p.ok("scale web=0")).stdout, /stays in volume/);
    await p.ok("deploy web --replicas 1", V3);
    await kept();
  });

  it("stays in a named volume that the file no longer names, where the image declares one", async (t) => {
    const model = (volumes) => ({
      services: { db: idle({ image: "${PROJECT}:1", volumes }) },
      volumes: { data: null },
    });
    const p = project(t, model(["data:/data"]));
    await p.image("1", "VOLUME /data");
    await p.ok("deploy");
    await p.sh("db", "echo row > /data/table");
    p.write("compose.yaml", model(undefined));
    await p.ok("deploy");
    await p.ok("deploy", V2);
    assert.equal(await p.sh("db", "cat /data/table"), "row");
  });

  it("is not left behind by a deploy from another checkout, unless --yes", async (t) => {
    const p = project(t, { name: "${PROJECT}", services: { db: idle({ volumes: ["./data:/var/lib/db"] }) } });
    await p.ok("deploy");
    const before = await p.ids();
    cpSync(`${p.dir}/compose.yaml`, `${p.dir}/copy/compose.yaml`);
    const { stderr } = await p.exits(2, "deploy", {}, { cwd: `${p.dir}/copy` });
    assert.ok(
      stderr.includes(`${p.dir}/data`) && stderr.includes(`${p.dir}/copy/data`) && stderr.includes("--yes"),
      stderr,
    );
    assert.deepEqual(await p.ids(), before);
    await p.compose("down");
    await p.exits(2, "deploy", {}, { cwd: `${p.dir}/copy` });
    await p.ok("deploy --yes", {}, { cwd: `${p.dir}/copy` });
    assert.equal((await p.running())[0].Mounts[0].Source, `${p.dir}/copy/data`);
  });

  it("stays in a volume whose definition has changed", async (t) => {
    const p = project(t, {
      services: { db: idle({ volumes: ["data:/data"] }) },
      volumes: { data: { labels: { a: "${VERSION:-v1}" } } },
    });
    await p.ok("deploy");
    await p.sh("db", "echo row > /data/table");
    await p.ok("deploy --yes", V2);
    assert.equal(await p.sh("db", "cat /data/table"), "row");
  });
});

describe("a deploy", { concurrency: 3 }, () => {
  it("does not probe a service that keeps data faster than its file says", async (t) => {
    const p = project(t, { services: { db: idle({ volumes: ["data:/data"] }) }, volumes: { data: null } });
    await p.ok("deploy");
    assert.equal((await p.running())[0].Config.Healthcheck.StartInterval, undefined);
  });

  it("with -V gives a service new anonymous volumes, and keeps the old ones", async (t) => {
    const p = project(t, { services: { web: idle({ volumes: ["/modules"] }) } });
    await p.ok("deploy");
    await p.sh("web", "touch /modules/old");
    const [{ Name: volume }] = (await p.running())[0].Mounts;
    assert.match((await p.ok("deploy -V")).stdout, new RegExp(`stays in volume ${volume}`));
    assert.equal(await p.sh("web", "ls /modules"), "");
    await p.docker("volume", "rm", volume);
    assert.match((await p.ok("deploy")).stdout, /web: skip/);
  });
});

describe("an undo", { concurrency: 3 }, () => {
  it("brings an anonymous volume back with the revision that mounts it", async (t) => {
    const p = project(t, { services: { db: idle({ volumes: ["${AT:-/data}"] }) } });
    await p.ok("deploy");
    await p.sh("db", "echo row > /data/table");
    await p.ok("deploy", { AT: "/dta" });
    await p.ok("rollout undo db");
    assert.equal(await p.sh("db", "cat /data/table"), "row");
  });

  it("asks before it puts an older image on a service that keeps data", async (t) => {
    const p = project(t, {
      services: { db: idle({ image: `\${IMAGE:-${APP}}`, volumes: ["data:/data"] }) },
      volumes: { data: null },
    });
    await p.ok("deploy");
    const newer = await p.image("2", "ENV N=2");
    await p.ok("deploy", { IMAGE: `${p.name}:2` });
    assert.match((await p.exits(2, "rollout undo db")).stderr, /older image.*--yes/s);
    assert.equal((await p.running())[0].Image, newer);
    await p.ok("rollout undo db --yes");
    assert.notEqual((await p.running())[0].Image, newer);
  });

  it("asks about an older image even when no container is left", async (t) => {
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
});
