import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { answered, moreRequests } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { V2, V3 } from "../../support/project.js";
import { browse, site } from "../../support/site.js";

describe("a page's script", () => {
  for (const [title, options] of [
    ["one replica", {}],
    ["three replicas", { replicas: 3 }],
    ["sticky sessions", { replicas: 2, settings: { sticky: true } }],
  ]) {
    it(`is found through an update, a canary and an undo, with ${title}`, async (t) => {
      const p = await site(t, options);
      const visitors = browse(t, p.port, { cookies: Boolean(options.settings) });
      await answered(visitors, "v1");
      for (const [command, variables] of [
        ["deploy", V2],
        ["deploy --canary 30", V3],
        ["rollout undo web"],
        ["deploy --canary 30", V3],
        ["rollout resume web"],
        ["rollout undo web"],
      ]) {
        await p.ok(command, variables);
        await moreRequests(visitors, 200);
        assert.deepEqual(visitors.tally.lost, [], command);
      }
      assert.deepEqual((await visitors.stop()).lost, []);
      assert.deepEqual(Object.keys(visitors.tally.answers), ["v1", "v2", "v3"]);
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
