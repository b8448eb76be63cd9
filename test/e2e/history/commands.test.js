// get, describe, edit, set image, scale and rollout restart.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { describe, it } from "node:test";
import { parse } from "yaml";
import { outcomes, withoutFiles } from "../../support/history.js";
import { BROKEN, idle, project } from "../../support/project.js";

describe("the commands that work from history", { concurrency: 3 }, () => {
  it("carry out the Kubernetes tutorial, step by step, on a Compose file", async (t) => {
    const model = (tag, more) => ({ services: { kuard: idle({ image: `\${PROJECT}:${tag}`, replicas: 2, ...more }) } });
    const p = project(t, model(1));
    const images = [await p.image("1", "ENV N=1"), await p.image("2", "ENV N=2")];
    const sets = async () =>
      (await p.json("get rs -o json")).items.map(({ desired, current, ready }) => `${desired} ${current} ${ready}`);
    await p.ok("deploy");
    assert.match((await p.ok("get deployment")).stdout, /^NAME +READY +UP-TO-DATE +AVAILABLE +AGE\nkuard +2\/2 +2 +2 /);
    assert.match((await p.ok("get po -o wide")).stdout, /kuard-2 +1\/1 +Running +0 .* \d+\.\d+\.\d+\.\d+/);

    await p.ok("edit deployment kuard", { EDITOR: `sed -i s/${p.name}:1/${p.name}:2/` });
    assert.match((await p.ok(`describe pod ${p.name}-kuard-1`)).stdout, new RegExp(`Image: +${p.name}:2`));
    const [old, next] = parse((await p.ok("get replicasets -o yaml")).stdout).items.map(({ name }) => name);
    const events = (await p.ok("describe deployment/kuard")).stdout.match(/scaled .*/g);
    assert.deepEqual(events.slice(1), [
      `scaled up ${next} to 1`,
      `scaled down ${old} to 1`,
      `scaled up ${next} to 2`,
      `scaled down ${old} to 0`,
    ]);
    assert.deepEqual(await sets(), ["0 0 0", "2 2 2"]);

    await p.ok("rollout undo deployment kuard");
    assert.deepEqual(await sets(), ["2 2 2", "0 0 0"]);
    assert.equal((await p.running())[0].Image, images[0]);
    assert.match(
      (await p.ok("rollout history deployment kuard --revision=2")).stdout,
      /^- +image: \S+:1\n\+ +image: \S+:2$/m,
    );

    p.write("compose.yaml", model(2, { "x-revision-history-limit": 0 }));
    await p.ok("deploy");
    assert.deepEqual([await sets(), await outcomes(p, "kuard")], [["2 2 2"], ["4 complete"]]);
    assert.match((await p.exits(2, "rollout undo kuard")).stderr, /Undo is off/);

    await p.ok("rollout pause deployment/kuard");
    await p.ok(`set image deployment/kuard ${p.name}:1`);
    assert.equal((await p.running())[0].Image, images[1]);
    await p.ok("rollout resume deployment/kuard");
    await p.ok("rollout status deployment/kuard");
    await p.ok("scale deployment kuard --replicas=3");
    assert.deepEqual(
      (await p.running()).map(({ Image }) => Image),
      Array(3).fill(images[0]),
    );
  });

  it("manage a project that Compose started", async (t) => {
    const p = project(t, { services: { web: idle(), worker: idle({ replicas: 1 }) } });
    await p.compose("up -d");

    await t.test("a deploy keeps a scaled count unless the file states one", async () => {
      await p.ok("scale web=2 worker=2");
      await p.ok("deploy");
      assert.deepEqual([await p.names(), await outcomes(p)], [["web-1", "web-2", "worker-1"], ["1 complete"]]);
    });

    await t.test("`rollout restart` replaces every replica, and leaves a deploy nothing to do", async () => {
      const before = await p.ids("web");
      await withoutFiles(p, "rollout restart web");
      const after = await p.ids("web");
      assert.deepEqual([after.length, after.some((id) => before.includes(id))], [2, false]);
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    });

    await t.test("`rollout status` fails for a stopped service", async () => {
      await p.compose("stop worker");
      assert.match((await p.exits(1, "rollout status")).stdout, /worker: .*no longer ready/);
    });
  });

  it("edit a service without its files", async (t) => {
    const p = project(t, {
      services: { web: idle({ environment: { PRICE: "$$5" }, secrets: ["token"] }) },
      secrets: { token: { environment: "TOKEN" } },
    });
    await p.ok("deploy", { TOKEN: "secret" });

    await t.test("saves an invalid edit to a file", async () => {
      const { stderr } = await withoutFiles(p, "edit web", 2, { EDITOR: "sed -i s/environment:/enviroment:/" });
      const [, kept] = /kept in (\S+)\./.exec(stderr);
      assert.match(readFileSync(kept, "utf8"), /enviroment:/);
      rmSync(kept.replace(/[^/]*$/, ""), { recursive: true });
    });

    await t.test("changes nothing for an empty edit", async () => {
      assert.match((await withoutFiles(p, "edit web", 0, { EDITOR: "true" })).stdout, /Nothing was changed/);
    });

    await t.test("rolls out a valid edit, which the next deploy from the file replaces", async () => {
      assert.match(
        (await withoutFiles(p, "edit web", 0, { EDITOR: "sed -i s/v1/edited/" })).stdout,
        /next deploy from it will replace/,
      );
      assert.equal(await p.sh("web", "echo $VERSION $PRICE $(cat /run/secrets/token)"), "edited $5 secret");
      await p.ok("deploy", { TOKEN: "secret" });
      assert.deepEqual(await p.versions(), ["v1"]);
    });
  });

  it("apply `set image` to the revision that serves, not to the one that failed", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    await p.exits(1, "deploy", BROKEN);
    await p.image("2", "ENV A=b");
    await p.ok(`set image web ${p.name}:2`);
    assert.deepEqual(await p.versions(), ["v1"]);
  });
});
