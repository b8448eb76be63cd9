import assert from "node:assert/strict";
import { it } from "node:test";
import { APP, idle, project, V2 } from "../../support/project.js";
import { expectStatus, run } from "../../support/run.js";

it("records each revision's commit, whose subject is the cause of a built image", async (t) => {
  const p = project(t, { services: { web: idle({ build: ".", image: undefined }) } });
  const settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"];
  const git = async (...args) =>
    expectStatus(await run("git", [...settings, ...args], { cwd: p.dir }), 0).stdout.trim();
  const subject = "Add search $(for now)";
  p.write("Dockerfile", `FROM ${APP}\nENV RELEASE=one\n`);
  await git("init");
  await git("add", ".");
  await git("commit", "-m", `${subject}\n\nThe body is not kept.`);
  const id = await git("rev-parse", "HEAD");
  assert.doesNotMatch((await p.ok("deploy")).stdout, /Add --build/);

  p.write("Dockerfile", `FROM ${APP}\nENV RELEASE=two\n`);
  assert.match((await p.ok("deploy")).stdout, /Not built: web. Add --build/);
  assert.match((await p.ok("deploy", V2)).stdout, /Not built: web/);
  await p.ok("deploy --build", V2);
  await p.ok("rollout undo");
  const { revisions } = await p.json("rollout history web --format json");
  assert.deepEqual(
    revisions.map(({ cause, commit }) => [cause, commit]),
    [
      [subject, { id, subject, dirty: false }],
      ["environment (VERSION), labels changed", { id, subject, dirty: false }],
      [subject, { id, subject, dirty: true }],
      ["undo to revision 2", { id, subject, dirty: false }],
    ],
  );
  assert.match((await p.ok("rollout history web")).stdout, new RegExp(`COMMIT[^]*\\n3 .* ${id.slice(0, 7)}-dirty `));
});
