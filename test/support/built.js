// A project that builds its image, and what must hold for it on either image store.
import assert from "node:assert/strict";
import { it } from "node:test";
import { APP, idle, job, project } from "./project.js";

const HEALTHY = { test: ["CMD-SHELL", "! grep bad /release"], interval: "300ms", retries: 1 };

function built(t, engine, services) {
  const web = idle({ build: ".", image: undefined, healthcheck: HEALTHY, update: { monitor: "${MONITOR:-30s}" } });
  const p = project(t, { services: services?.(web) ?? { web }, volumes: { data: null } }, engine());
  const release = (name) => p.write("Dockerfile", `FROM ${APP}\nCOPY <<END /release\n${name}\nEND\n`);
  return {
    ...p,
    release,
    build(name, status = 0) {
      release(name);
      return p.exits(status, "deploy --build", status ? { MONITOR: "300ms" } : {});
    },
    releases: async (service = "web") =>
      Promise.all((await p.running(service)).map(({ Id }) => p.docker("exec", Id, "cat", "/release"))),
  };
}

/** `engine` gives the options of a project on the engine under test. */
export function builtImageTests(engine = () => ({})) {
  it("keeps the images that it needs to scale, restart and undo, through a failed build, a prune and `compose build`", async (t) => {
    const p = built(t, engine);
    await p.build("one");
    await p.build("two");
    await p.build("bad", 1);
    await p.ok("scale web=2");
    assert.deepEqual(await p.releases(), ["two", "two"]);
    await p.ok("deploy");
    p.release("by hand");
    await p.compose("build");
    await p.docker("image", "prune", "-f", `--filter=label=com.docker.compose.project=${p.name}`);
    await p.ok("rollout restart web");
    assert.deepEqual(await p.releases(), ["two", "two"]);
    assert.doesNotMatch((await p.ok("rollout undo web --to-revision 1")).output, /pulling/);
    assert.deepEqual(await p.releases(), ["one", "one"]);
  });

  it("goes back to what Compose ran, although `compose build` has moved its tag", async (t) => {
    const p = built(t, engine);
    p.release("one");
    await p.compose("up -d --build");
    p.release("two");
    await p.compose("build");
    await p.ok("deploy");
    assert.deepEqual(await p.releases(), ["two"]);
    await p.ok("rollout undo");
    assert.deepEqual(await p.releases(), ["one"]);
    // What was saved of the container has no settings, so nothing new may be made of it.
    assert.match(await p.docker("image", "inspect", "--format={{.Config.Cmd}}", `${p.name}-web`), /app/);
  });

  it("keeps a shared tag on the latest image that serves", async (t) => {
    const p = built(t, engine, (web) => {
      const command = [
        "sh",
        "-c",
        "grep two /release && exit 1; trap 'exit 0' TERM; touch /tmp/ok; sleep 100000 & wait",
      ];
      const healthcheck = { ...HEALTHY, test: ["CMD", "test", "-e", "/tmp/ok"], retries: 100 };
      const worker = { ...web, image: "${PROJECT}:app", build: undefined, command, healthcheck, depends_on: ["web"] };
      return { web: { ...web, image: "${PROJECT}:app" }, worker };
    });
    await p.build("one");
    p.release("two");
    await p.exits(1, "deploy --build");
    assert.match((await p.ok("deploy --dry-run")).stdout, /web: skip/);
    await p.build("bad", 1);
    assert.match((await p.ok("deploy --dry-run")).stdout, /web: (skip|tidy).*worker: update.*which failed/s);
  });

  it("does not run an undone build's migration at the next deploy", async (t) => {
    const migrate = {
      build: ".",
      command: ["sh", "-c", "echo migrating to $$(cat /release); ! grep -q bad /release"],
      restart: "no",
    };
    const p = built(t, engine, (web) => ({ web, migrate }));
    await p.build("one");
    assert.match((await p.build("two")).stdout, /migrating to two/);
    await p.ok("rollout undo");
    await p.build("bad", 1);
    assert.match((await p.ok("deploy")).stdout, /migrating to one/);
    await p.build("two");
    await p.build("bad", 1);
    assert.match((await p.ok("deploy")).stdout, /migrating to two/);
  });

  it("leaves a database running when a build changes nothing", async (t) => {
    const p = built(t, engine, (web) => ({ db: { ...web, volumes: ["data:/data"], pull_policy: "build" } }));
    await p.build("one");
    const before = await p.ids();
    await p.build("one");
    await p.ok("deploy");
    await p.compose("build");
    await p.ok("deploy");
    assert.deepEqual(await p.ids(), before);
    await p.build("two");
    await p.ok("rollout undo --yes");
    assert.deepEqual(await p.releases("db"), ["one"]);
  });

  it("gives the tag back to the image that serves, after a failure and after an undo", async (t) => {
    const p = built(t, engine, (web) => ({ web, task: job("true", { profiles: ["task"], depends_on: ["web"] }) }));
    const stays = async (name) => {
      await p.compose("run --rm -T task");
      await p.ok("deploy");
      assert.deepEqual(await p.releases(), [name]);
    };
    await p.build("one");
    await p.build("bad", 1);
    await stays("one");
    await p.build("two");
    await p.ok("rollout undo");
    await stays("one");
    assert.match((await p.build("two")).stdout, /This brings back revision \d, which was undone/);
  });
}
