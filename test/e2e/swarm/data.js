// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { it } from "node:test";
import { BROKEN } from "../../support/project.js";
import { until } from "../../support/run.js";
import { FIRST, shell } from "../../support/swarm.js";

export function dataTests(lab) {
  it("keeps a service with a volume on its node, through a failure, kill -9 and down", async (t) => {
    const db = (...constraints) => ({
      services: { db: shell({ volumes: ["data:/data", "/scratch"] }, { placement: { constraints } }) },
      volumes: { data: null },
    });
    const p = lab.project(t, db(`node.hostname == ${lab.node(2)}`));
    await p.ok(FIRST);
    await p.sh("db", "echo precious > /data/row; echo anonymous > /scratch/row");
    const kept = async () => assert.equal(await p.sh("db", "cat /data/row /scratch/row"), "precious\nanonymous");

    assert.match((await p.exits(1, "deploy", BROKEN)).stdout, /stop-first/);
    assert.deepEqual(await p.versions("db"), ["v1"]);
    await kept();

    const [stopped] = await p.ids("db");
    const killed = p.start("deploy", BROKEN);
    await until(async () => !(await p.ids("db")).includes(stopped), "the old task to stop");
    killed.signal("SIGKILL");
    await p.serves("db", ["v1"]);

    await p.ok("down");
    p.write("compose.yaml", db(`node.hostname == ${lab.node(3)}`));
    assert.match((await p.exits(2, FIRST)).stderr, /deploy.placement rules out. Anywhere else it would start empty/);
    p.write("compose.yaml", db());
    assert.match((await p.ok("deploy")).stdout, new RegExp(`Kept on node ${lab.node(2)}`));
    await kept();
  });

  it("never runs a renamed service beside the old one on a bind-mounted folder", async (t) => {
    // It fails if it finds the lock that the other holds while it runs.
    const command = [
      "sh",
      "-c",
      "mkdir /data/lock || exit 1; trap 'sleep 1; rmdir /data/lock; exit 0' TERM; sleep 100000 & wait",
    ];
    const named = (name) => ({ services: { [name]: shell({ command, volumes: ["./data:/data"] }) } });
    const p = lab.project(t, named("db"));
    await p.ok(FIRST);
    p.write("compose.yaml", named("pg"));
    assert.match((await p.exits(2, "deploy pg")).stderr, /pg would write to \S+data while service db/);
    assert.match((await p.ok("deploy")).stdout, /_db\.1\.\w+ stops first/);
    assert.deepEqual(await p.objects(["service"]), [`${p.name}_pg`]);
  });

  it("guards the data in volumes", async (t) => {
    const services = {
      db: shell({ volumes: ["data:/var/lib/mysql"] }),
      web: shell({ volumes: ["${FILES:-files}:/uploads"] }),
    };
    const p = lab.project(t, { services, volumes: { data: null, files: null, fresh: null } });
    await p.ok(FIRST);

    await t.test("refuses a second database, even with --yes", async () => {
      assert.match((await p.exits(2, "scale db=2 --yes")).stderr, /two databases/);
    });

    await t.test("asks before two replicas share other data", async () => {
      assert.match((await p.exits(2, "scale web=2")).stderr, /to itself/);
    });

    await t.test("asks before it leaves data behind", async () => {
      assert.match((await p.exits(2, "deploy", { FILES: "fresh" })).stderr, /without that data/);
    });

    await t.test("shares the data with --yes", async () => {
      await p.ok("scale web=2 --yes");
      assert.deepEqual([await p.versions("db"), await p.versions("web")], [["v1"], ["v1", "v1"]]);
    });
  });
}
