// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { BROKEN, V2, V3 } from "../../support/project.js";
import { expectStatus } from "../../support/run.js";
import { FIRST, shell } from "../../support/swarm.js";

// A real cancelled start cannot be provoked. A missing folder of this name gets a task the same error.
const CANCELLED = "context canceled";

const onWorker = (order, volumes) => ({
  services: {
    web: shell({ volumes }, { update_config: { order }, placement: { constraints: ["node.role == worker"] } }),
  },
});

async function cancelledOnce(p, variables) {
  const deploy = p.start("deploy", variables);
  await deploy.printed(/the node cancelled the start of/);
  p.write(`${CANCELLED}/file`, "");
  return deploy.done;
}

export function failureTests(lab) {
  it("keeps the old version serving when a broken one fails, under each failure_action", async (t) => {
    const update = { failure_action: "${ACTION:-pause}", parallelism: "${BATCH:-1}" };
    const p = lab.project(t, { services: { web: shell({ replicas: 2 }, { update_config: update }) } });
    await p.ok(FIRST);
    let old = await p.ids("web");
    // In the slot where it tried, Swarm may keep a fresh task of the old version instead of the old task.
    const spared = async () => {
      assert.deepEqual(await p.versions("web"), ["v1", "v1"]);
      const ids = await p.ids("web");
      assert.ok(ids.some((id) => old.includes(id)));
      old = ids;
    };
    const paused = await p.exits(1, "deploy", BROKEN);
    assert.match(paused.stdout, /web: failed.*\n.* on .*unhealthy/);
    assert.match(paused.stdout, /Its last output:\n +this is bad/);
    await spared();
    await p.exits(1, "rollout status web");

    assert.match((await p.exits(1, "deploy", { ...BROKEN, ACTION: "rollback" })).stdout, /failed and rolled back/);
    await spared();
    await p.exits(1, "deploy", { ...BROKEN, ACTION: "continue", BATCH: "0" });
    assert.equal((await p.service("web")).Spec.TaskTemplate.ContainerSpec.Labels.version, "v1");
    await p.ok("rollout undo web");
    await p.serves("web", ["v1", "v1"]);
    await p.ok("rollout status web");
  });

  it("with no health check, fails on a task that crashes, on a first deploy too", async (t) => {
    const command = ["sh", "-c", "test $$VERSION = v3 && exit 7; trap 'exit 0' TERM; sleep 100000 & wait"];
    const options = { replicas: 2, command, healthcheck: undefined };
    const p = lab.project(t, { services: { web: shell(options) } });
    assert.match((await p.exits(1, FIRST, V3)).stdout, /non-zero exit \(7\)/);
    await p.ok("deploy");
    assert.match((await p.exits(1, "deploy", V3)).stdout, /non-zero exit \(7\)/);
    assert.deepEqual(await p.versions("web"), ["v1", "v1"]);
  });

  it("puts back what was serving when an undo fails, even under failure_action: continue", async (t) => {
    const command = ["sh", "-c", "test ! -e /bad/$$VERSION || exit 1; trap 'exit 0' TERM; sleep 100000 & wait"];
    const deploy = { replicas: 2, update_config: { failure_action: "continue" } };
    const p = lab.project(t, { services: { web: shell({ command, volumes: ["./bad:/bad:ro"] }, deploy) } });
    await p.ok(FIRST);
    await p.ok("deploy", V2);
    p.write("bad/v1", "");
    await p.exits(1, "rollout undo web");
    assert.deepEqual(await p.versions("web"), ["v2", "v2"]);
  });

  for (const order of ["start-first", "stop-first"]) {
    it(`carries a ${order} update through a start that the node cancelled`, async (t) => {
      const p = lab.project(t, onWorker(order));
      await p.ok(FIRST);
      p.write("compose.yaml", onWorker(order, [`./${CANCELLED}:/folder:ro`]));
      expectStatus(await cancelledOnce(p, V2), 0);
      assert.deepEqual(await p.versions("web"), ["v2"]);
    });
  }

  it("puts back the old version although the node cancelled its first start", async (t) => {
    const model = onWorker("stop-first", [`./${CANCELLED}:/folder:ro`]);
    const p = lab.project(t, model, { files: { [`${CANCELLED}/file`]: "" } });
    await p.ok(FIRST);
    rmSync(join(p.dir, CANCELLED), { recursive: true });
    p.write("compose.yaml", onWorker("stop-first"));
    assert.doesNotMatch(expectStatus(await cancelledOnce(p, BROKEN), 1).stdout, /does not start again/);
    assert.deepEqual(await p.versions("web"), ["v1"]);
  });
}
