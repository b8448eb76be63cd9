import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { describe, it } from "node:test";
import { LAB_HOME } from "../../support/engine.js";
import { faultProxy } from "../../support/fault-proxy.js";
import { assertNoneFailed, load } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { annotated, daemonSet, deployment, env, job, object, yaml } from "../../support/manifests.js";
import { namespace, sleeper } from "../../support/namespace.js";
import { APP } from "../../support/project.js";
import { expectStatus, run, until } from "../../support/run.js";

const HELM = `${LAB_HOME}/tools/kubernetes/bin/helm`;

/** A namespace whose pods can note what they did in a folder of the test's. */
function withLedger(t) {
  const k = namespace(t);
  const volumes = [{ name: "dir", hostPath: { path: k.p.dir } }];
  const script = (text) => ({
    image: APP,
    command: ["sh", "-c", text],
    workingDir: "/dir",
    volumeMounts: [{ name: "dir", mountPath: "/dir" }],
  });
  k.p.write("ledger", "");
  return {
    ...k,
    script,
    volumes,
    job: (name, text, { pod, ...spec } = {}) => job(name, script(text), { pod: { volumes, ...pod }, ...spec }),
    ledger: () => readFileSync(`${k.p.dir}/ledger`, "utf8").trim().replaceAll("\n", " "),
    jobs: async () => (await k.table("jobs")).slice(1).map((row) => row.slice(0, 3).join(" ")),
  };
}

describe("a Job", { concurrency: 3 }, () => {
  it("is waited for, and once it has finished is not run again, even if its pods are pruned", async (t) => {
    const k = withLedger(t);
    const seed = k.job("seed", "echo seeding; echo seed >>ledger");
    assert.match(await k.apply(seed), /seeding/);
    assert.deepEqual(await k.jobs(), ["seed Complete 1/1"]);
    await k.p.docker("rm", ...(await k.p.ids()));
    assert.match(await k.apply(seed), /it has finished[\s\S]*job.batch\/seed unchanged/);
    const changed = k.job("seed", "echo again >>ledger");
    assert.match((await k.applying(2, changed)).stderr, /Job seed has finished, and its manifest has changed/);
    assert.equal(k.ledger(), "seed");
    await k.text("delete job seed");
    await k.apply(changed);
    assert.equal(k.ledger(), "seed again");
  });

  it("reaches its completions, so many at a time, and stops its sidecars", async (t) => {
    const k = withLedger(t);
    const initContainers = [{ ...sleeper(), name: "proxy", restartPolicy: "Always" }];
    const script = "n=$JOB_COMPLETION_INDEX; touch $n; until [ -e 0 -a -e 1 ]; do sleep 0.1; done; echo $n >>ledger";
    const spec = { completions: 3, parallelism: 2, completionMode: "Indexed", pod: { initContainers } };
    const output = await k.apply(k.job("work", script, spec));
    assert.equal(k.ledger().split(" ").sort().join(), "0,1,2");
    assert.deepEqual(output.match(/starting work|has succeeded/g).slice(0, 3), [
      "starting work",
      "starting work",
      "has succeeded",
    ]);
    assert.deepEqual(await k.p.running(), []);
  });

  it("is tried again up to its backoffLimit, in a new pod or in its own", async (t) => {
    const k = withLedger(t);
    const flaky = (name) => `echo ${name} >>ledger; [ -e /tmp/tried ] || { touch /tmp/tried; echo not yet; exit 3; }`;
    const jobs = [
      k.job("new", flaky("new"), { backoffLimit: 1 }),
      k.job("own", flaky("own"), { backoffLimit: 1, pod: { restartPolicy: "OnFailure" } }),
    ];
    const { output } = await k.applying(1, ...jobs);
    assert.match(output, /It failed 2 times, and its backoffLimit is 1[\s\S]*exited with status 3[\s\S]*not yet/);
    assert.deepEqual(await k.jobs(), ["new Failed 0/1", "own Complete 1/1"]);
    assert.equal(k.ledger().split(" ").sort().join(), "new,new,own,own");
    await k.apply(k.job("new", "true"), jobs[1]);
    assert.deepEqual(await k.jobs(), ["new Complete 1/1", "own Complete 1/1"]);
    assert.equal((await k.p.containers()).length, 2);
  });

  it("fails at its deadline, even if its pod then exits with status 0", async (t) => {
    const k = withLedger(t);
    const slow = k.job("slow", "trap 'exit 0' TERM; sleep 1000 & wait", { activeDeadlineSeconds: 2 });
    for (const _ of [1, 2])
      assert.match((await k.applying(1, slow)).output, /did not finish within activeDeadlineSeconds/);
    assert.deepEqual(await k.p.running(), []);
  });

  it("does not pass for done when Docker cannot remove the pod that its deadline stopped", async (t) => {
    const k = withLedger(t);
    const slow = k.job("slow", "trap 'echo stopped >>ledger; exit 0' TERM; sleep 1000 & wait", {
      activeDeadlineSeconds: 5,
    });
    k.p.write("slow.yaml", yaml(slow));
    const proxy = await faultProxy(t, k.p);
    const { output } = await proxy.refuse(/^DELETE \S*\/containers\//, ["-n", k.p.name, "apply", "-f", "slow.yaml"]);
    assert.match(output, /device is busy/);
    assert.equal(k.ledger(), "stopped");
    assert.deepEqual(await k.jobs(), ["slow Failed 0/1"]);
    assert.match((await k.applying(1, slow)).output, /did not finish within activeDeadlineSeconds/);
  });

  it("never passes for done when it was stopped, or a container that failed was pruned", async (t) => {
    const k = withLedger(t);
    const waits = k.script("trap 'exit 0' TERM; touch up; until [ -e go ]; do sleep 0.1; done");
    const killedAt = async (manifest) => {
      const command = k.p.start(["-n", k.p.name, "apply", "-f", "-"], {}, { input: yaml(manifest) });
      await command.printed(/waiting for/);
      command.signal("SIGKILL");
      await command.done;
    };
    const spec = { backoffLimit: 0, pod: { volumes: k.volumes } };
    const stopped = job("stopped", waits, spec);
    await killedAt(stopped);
    await until(() => existsSync(`${k.p.dir}/up`));
    await k.p.docker("stop", ...(await k.p.ids("stopped_job")));
    assert.match((await k.applying(1, stopped)).output, /exited with status 137/);

    const pruned = job("pruned", [waits, { ...k.script("false"), name: "fails" }], spec);
    await killedAt(pruned);
    await k.p.docker("rm", "-f", (await k.p.containers()).find(({ Name }) => Name.endsWith("-fails")).Id);
    k.p.write("go", "");
    assert.match((await k.applying(1, pruned)).output, /has lost its container/);

    const unseen = k.job("unseen", "sleep 1000");
    await killedAt(unseen);
    await k.p.docker("rm", "-f", ...(await k.p.ids("unseen_job")));
    assert.match((await k.applying(2, unseen)).stderr, /may have finished, but its pods are gone/);
  });

  it("goes on when the command is killed, and the next apply takes it up", async (t) => {
    const k = withLedger(t);
    const input = yaml(k.job("migrate", "echo began >>ledger; until [ -e go ]; do sleep 0.1; done"));
    const apply = () => k.p.start(["-n", k.p.name, "apply", "-f", "-"], {}, { input });
    for (const _ of [1, 2]) {
      const command = apply();
      await command.printed(/waiting for migrate/);
      command.signal("SIGKILL");
      await command.done;
    }
    assert.deepEqual(await k.jobs(), ["migrate Running 0/1"]);
    k.p.write("go", "");
    await until(async () => (await k.jobs())[0] === "migrate Complete 1/1");
    expectStatus(await apply().done, 0);
    assert.equal(k.ledger(), "began");
  });
});

describe("a chart", { concurrency: 2 }, () => {
  it("has its hooks run in their order, for an install and for each upgrade", async (t) => {
    const k = withLedger(t);
    const hook = (name, events, weight = "0", script = "true") =>
      annotated(k.job(name, `${script} && echo ${name} >>ledger`, { backoffLimit: 0 }), {
        "helm.sh/hook": events,
        "helm.sh/hook-weight": weight,
      });
    const web = (VERSION) => {
      const noted = { ...k.script("echo $VERSION >>ledger"), name: "note", env: env({ VERSION }) };
      return deployment("web", sleeper(), { pod: { volumes: k.volumes, initContainers: [noted] } });
    };
    const chart = (version) => [
      hook("seed", "post-install", "0", "[ ! -e broken ]"),
      hook("a-migrate", "pre-install, pre-upgrade", "5", `[ ${version} != bad ]`),
      hook("backup", "pre-upgrade,post-upgrade", "-1"),
      hook("notify", "post-upgrade"),
      hook("goodbye", "pre-delete"),
      annotated(object("ConfigMap", "once", { data: { version } }), { "helm.sh/hook": "pre-install" }),
      web(version),
    ];
    const applying = async (status, version) => {
      k.p.write("ledger", "");
      await k.exits(status, "apply -f - --yes", {}, { input: yaml(...chart(version)) });
      return k.ledger();
    };
    k.p.write("broken", "");
    assert.equal(await applying(1, "v1"), "a-migrate v1");
    assert.equal(await applying(1, "v1"), "");
    await run("rm", [`${k.p.dir}/broken`]);
    assert.equal(await applying(1, "bad"), "backup");
    assert.equal(await applying(0, "v2"), "backup a-migrate v2 seed notify backup");
    assert.equal(await applying(0, "v2"), "");
    await k.text("delete deployment web");
    assert.equal(await applying(0, "v3"), "backup a-migrate v3 notify backup");
    assert.match(await k.text("get cm once -o yaml"), /version: v1/);
    await k.exits(0, "delete -f -", {}, { input: yaml(...chart("v2"), hook("never", "pre-upgrade")) });
    assert.deepEqual(await k.p.containers(), []);
  });

  it("of `helm create` is applied, updated and undone", {
    skip: !existsSync(HELM) && "needs the lab's Helm",
  }, async (t) => {
    const k = namespace(t);
    const helm = async (...args) => expectStatus(await run(HELM, args, { cwd: k.p.dir }), 0).stdout;
    await helm("create", "site");
    const apply = async (tag) => {
      await k.p.image(tag, `ENV VERSION=${tag}`);
      const values = `image.repository=${k.p.name},image.tag=${tag},service.port=8080,service.type=NodePort`;
      return (await k.exits(0, "apply -f -", {}, { input: await helm("template", "shop", "site", "--set", values) }))
        .output;
    };
    assert.match(await apply("v1"), /Helm's test hook, which is left out \(standard input:\d+\)/);
    const port = Number(/:(\d+)\/TCP/.exec(await k.text("get svc"))[1]);
    const requests = await load(t, port, { clients: 4, pauseMs: 20 });
    await apply("v2");
    assert.equal((await send(port)).body, "v2");
    await k.text("rollout undo deployment/shop-site");
    assert.equal((await send(port)).body, "v1");
    await assertNoneFailed(requests);
  });
});

it("a bare Pod has its own name, and one that has ended stays so; a DaemonSet is one pod", async (t) => {
  const k = withLedger(t);
  const pod = (name, container, spec) =>
    object("Pod", name, { spec: { containers: [{ name: "app", ...container }], ...spec } });
  const files = (VERSION) => [
    pod("agent", sleeper({ env: env({ VERSION }) })),
    pod("debug", sleeper(), { restartPolicy: "Never" }),
    pod("once", k.script("echo once >>ledger"), { restartPolicy: "Never", volumes: k.volumes }),
    daemonSet("agent", sleeper({ env: env({ VERSION }) })),
  ];
  await k.apply(...files("v1"));
  await k.apply(...files("v2"));
  const pods = (await k.table("pods")).slice(1).map(([name, , status]) => `${name.replace(/-\w{5}$/, "-*")} ${status}`);
  assert.deepEqual(pods.sort(), ["agent Running", "agent-* Running", "debug Running", "once Completed"]);
  await k.p.docker("rm", ...(await k.p.ids("once_pod")));
  await k.apply(...files("v2"));
  assert.equal(k.ledger(), "once");
  assert.equal(await k.sh("agent", "echo $(hostname) $VERSION"), "agent v2");
  assert.deepEqual((await k.table("ds"))[1].slice(0, 4), ["agent", "1", "1", "1"]);
  assert.match((await k.exits(2, "scale agent --replicas 2")).stderr, /A DaemonSet cannot be scaled/);
  assert.match((await k.applying(2, deployment("agent", sleeper()))).stderr, /metadata.name is taken by a DaemonSet/);
  await k.exits(0, "delete -f -", {}, { input: yaml(...files("v2")) });
  assert.deepEqual(await k.p.containers(), []);
});
