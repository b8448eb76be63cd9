import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { assertNoneFailed, edit, load, moreRequests, setting } from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { app, idle, project, V2, V3 } from "../../support/project.js";
import { until } from "../../support/run.js";
import { ALL_500, fullLoad, SHARED, site, spread } from "../../support/site.js";

async function assertShare(port, version, least, most, options) {
  const counts = await spread(port, 1500, options);
  const share = (counts[version] ?? 0) / 15;
  assert.ok(share >= least && share <= most && share + (counts.v1 ?? 0) / 15 > 99.99, JSON.stringify(counts));
}

const reaches = (port, version) => until(async () => (await send(port)).body === version, `an answer from ${version}`);

describe("a canary", { concurrency: 2 }, () => {
  it("gets its share beside a single replica, keeps it through restarts, shows in status, and is resumed", async (t) => {
    const p = await site(t);
    const [old] = await p.ids("web");
    let running = await fullLoad(t, p.port);
    assert.match((await p.ok("deploy --canary 10", V2)).stdout, /^Paused\n {2}web: paused.*rollout resume web/ms);
    await assertNoneFailed(running);
    assert.deepEqual([await p.names("web"), (await p.ids("web"))[0]], [["web-1", "web-canary-1"], old]);
    await assertShare(p.port, "v2", 7, 13);

    const { stdout } = await p.exits(1, "rollout status web");
    assert.match(
      stdout,
      /REVISION +REPLICAS +SHARE +REQUESTS +ERRORS +LATENCY\n +1 +1 +90% +\d+ +0 \(0%\) +\d+ms\n +2 \(canary\) +1 +10% +\d+ +0/,
    );
    const [stable, canary] = JSON.parse((await p.exits(1, "rollout status web --format json")).stdout).services[0]
      .traffic;
    assert.ok(stable.requests > canary.requests && canary.requests >= 100);

    await p.compose("restart");
    for (const version of ["v1", "v2"]) await reaches(p.port, version);
    await assertShare(p.port, "v2", 7, 13);
    // Neither a new container for the gateway, nor a deploy that is held, nor scaling ends it.
    setting(p, "labels", ["changed=yes"]);
    await p.ok("deploy", V2);
    await p.ok("scale web=2");
    await reaches(p.port, "v2");
    await assertShare(p.port, "v2", 7, 13);

    running = await fullLoad(t, p.port);
    await p.ok("deploy --canary 50", V2);
    await assertShare(p.port, "v2", 45, 55);
    await p.ok("rollout resume web");
    await assertNoneFailed(running);
    assert.deepEqual(
      [await p.names("web"), await p.versions("web")],
      [
        ["web-1", "web-2"],
        ["v2", "v2"],
      ],
    );
    await p.ok("rollout status web");
  });

  it("at 0 is a preview that only its header or cookie reaches, and an undo removes it alone", async (t) => {
    const p = await site(t, { replicas: 2, services: { caller: idle() } });
    const before = await p.ids("web");
    const { stdout } = await p.ok("deploy web --force --canary 0", V2);
    const [, value] = /"X-Canary: (\w+)" or the cookie "canary=\1"/.exec(stdout);
    for (const headers of [{ "x-canary": value }, { cookie: `a=b; canary=${value}` }])
      assert.deepEqual(await spread(p.port, 20, { headers }), { v2: 20 });
    for (const headers of [{}, { "x-canary": "1" }, { "x-canary": "canary" }, { cookie: "canary=" }])
      assert.deepEqual(await spread(p.port, 200, { headers }), { v1: 200 });
    assert.deepEqual(await send(p.port, { path: "/app.v2.js" }), { error: 404 });
    assert.equal(await p.sh("caller", "for n in $(seq 20); do wget -qO- web:8080; done"), "v1".repeat(20));
    await p.ok("rollout undo web");
    assert.deepEqual(await p.ids("web"), before);
    assert.deepEqual(await spread(p.port, 20, { headers: { "x-canary": value } }), { v1: 20 });
    await p.ok("rollout status web");
  });

  it("is taken back if it fails, and is what --pause-after makes of one replica", async (t) => {
    const p = await site(t, { update: { failure_action: "continue" } });
    const running = await fullLoad(t, p.port);
    await p.exits(1, "deploy --canary 50", ALL_500);
    assert.ok((await running.stop()).failed <= 20);
    assert.deepEqual(await p.names("web"), ["web-1"]);
    assert.match((await p.ok("deploy --pause-after 1", V2)).stdout, /^Paused/m);
    await assertShare(p.port, "v2", 45, 55);
    // Compose must not keep it as the service's one replica.
    await p.compose("up -d --wait", V2);
    await reaches(p.port, "v2");
    await until(async () => (await spread(p.port, 50)).v2 === 50, "only v2");
  });

  it("is not resumed if it failed its requests during the pause", async (t) => {
    const p = await site(t);
    const before = await p.ids("web");
    await p.ok("deploy --canary 0", ALL_500);
    const { header } = JSON.parse((await p.exits(1, "rollout status web --format json")).stdout).services[0].canary;
    await spread(p.port, 20);
    await spread(p.port, 3, { headers: Object.fromEntries([header.split(": ")]) });
    assert.match(
      (await p.exits(1, "rollout resume web")).stdout,
      /the new version failed 3 of 3 requests, and the old one 0 of 20/,
    );
    assert.deepEqual(await p.ids("web"), before);
  });

  it("keeps a sticky session on its version", async (t) => {
    const p = await site(t, { settings: { sticky: true } });
    await p.ok("deploy --canary 50", V2);
    const seen = new Set();
    for (let n = 0; n < 30; n++) {
      let cookie;
      const onResponse = ({ headers }) => {
        [cookie] = headers["set-cookie"][0].split(";");
      };
      const { body } = await send(p.port, { onResponse });
      assert.deepEqual(await spread(p.port, 10, { headers: { cookie } }), { [body]: 10 });
      seen.add(body);
    }
    assert.equal(seen.size, 2);
  });

  it("goes through the file's steps, stops at a manual one, and fails at a limit", async (t) => {
    const steps = [
      { share: 10, pause: "1s", max_error_rate: "0.5%", max_latency: "${LATENCY:-5s}" },
      { share: "50%", pause: "${PAUSE:-manual}" },
      { share: 100, pause: "200ms" },
    ];
    const p = await site(t, { replicas: 2, update: { "x-canary": steps } });
    const running = await fullLoad(t, p.port);
    const shares = ({ stdout }) => [...stdout.matchAll(/web: the canary has (\d+)%/g)].map(([, share]) => share).join();
    assert.equal(shares(await p.ok("deploy", V2)), "10,50");
    assert.equal(shares(await p.ok("rollout resume web")), "100");
    assert.equal(shares(await p.ok("deploy", { ...V3, PAUSE: "200ms" })), "10,50,100");
    const slow = await p.exits(1, "deploy", { VERSION: "slow", SLOW_MS: "300", LATENCY: "200ms" });
    assert.match(slow.stdout, /the canary took \d+ms to answer, above its limit of 200ms/);
    await assertNoneFailed(running);
    await fullLoad(t, p.port);
    const failing = await p.exits(1, "deploy --no-trial", { VERSION: "bad", FAILS: "10" });
    assert.match(failing.stdout, /the canary failed \d+ of \d+ requests, above its limit of 0.5%/);
    assert.deepEqual(
      [await p.names("web"), await p.versions("web")],
      [
        ["web-1", "web-2"],
        ["v3", "v3"],
      ],
    );
    assert.equal(shares(await p.ok("rollout undo web --to-revision 2")), "");
  });

  it("keeps its share after a kill, takes its step again, and is taken back by Ctrl-C", async (t) => {
    const p = await site(t, {
      update: {
        "x-canary": [
          { share: 5, pause: "0s" },
          { share: 20, pause: "1h" },
        ],
      },
    });
    const killed = p.start("deploy", V2);
    await killed.printed(/has 20%/);
    killed.signal("SIGKILL");
    await assertShare(p.port, "v2", 16, 24);
    const again = p.start("rollout resume web");
    await again.printed(/has 20%/);
    again.signal("SIGINT");
    assert.doesNotMatch((await again.done).stdout, /has 5%|starting/);
    assert.deepEqual([await p.names("web"), await spread(p.port, 100)], [["web-1"], { v1: 100 }]);
  });

  it("is refused, with nothing changed, where it cannot be", async (t) => {
    const services = { plain: app(), db: idle({ volumes: ["data:/var/lib/postgresql/data"] }) };
    const p = await site(t, { flags: "--tcp", services, volumes: { data: null } });
    const before = await p.ids();
    for (const [command, message] of [
      ["deploy plain --canary 10", /plain cannot have a canary: no gateway/],
      ["deploy --canary 10", /cannot have a canary/],
      ["deploy db --canary 10", /db cannot have a canary: two \w+ at once \w+ corrupt/],
      ["deploy web --canary 0", /carries TCP/],
      ["deploy plain --pause-after 1", /has 1 replica, so --pause-after 1 would replace it whole/],
      ["deploy web --canary 101", /from 0 to 100/],
    ])
      assert.match((await p.exits(2, command, V2)).stderr, message);
    edit(
      p,
      ["services", "web", "deploy", "update_config", "x-canary"],
      [{ share: 5, pause: "1s", max_error_rate: "1%" }],
    );
    assert.match((await p.exits(2, "deploy web", V2)).stderr, /carries TCP, so it sees no error rate/);
    assert.deepEqual(await p.ids(), before);
    assert.match((await p.ok("deploy web --canary 50", V2)).stdout, /the share is of connections/);
    await assertShare(p.port, "v2", 45, 55, { agent: false });
  });
});

describe("--verify", { concurrency: 2 }, () => {
  it("brings the old containers back when a version crashes later, with no gateway", async (t) => {
    const p = project(t, { services: { web: idle({ replicas: 2, restart: "always", rollback: { delay: "0s" } }) } });
    await p.ok("deploy");
    const before = await p.ids();
    const run = p.start("deploy --verify 1h", V2);
    await run.printed(/verifying for 60m/);
    assert.deepEqual([await p.versions(), (await p.ids()).length], [["v2", "v2"], 4]);
    await p.docker("exec", (await p.running())[0].Id, "kill", "1").catch(() => {});
    const { status, stdout } = await run.done;
    assert.equal(status, 1);
    assert.match(stdout, /failed and rolled back.*exited/s);
    const running = await p.running();
    assert.deepEqual(
      running.map(({ Id, HostConfig }) => [Id, HostConfig.RestartPolicy.Name]),
      before.map((id) => [id, "always"]),
    );
    const cut = p.start("deploy --verify 1h", V3);
    await cut.printed(/verifying/);
    cut.signal("SIGKILL");
    await p.compose("start").catch(() => {});
    assert.deepEqual(await p.versions(), ["v3", "v3"]);
    await p.ok("deploy --verify 300ms", V3);
    assert.deepEqual(
      [await p.names(), await p.versions()],
      [
        ["web-1", "web-2"],
        ["v3", "v3"],
      ],
    );
  });

  it("rolls back a version whose responses go bad later", async (t) => {
    const p = await site(t, { replicas: 2, web: SHARED, update: { "x-verify": "1h" } });
    const running = await load(t, p.port, { clients: 16 });
    const run = p.start("deploy", V2);
    await run.printed(/verifying/);
    await moreRequests(running, 2000);
    p.write("shared/v2", "");
    assert.match((await run.done).stdout, /failed and rolled back.*the new version failed/s);
    assert.deepEqual([await p.versions("web"), await spread(p.port, 50)], [["v1", "v1"], { v1: 50 }]);
  });
});
