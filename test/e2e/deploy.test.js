import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { faultProxy } from "../support/fault-proxy.js";
import { APP, extremes, idle, job, project, V2, V3 } from "../support/project.js";
import { expectStatus, until } from "../support/run.js";

const starts = (events) => events.filter((event) => event.startsWith("start")).map((event) => event.split(" ")[1]);
const healthy = { condition: "service_healthy" };
const completed = { condition: "service_completed_successfully" };

describe("deploy", { concurrency: 3 }, () => {
  it("chooses its action by what has changed", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: "${N:-2}" }) } });

    await t.test("creates the replicas on a first deploy", async () => {
      assert.match((await p.ok("deploy")).stdout, /web: create 2 replicas \(first deploy\)/);
    });

    const first = await p.ids();

    await t.test("skips an unchanged service", async () => {
      assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    });

    await t.test("adds a replica and keeps the others", async () => {
      assert.match((await p.ok("deploy", { N: "3" })).stdout, /scale from 2 to 3/);
      assert.deepEqual((await p.ids()).slice(0, 2), first);
    });

    await t.test("replaces one replica at a time for a new version", async () => {
      const events = p.watch();
      await p.ok("deploy", { N: "3", ...V2 });
      assert.deepEqual(await events(), Array(3).fill(["start web v2", "die web v1"]).flat());
      assert.deepEqual(await p.names(), ["web-1", "web-2", "web-3"]);
    });

    const second = await p.ids();

    await t.test("keeps the first replica with --replicas 1", async () => {
      await p.ok("deploy web --replicas 1", V2);
      assert.deepEqual(await p.ids(), second.slice(0, 1));
    });

    await t.test("replaces an unchanged replica with --force", async () => {
      await p.ok("deploy web --replicas 1 --force", V2);
      assert.notDeepEqual(await p.ids(), second.slice(0, 1));
    });

    await t.test(
      "removes all replicas with --replicas 0, until the next deploy restores the file's count",
      async () => {
        await p.ok("deploy web --replicas 0", V2);
        assert.deepEqual(await p.ids(), []);
        await p.ok("deploy", V2);
        assert.deepEqual(await p.versions(), ["v2", "v2"]);
      },
    );
  });

  for (const [order, parallelism, expected] of [
    ["start-first", 2, { most: 5, fewest: 3 }],
    ["start-first", 0, { most: 6, fewest: 3 }],
    ["stop-first", 1, { most: 3, fewest: 2 }],
    ["stop-first", 0, { most: 3, fewest: 0 }],
  ]) {
    it(`keeps to ${order} with parallelism ${parallelism}`, async (t) => {
      const p = project(t, { services: { web: idle({ replicas: 3, update: { order, parallelism } }) } });
      await p.ok("deploy");
      const events = p.watch();
      await p.ok("deploy", V2);
      assert.deepEqual(extremes(await events(), "web", 3), expected);
      assert.deepEqual(await p.versions(), ["v2", "v2", "v2"]);
    });
  }

  it("waits for the delay between batches only, and for 10 s by default", async (t) => {
    const web = (delay) => ({ services: { web: idle({ replicas: 2, update: { delay } }) } });
    const p = project(t, web("${DELAY}"), { files: { "default.yaml": web(undefined) } });
    assert.doesNotMatch((await p.ok("deploy", { DELAY: "1s" })).stdout, /waiting/);
    assert.equal(
      (await p.ok("deploy", { ...V2, DELAY: "300ms" })).stdout.match(/waiting 0.3s before the next batch/g).length,
      1,
    );
    assert.doesNotMatch((await p.ok("deploy", { ...V3, DELAY: "0s" })).stdout, /waiting|between batches/);
    assert.match((await p.ok("deploy -f default.yaml --dry-run")).stdout, /10s between batches/);
  });

  it("goes from 4 replicas to 2 while the image changes", async (t) => {
    const p = project(t, { services: { web: idle({ image: `\${IMAGE:-${APP}}`, replicas: "${N:-4}" }) } });
    await p.ok("deploy");
    const image = await p.image("2", "ENV A=b");
    await p.ok("deploy", { N: "2", IMAGE: `${p.name}:2` });
    assert.deepEqual(
      (await p.containers()).map((c) => [c.Image, c.State.Running]),
      [
        [image, true],
        [image, true],
      ],
    );
    assert.deepEqual(await p.names(), ["web-1", "web-2"]);
  });

  it("runs one-shots with no dependencies first, then web, then the rest in dependency order", async (t) => {
    const services = {
      api: idle({ depends_on: { db: healthy } }),
      db: idle(),
      seed: job("echo seeded", { restart: "no" }),
      warm: job("true", { restart: "no", depends_on: { api: healthy } }),
      web: idle(),
    };
    const p = project(t, { services });
    let events = p.watch();
    assert.match((await p.ok("deploy --parallel 1")).stdout, /seed \| seeded/);
    assert.deepEqual(starts(await events()), ["seed", "web", "db", "api", "warm"]);
    events = p.watch();
    await p.ok("deploy");
    assert.deepEqual(starts(await events()), ["seed", "warm"]);
  });

  it("deploys independent services side by side, four at a time", async (t) => {
    // Each becomes healthy only once four have started.
    const waiting = {
      test: ["CMD-SHELL", "touch /meet/$$(hostname); test $$(ls /meet | wc -l) -ge 4"],
      interval: "200ms",
      retries: 200,
    };
    const service = idle({ healthcheck: waiting, volumes: ["meet:/meet"], update: { monitor: undefined } });
    const p = project(t, {
      services: Object.fromEntries([..."abcde"].map((name) => [name, service])),
      volumes: { meet: null },
    });
    const { stdout } = await p.ok("deploy");
    assert.equal(stdout.slice(0, stdout.indexOf("is ready")).match(/: starting/g).length, 4);
  });

  it("deploys the dependencies of a named service first", async (t) => {
    const services = {
      db: idle(),
      migrate: job("echo migrating; exit ${STATUS:-0}"),
      web: idle({ depends_on: { migrate: completed, db: healthy } }),
    };
    const p = project(t, { services });
    await p.ok("deploy");

    await t.test("stops when a one-shot that the service waits for fails", async () => {
      const before = await p.ids("web");
      const failed = await p.exits(1, "deploy web", { ...V2, STATUS: "3" });
      assert.match(failed.stdout, /migrate \| migrating.*exited with status 3.*web: not started/s);
      assert.deepEqual(await p.ids("web"), before);
    });

    await t.test("leaves them alone with --no-deps, and warns of one that is out of date", async () => {
      const alone = await p.ok("deploy web --no-deps", { ...V2, STATUS: "3" });
      assert.doesNotMatch(alone.stdout, /migrating/);
      assert.match(alone.stdout, /dependency db is out of date/);
      assert.deepEqual([await p.versions("web"), await p.versions("db")], [["v2"], ["v1"]]);
    });

    await t.test("says that a dependency is not running, and goes on", async () => {
      await p.compose("stop db");
      assert.match((await p.ok("deploy web", V2)).stdout, /dependency db is not running.*migrating/s);
    });
  });

  it('tells servers from one-shots when restart is "no"', async (t) => {
    const plain = { healthcheck: undefined, restart: "no", update: { monitor: "200ms" } };
    const services = {
      server: idle({ ...plain, ports: ["8080"] }),
      checked: idle({ restart: "no" }),
      worker: idle({ ...plain, "x-one-shot": false }),
      task: job("echo task ran", { ports: ["8080"], "x-one-shot": true }),
      brief: job("true"),
    };
    const p = project(t, { services });
    const { stdout } = await p.ok("deploy");
    assert.match(stdout, /task \| task ran/);
    assert.match(stdout, /brief-1 exited with status 0, and is taken to be done/);
    assert.equal((await p.running()).length, 3);
    await p.ok("rollout status");
  });

  it("times out on a service that was only guessed to be a one-shot, and leaves it running", async (t) => {
    const p = project(t, { services: { worker: idle({ healthcheck: undefined, restart: "no" }) } });
    const { stdout } = await p.exits(1, "deploy", { ORCHESTRATE_ONE_SHOT_TIMEOUT: "3s" });
    assert.match(stdout, /waiting for .* x-one-shot: false.*did not finish in 3s/s);
    assert.equal((await p.running()).length, 1);
  });

  it("never runs a one-shot beside an earlier run of it", async (t) => {
    const script = "echo began; until test -e /gate/open; do sleep 0.1; done";
    const p = project(t, { services: { migrate: job(script, { "x-one-shot": true, volumes: ["./gate:/gate"] }) } });
    const events = p.watch();
    const first = p.start("deploy");
    await first.printed(/began/);
    first.signal("SIGINT");
    assert.equal((await first.done).status, 130);
    const second = p.start("deploy");
    await second.printed(/waiting for/);
    p.write("gate/open", "");
    assert.equal((await second.done).status, 0);
    assert.deepEqual(await events(), Array(2).fill(["start migrate -", "die migrate -"]).flat());
  });

  it("does not let a service with no health check hold up a first deploy", async (t) => {
    const p = project(t, {
      services: { db: idle({ healthcheck: undefined, update: { monitor: "1h" } }), api: idle({ depends_on: ["db"] }) },
    });
    const run = p.start("deploy");
    await run.printed(/api-1 is ready/);
    await p.compose("kill db");
    assert.match((await run.done).stdout, /db: failed.*exited with status 137/s);
  });

  it("sends stop_signal, and waits stop_grace_period, on an update and a scale-down", async (t) => {
    const script = "trap 'echo signalled >> /out/log' USR1; trap 'exit 1' TERM; while :; do sleep 0.1; done";
    const web = idle({
      replicas: 2,
      command: ["sh", "-c", script],
      stop_signal: "SIGUSR1",
      stop_grace_period: "2s",
      volumes: ["out:/out"],
      update: { parallelism: 0 },
    });
    const p = project(t, { services: { web }, volumes: { out: null } });
    await p.ok("deploy");
    const [old] = await p.ids();
    const status = p.docker("wait", old);
    await p.ok("deploy", V2);
    assert.equal(await status, "137");
    await p.ok("deploy web --replicas 1", V2);
    assert.equal(await p.sh("web", "wc -l < /out/log"), "3");
  });

  it("is removed only if it is gone from the files that it came from", async (t) => {
    const a = (more) => ({ services: { web: idle(), ...more }, volumes: { data: null } });
    const p = project(t, a({ old: idle({ volumes: ["data:/data"] }), extra: idle({ profiles: ["extra"] }) }));
    p.write("b.yaml", { services: { side: idle() } });
    p.write(`elsewhere/${p.name}/compose.yaml`, { services: { other: idle() } });
    await p.ok("deploy -f compose.yaml -f b.yaml --profile extra");
    await p.ok("deploy", {}, { cwd: `${p.dir}/elsewhere/${p.name}` });
    assert.equal((await p.running()).length, 5);

    p.write("compose.yaml", a({ extra: idle({ profiles: ["extra"] }) }));

    await t.test("one from other files is left running", async () => {
      const partial = await p.ok("deploy -f compose.yaml");
      assert.match(partial.stdout, /side was deployed from other files.*left running/);
    });

    await t.test("one from these files is removed last, and its volume is kept", async () => {
      const events = p.watch();
      await p.ok("deploy -f compose.yaml -f b.yaml", V2);
      assert.equal((await events()).at(-1), "die old v1");
      assert.deepEqual(await p.names(), ["extra-1", "other-1", "side-1", "web-1"]);
      await p.docker("volume", "inspect", `${p.name}_data`);
    });

    await t.test("--remove-orphans removes those from other files too", async () => {
      await p.ok("deploy --remove-orphans", V2);
      assert.deepEqual(await p.names(), ["extra-1", "web-1"]);
    });
  });

  it("works on the containers of a service with an env_file that Compose started", async (t) => {
    const p = project(t, { services: { web: idle({ env_file: "app.env" }) } }, { files: { "app.env": "A=1\n" } });
    await p.compose("up -d");

    await t.test("takes them over without a restart", async () => {
      const before = await p.ids();
      await p.ok("deploy");
      await p.ok("deploy");
      assert.deepEqual(await p.ids(), before);
    });

    await t.test("replaces them when the file's content changes", async () => {
      p.write("app.env", "A=2\n");
      assert.match((await p.ok("deploy")).stdout, /environment \(A\) changed/);
      assert.equal(await p.sh("web", "echo $A"), "2");
    });

    await t.test("leaves them so that Compose can scale them", async () => {
      await p.compose("up -d --scale web=2");
      assert.deepEqual(await p.names(), ["web-1", "web-2"]);
    });
  });

  it("compares inline configs and secrets from the environment", async (t) => {
    const p = project(t, {
      services: {
        web: idle({ configs: ["site"], secrets: ["token"] }),
        show: job("cat /run/secrets/token", { restart: "no", secrets: ["token"] }),
      },
      configs: { site: { content: "${SITE:-one}" } },
      secrets: { token: { environment: "TOKEN" } },
    });
    p.write(".env", 'TOKEN="first $$ecret\\nline two"\n');
    await p.compose("up -d");

    await t.test("skips the service while they are unchanged", async () => {
      assert.match((await p.ok("deploy web")).stdout, /Nothing to do/);
    });

    await t.test("replaces it for a changed config", async () => {
      assert.match((await p.ok("deploy web", { SITE: "two" })).stdout, /config site changed/);
      assert.equal(await p.sh("web", "cat /site; echo; cat /run/secrets/token"), "two\nfirst $ecret\nline two");
    });

    await t.test("replaces it for a changed secret, and does not print the value", async () => {
      const { output } = await p.ok("deploy", { SITE: "two", TOKEN: "second-secret" });
      assert.match(output, /secret token changed.*show \| <hidden>/s);
      assert.doesNotMatch(output, /second-secret/);
      assert.equal(await p.sh("web", "cat /run/secrets/token"), "second-secret");
    });
  });

  it("with --build", async (t) => {
    const built = (rest) => idle({ image: undefined, build: ".", ...rest });
    const services = {
      web: built(),
      db: built({ volumes: ["data:/data"] }),
      pulled: idle({ image: "${PROJECT}:latest" }),
    };
    const p = project(
      t,
      { services, volumes: { data: null } },
      { files: { Dockerfile: `FROM ${APP}\nENV BUILT=1\n` } },
    );
    await p.image("latest", "ENV A=1");
    await p.ok("deploy");

    await t.test("replaces a rebuilt service and one whose tag has moved, but not an unchanged database", async () => {
      const [db, pulled, web] = await p.ids();
      await p.image("latest", "ENV A=2");
      const { stdout } = await p.ok("deploy --build");
      assert.match(stdout, /another image is behind/);
      const after = await p.ids();
      assert.deepEqual([after[0] === db, after[1] === pulled, after[2] === web], [true, false, false]);
    });

    await t.test("touches no container when the build fails", async () => {
      const before = await p.ids();
      p.write("Dockerfile", `FROM ${APP}\nCOPY absent /\n`);
      await p.exits(2, "deploy --build", V2);
      assert.deepEqual(await p.ids(), before);
    });
  });

  it("replaces services that share a replaced container or ask for a restart", async (t) => {
    const fixed = (rest) => idle({ environment: { VERSION: "fixed" }, labels: {}, ...rest });
    const services = {
      db: idle(),
      api: fixed({ depends_on: { db: { ...healthy, restart: true } } }),
      side: fixed({ network_mode: "service:db" }),
      calm: fixed({ depends_on: ["db"] }),
    };
    const p = project(t, { services });
    await p.compose("up -d");
    const before = await p.ids();
    await p.ok("deploy db", V2);
    const after = await p.containers();
    assert.deepEqual(
      after.map(({ Id }, index) => Id === before[index]),
      [false, true, false, false],
    );
    assert.equal(after[3].HostConfig.NetworkMode, `container:${after[2].Id}`);
    assert.match((await p.ok("deploy", V2)).stdout, /Nothing to do/);
  });

  it("replaces a changed network", async (t) => {
    const p = project(t, {
      services: { web: idle({ networks: { back: { aliases: ["site"] } } }), db: idle({ networks: ["back"] }) },
      networks: {
        back: { driver_opts: { "com.docker.network.driver.mtu": "${MTU:-1400}" }, labels: { tier: "${TIER:-one}" } },
      },
    });
    await p.ok("deploy");

    await t.test("keeps its aliases, and Compose sees nothing to change", async () => {
      assert.match((await p.ok("deploy", { TIER: "two" })).stdout, /replace network .*labels changed/);
      assert.equal(await p.docker("network", "inspect", "-f", "{{.Labels.tier}}", `${p.name}_back`), "two");
      await p.sh("db", "ping -c1 site");
      const ids = await p.ids();
      await p.compose("up -d", { TIER: "two" });
      assert.deepEqual(await p.ids(), ids);
    });

    await t.test("puts the old one back if the new one cannot be created", async () => {
      await p.exits(1, "deploy", { TIER: "two", MTU: "large" });
      await p.sh("db", "ping -c1 site");
    });
  });

  const NETWORK_GOES = /^DELETE \S*\/networks\/\w+_back/;
  const withMtu = {
    services: { web: idle({ networks: { back: { aliases: ["site"] } } }), db: idle({ networks: ["back"] }) },
    networks: { back: { driver_opts: { "com.docker.network.driver.mtu": "${MTU:-1400}" } } },
  };

  it("puts a network back although a neighbour has taken its subnet meanwhile", async (t) => {
    const [p, neighbour] = [project(t, withMtu), project(t, { services: {} })];
    await p.ok("deploy");
    const subnet = await p.docker("network", "inspect", "-f", "{{(index .IPAM.Config 0).Subnet}}", `${p.name}_back`);
    const label = `--label=com.docker.compose.project=${neighbour.name}`;
    // If this fails, another test's project was quicker, which does as well.
    const take = () => p.docker("network", "create", label, `--subnet=${subnet}`, neighbour.name).catch(() => {});
    const result = await (await faultProxy(t, p)).holdAt(NETWORK_GOES, "deploy", { MTU: "large" }, take);
    assert.match(expectStatus(result, 1).output, /its containers run as before/);
    await p.sh("db", "ping -c1 site");
  });

  it("starts the rest of a replaced network's containers when one cannot join it", async (t) => {
    const p = project(t, withMtu);
    await p.ok("deploy");
    const remove = () => p.docker("rm", `${p.name}-web-1`);
    const result = await (await faultProxy(t, p)).holdAt(NETWORK_GOES, "deploy", { MTU: "1300" }, remove);
    await p.sh("db", "ping -c1 db");
    assert.match(expectStatus(result, 1).output, /Not all containers of network/);
  });

  for (const [moment, call] of [
    ["while there was none", NETWORK_GOES],
    ["while a container had left it", /_back\/disconnect/],
    ["before its containers were started", /_back\/connect/],
  ]) {
    it(`finishes replacing a network after kill -9 ${moment}`, async (t) => {
      const p = project(t, withMtu);
      await p.ok("deploy");
      const kill = async (command) => command.signal("SIGKILL");
      const result = await (await faultProxy(t, p)).holdAt(call, "deploy", { MTU: "1300" }, kill);
      expectStatus(result, "SIGKILL");
      await p.ok("deploy", { MTU: "1300" });
      await p.sh("db", "ping -c1 site");
    });
  }

  it("waits for an unchanged dependency to be healthy", async (t) => {
    const check = { test: ["CMD", "test", "-e", "/tmp/ok"], interval: "200ms", retries: 1000 };
    const p = project(t, {
      services: { db: idle({ healthcheck: check }), web: idle({ depends_on: { db: healthy } }) },
    });
    await p.compose("up -d db");
    const run = p.start("deploy");
    await run.printed(/waiting for .*db-1 to be healthy/);
    assert.deepEqual(await p.ids("web"), []);
    await p.sh("db", "touch /tmp/ok");
    assert.equal((await run.done).status, 0);
    await until(async () => (await p.running("web")).length === 1);
  });
});
