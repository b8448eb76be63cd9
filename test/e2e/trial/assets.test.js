import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { answered, moreRequests } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { V2, V3 } from "../../support/project.js";
import { browse, site } from "../../support/site.js";

describe("a page's script", { concurrency: 2 }, () => {
  const [UPDATE, CANARY, UNDO] = [["deploy", V2], ["deploy --canary 30", V3], ["rollout undo web"]];
  for (const [title, options, commands] of [
    ["an update, a canary and an undo of two replicas", { replicas: 2 }, [UPDATE, CANARY, UNDO, UNDO]],
    [
      "a canary of one replica that is replaced and resumed",
      {},
      [["deploy --canary 30", V2], CANARY, ["rollout resume web"]],
    ],
    ["an update and a canary with sticky sessions", { settings: { sticky: true } }, [UPDATE, CANARY, UNDO]],
  ]) {
    it(`is found through ${title}`, async (t) => {
      const p = await site(t, options);
      const visitors = browse(t, p.port, { cookies: Boolean(options.settings) });
      await answered(visitors, "v1");
      for (const [command, variables] of commands) {
        await p.ok(command, variables);
        if (variables) await answered(visitors, variables.VERSION);
        await moreRequests(visitors, 100);
        assert.deepEqual(visitors.tally.lost, [], command);
      }
      assert.deepEqual((await visitors.stop()).lost, []);
    });
  }

  it("is the only thing that is asked for again, and only while two versions run", async (t) => {
    const p = await site(t, { replicas: 2 });
    const asked = async (path, method) => {
      assert.deepEqual(await send(p.port, { path, method }), { error: 404 });
      return (await p.compose("logs web")).output.split(`no ${path}`).length - 1;
    };
    assert.equal(await asked("/before.js"), 1);
    await p.ok("deploy --pause-after 1", V2);
    assert.deepEqual([await asked("/none.js"), await asked("/post.js", "POST"), await asked("/cart")], [3, 1, 1]);
    for (let n = 0; n < 10; n++)
      for (const version of ["v1", "v2"])
        assert.deepEqual(await send(p.port, { path: `/app.${version}.js` }), { body: version });
    await p.ok("rollout resume web");
    assert.equal(await asked("/after.js"), 1);
  });
});
