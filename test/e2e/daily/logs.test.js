import assert from "node:assert/strict";
import { tmpdir } from "node:os";
import { it } from "node:test";
import { BROKEN, idle, project, V2 } from "../../support/project.js";

const SCRIPT =
  "trap 'echo bye $$VERSION; exit 0' TERM; echo hello $$VERSION $$DB_PASS $$(cat /run/secrets/key); test -z \"$$BROKEN\" || seq 30; touch /tmp/up; sleep 100000 & wait";
const talker = (more) =>
  idle({
    command: ["sh", "-c", SCRIPT],
    environment: { DB_PASS: "zz-pass-${VERSION:-v1}" },
    secrets: ["key"],
    healthcheck: { test: ["CMD-SHELL", 'test -e /tmp/up && test -z "$$BROKEN"'], interval: "4s", retries: 60 },
    ...more,
  });

it("logs follows services across rollouts, and keeps what a failed or undone version wrote", async (t) => {
  const services = { web: talker({ replicas: 2, update: { parallelism: 0 } }), worker: talker(), other: talker() };
  const p = project(t, { services, secrets: { key: { file: "./key" } } }, { files: { key: "zz-file-secret" } });
  const anywhere = (args, status = 0) => p.exits(status, `-p ${p.name} ${args}`, {}, { cwd: tmpdir() });
  const linesOf = ({ stdout }) => stdout.replaceAll(`${p.name}-`, "").trimEnd().split("\n");
  await p.ok("deploy");

  await t.test("each line under its replica's name, in the order of time, with no secret", async () => {
    assert.deepEqual(linesOf(await anywhere("logs web worker")).sort(), [
      "web-1    | hello v1 <hidden> <hidden>",
      "web-2    | hello v1 <hidden> <hidden>",
      "worker-1 | hello v1 <hidden> <hidden>",
    ]);
    const stamps = linesOf(await anywhere("logs --timestamps --no-log-prefix")).map((line) => line.split(" ")[0]);
    assert.deepEqual([stamps.length, stamps], [4, stamps.toSorted()]);
    assert.equal((await anywhere("logs deployment/web")).stdout, "hello v1 <hidden> <hidden>\n");
    assert.match((await anywhere("logs wbe", 2)).stderr, /no service or replica named wbe.*other, web, worker/s);
    assert.match((await anywhere("logs web --previous", 2)).stderr, /No version of web has failed/);
  });

  await t.test("following through a rollout and a restart, with no line twice", async () => {
    const following = p.start(`-p ${p.name} logs -f web worker`, {}, { cwd: tmpdir() });
    await following.printed(/(hello v1.*){3}/s);
    await p.ok("deploy web", V2);
    await p.compose("restart worker");
    await following.printed(/(hello v2.*){2}/s);
    await following.printed(/(worker-1 +\| hello v1.*){2}/s);
    await following.printed(/(bye v1.*){3}/s);
    following.signal("SIGINT");
    const texts = linesOf(await following.done).map((line) => line.replace(/-.*\| /, " "));
    const twice = (text) => [text, text];
    assert.deepEqual(texts.sort(), [
      ...twice("web bye v1"),
      ...twice("web hello v1 <hidden> <hidden>"),
      ...twice("web hello v2 <hidden> <hidden>"),
      "worker bye v1",
      ...twice("worker hello v1 <hidden> <hidden>"),
    ]);
  });

  await t.test("of the version that was undone", async () => {
    await anywhere("rollback");
    const previous = await anywhere("logs web --previous");
    assert.match(previous.stderr, /revision 2 was undone/);
    assert.deepEqual(linesOf(previous), ["web-1 | hello v2 <hidden> <hidden>", "web-2 | hello v2 <hidden> <hidden>"]);
  });

  await t.test("of the version that failed, whose container is gone", async () => {
    const crashing = talker({ command: ["sh", "-c", SCRIPT.replace("touch /tmp/up", "exit 3")] });
    p.write("compose.yaml", { services: { ...services, worker: crashing }, secrets: { key: { file: "./key" } } });
    await p.exits(1, "deploy worker", { ...BROKEN, MONITOR: "1m" });
    assert.deepEqual(await p.names("worker"), ["worker-1"]);
    const lines = linesOf(await anywhere("logs worker --previous --no-log-prefix"));
    assert.deepEqual([lines[0], lines.length], ["hello bad <hidden> <hidden>", 31]);
    assert.deepEqual(linesOf(await anywhere("logs worker --previous --no-log-prefix --tail 1")), ["30"]);
  });

  await t.test("but not in history, once a secret's old value cannot be known", async () => {
    p.write("key", "yy-new-secret");
    assert.match((await anywhere("logs web")).stderr, /secret at \/run\/secrets\/key has changed/);
    await anywhere("rollback web --to-revision 2");
    assert.match((await anywhere("logs web --previous")).stdout, /^(\S+ +\| \(not kept: .*\n){2}$/);
  });
});
