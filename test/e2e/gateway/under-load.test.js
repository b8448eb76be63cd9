import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { startLoad } from "../../support/load.js";
import { BROKEN, HANGING, V2, V3 } from "../../support/project.js";
import { exposed, ROUTERS, SETTINGS } from "../../support/routers.js";
import { until } from "../../support/run.js";

const LOAD = { clients: 4, pauseMs: 20 };
/** Runs the steps under load, and fails at the first that loses a request. */
async function lossless(t, p, steps) {
  const load = startLoad(p.port, LOAD);
  t.after(() => load.stop());
  for (const [title, step] of Object.entries(steps)) {
    await step();
    const sent = load.tally.sent;
    await until(() => load.tally.sent > sent + 2 * LOAD.clients);
    assert.deepEqual(load.tally.errors, {}, `requests failed during ${title}`);
  }
  const tally = await load.stop();
  assert.equal(tally.failed, 0);
  t.diagnostic(`${tally.sent} requests, none failed`);
  return tally;
}

describe("no request fails", { concurrency: 3 }, () => {
  // The full matrix takes some minutes more.
  const full = Boolean(process.env.FULL_MATRIX);

  const matrix = Object.keys(ROUTERS).flatMap((router) => [
    [router, 1],
    [router, 3],
  ]);

  for (const [router, count] of matrix.filter(
    ([router, count]) => full || (router === "a published port") === (count === 3),
  )) {
    it(`with ${count} of web behind ${router}, through every kind of rollout`, async (t) => {
      const N = String(count);
      // With FAIL_AT set, the host's check turns that container of the rollout down after the others have served.
      const check = 'test -z "$$FAIL_AT" || { echo >> checks; test $$(wc -l < checks) -lt "$$FAIL_AT"; }';
      const p = await exposed(t, router, { update: { ...SETTINGS, "x-healthcheck-host-command": check } }, { N });
      const tally = await lossless(t, p, {
        "an update": () => p.ok("deploy", { N, ...V2 }),
        "a stop-first update": () => p.ok("deploy", { N, ...V3, ORDER: "stop-first", BATCH: "0" }),
        "a broken version": () => p.exits(1, "deploy", { N, ...BROKEN }),
        "a broken stop-first version": () => p.exits(1, "deploy", { N, ...BROKEN, ORDER: "stop-first" }),
        "a rollback": () => p.exits(1, "deploy", { N, VERSION: "v4", ON_FAILURE: "rollback", FAIL_AT: N }),
        "an undo": () => p.ok("rollout undo web --to-revision 2"),
        "a scale-up": () => p.ok(`scale web=${count + 1}`),
        "a scale-down": () => p.ok(`scale web=${count}`),
        async "kill -9"() {
          const run = p.start("deploy", { N, ...HANGING });
          await until(async () => (await p.versions("web")).includes("slow"));
          run.signal("SIGKILL");
          await run.done;
        },
        "the deploy after that": () => p.ok("deploy", { N, VERSION: "v5", BATCH: "0" }),
      });
      assert.deepEqual(Object.keys(tally.answers).sort(), ["v1", "v2", "v3", ...(count > 1 ? ["v4"] : []), "v5"]);
    });
  }

  for (const [router, count] of full ? matrix : [matrix[0]]) {
    it(`with ${count} of web behind ${router}, through 50 deploys in a row`, async (t) => {
      const variables = { N: String(count), BATCH: "0" };
      const p = await exposed(t, router, { update: SETTINGS }, variables);
      const deploys = Array.from({ length: 50 }, (_, n) => [
        `deploy ${n}`,
        () => p.ok("deploy", { ...variables, VERSION: `n${n}` }),
      ]);
      assert.equal(Object.keys((await lossless(t, p, Object.fromEntries(deploys))).answers).length, 51);
    });
  }

  it("while the only replica, which keeps data and has no health check, is replaced", async (t) => {
    const p = await exposed(
      t,
      "a published port",
      { volumes: ["data:/data"], healthcheck: undefined, environment: { BOOT_MS: 1000 } },
      { MONITOR: "200ms" },
    );
    await lossless(t, p, {
      "an update": async () => assert.match((await p.ok("deploy", { ...V2, MONITOR: "200ms" })).stdout, /stop-first/),
    });
  });
});
