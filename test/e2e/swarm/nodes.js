// Part of swarm.test.js, which starts the Swarm.
import assert from "node:assert/strict";
import { it } from "node:test";
import { V2 } from "../../support/project.js";
import { until } from "../../support/run.js";
import { FIRST, shell } from "../../support/swarm.js";

export function nodeTests(lab) {
  it("copes with changes to its nodes", async (t) => {
    const p = lab.project(t, { services: { web: shell({ replicas: 3, update: { delay: "2s" } }) } });
    await p.ok(FIRST);

    await t.test("finishes a rollout during which a worker is lost", async () => {
      const rolling = p.start("deploy", V2);
      await rolling.printed(/runs on/);
      const lost = await p.docker("node", "inspect", "--format={{.ID}}", lab.node(3));
      t.after(() => lab.mend(3));
      await lab.cut(3);
      const { status, output } = await rolling.done;
      assert.equal(status, 0, output);
      await until(
        async () => (await p.tasks("web")).every(({ NodeID }) => NodeID !== lost),
        "the lost node's tasks to move",
      );
      await p.serves("web", ["v2", "v2", "v2"]);
    });

    await t.test("knows of the rollout on a newly promoted manager", async () => {
      await p.docker("node", "promote", lab.node(2));
      t.after(() => lab.docker(1, "node", "demote", lab.node(2)));
      await until(() => lab.docker(2, "node", "ls"), "a second manager");
      assert.match((await p.ok("rollout status web", lab.envOf(2))).stdout, /3 of 3 updated, 3 ready/);
      assert.match((await p.ok("deploy", { ...V2, ...lab.envOf(2) })).stdout, /Nothing to do/);
    });
  });
}
