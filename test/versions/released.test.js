// The released version deploys, and this one carries on from what it left.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { it } from "node:test";
import { temporaryFolder } from "../support/plugins.js";
import { APP, idle, project, ROOT, V2, V3 } from "../support/project.js";
import { expectStatus, run } from "../support/run.js";

const RELEASED = "ae4661e";
const absent = (await run("git", ["cat-file", "-e", RELEASED], { cwd: ROOT })).status !== 0;

it("history of the released version opens, undoes and deploys", {
  skip: absent && "needs the whole git history",
}, async (t) => {
  const folder = temporaryFolder(t);
  symlinkSync(`${ROOT}/node_modules`, `${folder}/node_modules`);
  const script = `git -C "$0" archive ${RELEASED} | tar -x && node scripts/build.js`;
  expectStatus(await run("sh", ["-c", script, ROOT], { cwd: folder }), 0);
  const services = {
    web: idle({ replicas: 2, configs: ["site"], environment: { DB_PASSWORD: "${PASSWORD}" } }),
    db: idle({ volumes: ["data:/data", "/scratch"], labels: { login: "admin:${PASSWORD}" } }),
    worker: idle({ image: undefined, build: "." }),
  };
  const p = project(
    t,
    { services, volumes: { data: null }, configs: { site: { file: "site" } } },
    { files: { site: "text", ".env": "PASSWORD=Zk4hT8nB6y", Dockerfile: `FROM ${APP}\nLABEL built=yes\n` } },
  );
  const released = async (env) =>
    expectStatus(await run(`${folder}/dist/docker-orchestrate.js`, ["deploy"], { cwd: p.dir, env }), 0);
  await released();
  await p.sh("db", "echo row > /data/table; echo note > /scratch/pad");
  await released(V2);
  const before = await p.ids();

  assert.doesNotMatch((await p.ok("rollout history db --revision 1")).output, /Zk4hT8nB6y/);
  await p.ok("deploy --dry-run --exit-code", V2);
  await p.ok("deploy", V2);
  assert.deepEqual(await p.ids(), before);
  await p.ok("rollout undo");
  assert.deepEqual(await p.versions(), ["v1", "v1", "v1", "v1"]);
  await p.ok("deploy", V3);
  assert.deepEqual(await p.versions(), ["v3", "v3", "v3", "v3"]);
  assert.equal(await p.sh("db", "cat /data/table /scratch/pad"), "row\nnote");
  const { revisions } = await p.json("rollout history web --format json");
  assert.deepEqual(
    revisions.map(({ outcome }) => outcome),
    ["complete", "undone", "complete", "complete"],
  );
});
