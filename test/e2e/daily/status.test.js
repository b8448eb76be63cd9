import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { it } from "node:test";
import { freePort, idle, project, V2 } from "../../support/project.js";

it("status, ps and history show a project, and status outside one shows them all", async (t) => {
  const port = await freePort();
  const p = project(t, { services: { web: idle({ ports: [`127.0.0.1:${port}:8080`] }), worker: idle() } });
  const plain = project(t, { services: { web: idle({ healthcheck: undefined }) } });
  const outside = { cwd: join(p.dir, "..", "elsewhere") };
  mkdirSync(outside.cwd);
  await Promise.all([p.ok("deploy"), plain.compose("up -d")]);

  await t.test("its revisions, health and addresses", async () => {
    assert.match(
      (await p.ok("status")).stdout,
      new RegExp(`^web +1/1 +healthy +1 .* 127.0.0.1:${port}\nworker +1/1 +healthy +1 .*ago\n$`, "m"),
    );
    const { stdout } = await p.ok(`ps -p ${p.name}`, {}, outside);
    assert.match(stdout, new RegExp(`^${p.name}-web-1 +web +1 +Running \\(healthy\\) .* 127.0.0.1:${port}$`, "m"));
    const history = await p.ok(`history -p ${p.name}`, {}, outside);
    assert.deepEqual(history.stdout.match(/^\w+(?= +1 \*)/gm).sort(), ["web", "worker"]);
  });

  await t.test("files that differ from what is deployed", async () => {
    assert.match(
      (await p.ok("status", V2)).stdout,
      /web: drift: the files differ from revision 1 in environment, labels/,
    );
  });

  await t.test("a pause, a replica that is down, and one that Compose has replaced", async () => {
    await p.ok("rollout pause web");
    await p.compose("stop web");
    await p.compose("up -d --wait worker", V2);
    const { services } = await p.json(`status --format json -p ${p.name}`, {}, outside);
    assert.deepEqual(
      services.map(({ health, paused, drift }) => [health, paused, drift]),
      [
        ["down", true, []],
        ["healthy", false, [`${p.name}-worker-1: not of revision 1`]],
      ],
    );
  });

  await t.test("every project, also one that only Compose knows", async () => {
    const { stdout } = await p.ok("status", {}, outside);
    assert.match(stdout, new RegExp(`^${p.name} +1/2 +degraded, paused, drift `, "m"));
    assert.match(stdout, new RegExp(`^${plain.name} +1/1 +healthy, no history `, "m"));
    assert.match((await p.exits(2, `status -p ${p.name}x`, {}, outside)).stderr, /no container and no history/);
  });
});
