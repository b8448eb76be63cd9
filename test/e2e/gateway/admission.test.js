import assert from "node:assert/strict";
import { describe, it } from "node:test";
import {
  answers,
  assertNoneFailed,
  behindGateway,
  ECHO,
  EXPOSE,
  load,
  moreRequests,
  OPAQUE_CHECK,
  withGateway,
} from "../../support/gateway.js";
import { send } from "../../support/load.js";
import { app, BROKEN, freePort, HANGING, project, V2 } from "../../support/project.js";
import { until } from "../../support/run.js";

const HOSTED = { environment: { HOST: "${LISTEN:-}" } };
const gatewayNetwork = (p) => `${p.name}.web-gateway`;
const listens = (p, { Id }) => until(() => p.docker("exec", Id, "wget", "-qO-", "127.0.0.1:8080"));
const ofVersion = (p, version) =>
  until(async () => (await p.running("web")).find(({ Config }) => Config.Env.includes(`VERSION=${version}`)));

describe("a gateway sends requests only to its own replicas that have passed", { concurrency: 3 }, () => {
  it("when one file is deployed under two names on one shared network", async (t) => {
    const p = project(t);
    const [network, ports] = [`${p.name}-proxy`, [await freePort(), await freePort()]];
    const web = app({ ports: ["127.0.0.1:${PORT:-1}:8080"], networks: ["proxy"] });
    p.write("compose.yaml", { services: { web }, networks: { proxy: { external: true, name: network } } });
    await p.docker("network", "create", network);
    await p.ok(`${EXPOSE} --http`);
    const shop = { PORT: ports[0], VERSION: "shop" };
    await p.ok(`deploy -p ${p.name}-shop`, shop);
    await p.compose(`-p ${p.name}-blog up -d --wait`, { PORT: ports[1], VERSION: "blog" });
    assert.deepEqual([await answers(ports[0]), await answers(ports[1])], [["shop"], ["blog"]]);
    await p.ok(`deploy -p ${p.name}-shop`, { ...shop, VERSION: "shop2" });
    assert.deepEqual([await answers(ports[0]), await answers(ports[1])], [["shop2"], ["blog"]]);
  });

  it("when a private service gets the address of a replica that went after a kill", async (t) => {
    const services = { private: app({ environment: { VERSION: "private" }, profiles: ["later"] }) };
    const p = await behindGateway(t, { web: { replicas: 2, update: { delay: "1h" } }, services });
    const run = p.start("deploy", V2);
    await run.printed(/before the next batch/);
    run.signal("SIGKILL");
    const addressOf = ({ NetworkSettings }) => NetworkSettings.Networks[`${p.name}_default`].IPAddress;
    const gone = await ofVersion(p, "v1");
    await p.docker("rm", "-f", gone.Id);
    await p.compose("up -d --wait --scale private=2 private");
    assert.ok((await p.running("private")).map(addressOf).includes(addressOf(gone)));
    assert.deepEqual(await answers(p.port), ["v2"]);
  });

  it("after a failed deploy or a kill, whatever restarts", async (t) => {
    const p = await behindGateway(t, { web: OPAQUE_CHECK });
    const onlyTheGood = async (version) => {
      await Promise.all((await p.running("web")).map((container) => listens(p, container)));
      await ofVersion(p, version);
      await until(async () => (await send(p.port)).body);
      assert.deepEqual(await answers(p.port, {}, 60), ["v1"]);
    };

    await t.test("a failed container, which Compose cannot start again", async () => {
      await p.exits(1, "deploy", BROKEN);
      await p.compose("restart");
      assert.deepEqual(await p.versions("web"), ["v1"]);
      await onlyTheGood("v1");
    });

    await t.test("a container that a killed deploy left, after a restart of the gateway", async () => {
      const run = p.start("deploy", HANGING);
      await ofVersion(p, "slow");
      run.signal("SIGKILL");
      await p.compose("restart web-gateway");
      await onlyTheGood("slow");
    });

    await t.test("and the next deploy loses no request", async () => {
      const traffic = await load(t, p.port);
      await p.ok("deploy", V2);
      await moreRequests(traffic, 20);
      await assertNoneFailed(traffic);
      assert.deepEqual(Object.keys(traffic.tally.answers).sort(), ["v1", "v2"]);
    });

    await t.test("a replica that was taken off the network is checked and let in again, not replaced", async () => {
      const before = await p.ids("web");
      await p.docker("network", "disconnect", gatewayNetwork(p), before[0]);
      assert.match((await p.ok("deploy", V2)).stdout, /check \S+web-1/);
      assert.deepEqual([await p.ids("web"), await send(p.port)], [before, { body: "v2" }]);
    });
  });

  it("and fails a version that listens only on 127.0.0.1", async (t) => {
    const p = await behindGateway(t, { web: HOSTED });
    const traffic = await load(t, p.port);
    const { output } = await p.exits(1, "deploy", { ...V2, LISTEN: "127.0.0.1" });
    assert.match(output, /accepted no connection from the gateway on port 8080.*must listen on every address/s);
    await assertNoneFailed(traffic);
    assert.deepEqual(await answers(p.port), ["v1"]);
    assert.deepEqual(await p.containers("web").then((all) => all.filter(({ State }) => !State.Running)), []);
  });

  it("and gives the port back if it reaches none of them when it first starts", async (t) => {
    const port = await freePort();
    const p = project(t, { services: { web: app({ ...ECHO, ...HOSTED, ports: [`127.0.0.1:${port}:8080`] }) } });
    await p.ok("deploy");
    await p.ok(`${EXPOSE} --http`);
    assert.match((await p.exits(1, "deploy", { ...V2, LISTEN: "127.0.0.1" })).output, /reaches no replica/);
    assert.deepEqual(await until(async () => (await send(port)).body), "v1");
  });

  it("on a network that Compose made, or that Compose takes for its own", async (t) => {
    const p = await withGateway(t);
    await p.compose("up -d --wait");
    const started = await p.ids();
    // The gateway only takes up the rules for two versions.
    assert.match((await p.ok("deploy")).stdout, /web-gateway: reload.*web: skip/s);
    assert.deepEqual(await p.ids(), started);
    assert.match((await p.ok("deploy")).stdout, /Nothing to do/);
    await p.compose("down");
    await p.ok("deploy");
    const ids = await p.ids();
    assert.doesNotMatch((await p.compose("up -d")).output, /warn|Recreate/i);
    assert.deepEqual([await p.ids(), await send(p.port)], [ids, { body: "v1" }]);
    await p.compose("down");
    assert.equal(await p.docker("network", "ls", "-q", `--filter=name=${gatewayNetwork(p)}`), "");
  });
});
