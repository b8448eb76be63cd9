import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { APP, BROKEN, idle, project } from "../../support/project.js";

describe("messages", { concurrency: 2 }, () => {
  it("keep a name that a secret happens to be part of", async (t) => {
    const web = { image: APP, environment: { SENTRY_KEY: "sentry", DB_PASS: "volume" }, volumes: ["data:/data"] };
    const p = project(t, { services: { web }, volumes: { data: { external: true, name: "sentry-absent" } } });
    assert.equal(
      (await p.exits(2, "deploy")).stderr,
      "Error: The external volume sentry-absent does not exist.\nCreate it with `docker volume create sentry-absent`.\n",
    );
  });

  it("after a failed deploy", async (t) => {
    const p = project(t, { services: { web: idle() } });
    await p.ok("deploy");
    const { output } = await p.exits(1, ["deploy", "--pull", "never", "web", "-m", "new look"], BROKEN);

    await t.test("repeat the command as it was typed", async () => {
      assert.match(output, /docker orchestrate deploy --pull never web -m 'new look' {2}# try again/);
    });

    await t.test("mark the revision that serves with a star", async () => {
      assert.match((await p.ok("rollout history web")).stdout, /^1 \* .*\n2 {3}.*failed/m);
      const { revisions } = await p.json("rollout history web --format json");
      assert.deepEqual(
        revisions.map(({ current, serving }) => ({ current, serving })),
        [
          { current: false, serving: true },
          { current: true, serving: false },
        ],
      );
    });
  });

  it("are not given when a signal ends a command that only reads", async (t) => {
    const command = ["sh", "-c", "echo up; trap 'exit 0' TERM; sleep 100000 & wait"];
    const p = project(t, { services: { web: idle({ command }) } });
    await p.ok("deploy");
    for (const signal of ["SIGTERM", "SIGINT"]) {
      const following = p.start("logs -f web");
      await following.printed(/up/);
      following.signal(signal);
      assert.equal((await following.done).output, `${p.name}-web-1 | up\n`);
    }
  });

  it("name a volume or network whose name is an unset variable", async (t) => {
    const p = project(t);
    for (const [kind, use] of [
      ["volumes", "data:/data"],
      ["networks", "data"],
    ]) {
      const resources = { [kind]: { data: { external: true, name: "${UNSET}" } } };
      p.write("compose.yaml", { services: { web: { image: APP, [kind]: [use] } }, ...resources });
      assert.match((await p.exits(2, "deploy")).stderr, new RegExp(`Service web: ${kind}.data.name is empty`));
    }
  });

  it("name the cause of bad input", async (t) => {
    const p = project(t);
    for (const [web, args, cause] of [
      [{ image: "shop:${UNSET}" }, "deploy", /Service web: "shop:" is not an image reference/],
      [{ scale: 99999999999 }, "deploy", /cannot have 99999999999 replicas: the most is 10000/],
      [{ "x-deep": JSON.parse("[".repeat(150) + "]".repeat(150)) }, "deploy", /nested more than 100 deep/],
      [{}, ["rollout", "undo", ""], /A service's name is empty/],
      [{}, "set image constructor shop:2", /no history of a service named constructor/],
    ]) {
      p.write("compose.yaml", { services: { web: { image: APP, ...web } } });
      assert.match((await p.exits(2, args)).stderr, cause);
    }
  });
});
