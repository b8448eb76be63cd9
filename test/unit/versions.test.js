// What a gateway is told while two versions run, and the settings that ask for it.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { declare } from "../../src/sources/compose/workloads.ts";
import { parseStatistics } from "../../src/traffic/gateway/runtime/statistics.ts";
import { Steering } from "../../src/traffic/gateway/runtime/steering.ts";
import { parseRoutes, routeCommands, routesFor } from "../../src/traffic/gateway/versions/routes.ts";
import { Tally } from "../../src/traffic/gateway/versions/tally.ts";
import { weightChanges } from "../../src/traffic/gateway/versions/weights.ts";

const server = (slot, address, more) => ({
  ...{ name: `b/${slot}`, backend: "b", slot, tier: slot.replace(/\d+/, ""), address },
  ...{ http: true, state: "up", weight: 1, cookie: "", ...more },
});

describe("routes", () => {
  const replica = (side, slot, more) => ({
    side,
    canary: /canary/.test(slot),
    state: "serves",
    servers: slot ? [server(slot)] : [],
    ...more,
  });
  const routes = (replicas, more) =>
    Object.fromEntries(
      routesFor({ replicas, servers: replicas.flatMap(({ servers }) => servers), sharesFiles: true, ...more }),
    );
  const [OLD, NEW, CANARY] = [replica("old", "ready1"), replica("new", "ready3"), replica("new", "canary1")];
  const FILES = { files: "retry_missing", watch: "1", "old@b": "ready1" };

  for (const [title, call, expected] of [
    ["are none for one version", [[OLD, replica("old", "ready2")]], {}],
    ["name a server of each of two", [[OLD, NEW]], { ...FILES, "new@b": "ready3" }],
    ["expect a newcomer in the first free slot", [[OLD, replica("new")]], { ...FILES, "new@b": "ready2" }],
    [
      "keep their places when an undo turns the versions round",
      [[OLD, NEW], { had: new Map([["old@b", "ready3"]]) }],
      { ...FILES, "old@b": "ready3", "new@b": "ready1" },
    ],
    ["are none with asset_grace: 0s", [[OLD, NEW], { sharesFiles: false }], {}],
    [
      "keep a preview from the public",
      [[OLD, CANARY], { canary: { share: 0, preview: "abc" } }],
      { canary: "1", "abc@preview": "1" },
    ],
    [
      "deal a share out among canaries",
      [[OLD, CANARY, replica("new", "canary2")], { canary: { share: 3 } }],
      { ...FILES, "new@b": "canary1", canary: "1", 0: "canary1", 1: "canary2", 2: "canary1" },
    ],
    [
      "give a canary that is being undone its files, and no share or retry",
      [[NEW, replica("old", "canary1", { state: "lingers" })], { canary: { share: 10 }, retryOnOld: true }],
      { ...FILES, "old@b": "canary1", "new@b": "ready3" },
    ],
  ])
    it(title, () => assert.deepEqual(routes(...call), expected));

  it("take nothing from a file or a gateway that could be a command", () => {
    assert.deepEqual([...parseRoutes("canary 1\nx $(id)\n'; id # 1\n")], [["canary", "1"]]);
    assert.deepEqual(routeCommands(new Map([["$(id)", "1"]]), new Map()), []);
  });
});

describe("weights", () => {
  const servers = [
    server("ready1", "a"),
    server("ready2", "b"),
    server("ready3", "c"),
    server("fallback1", "a", { weight: 256 }),
  ];
  const changes = (share, count = 1, all = servers) =>
    weightChanges(all, { tried: ["c"], settled: ["a", "b"], count, share }).join();
  it("give a replica on trial its share", () => {
    assert.equal(changes(0), "b/ready1 weight 256,b/ready2 weight 256");
    assert.equal(changes(0.2), "b/ready1 weight 256,b/ready2 weight 256,b/ready3 weight 128");
    assert.equal(changes(0.8), "b/ready1 weight 32,b/ready2 weight 32,b/ready3 weight 256");
  });
  it("go back after it, and leave a pod that is not ready at 0", () => {
    const weighed = [server("ready1", "a", { weight: 256 }), server("ready2", "b", { weight: 0 })];
    assert.equal(changes(0, 0, weighed), "b/ready1 weight 1");
  });
});

it("a tally follows a slot to its next replica, and through a reload", () => {
  const tally = new Tally();
  const holders = new Map(Object.entries({ a: "old", b: "new" }));
  for (const [address, requests, errors] of [
    ["a", 100, 1],
    ["a", 110, 1],
    ["b", 115, 4],
    ["b", 2, 2],
  ])
    tally.take([server("ready1", address, { requests, errors, sessions: requests, picks: requests })], holders);
  assert.deepEqual(Object.fromEntries(tally.before), { old: { requests: 100, errors: 1 } });
  assert.deepEqual(Object.fromEntries(tally.counts), {
    old: { requests: 10, errors: 0 },
    new: { requests: 7, errors: 5 },
  });
});

it("a server that is down for its responses keeps its address", () => {
  const row = 'b,ready1,DOWN,HANA,"Detected 3 consecutive errors, last one was: Wrong http response",10.0.0.2:80';
  const [{ address, benched }] = parseStatistics([
    "Stopping: 0",
    "# pxname,svname,status,check_status,last_chk,addr",
    row,
  ]).servers;
  assert.deepEqual([address, benched], ["10.0.0.2", true]);
});

it("a gateway that does not take a change fails the rollout, and does not hang it", async () => {
  const steering = new Steering();
  const statistics = ["Stopping: 0", "# pxname,svname,status,addr", "b,ready1,UP,a:80"];
  const send = async (command) => (command.includes("set server") ? ["Permission denied"] : statistics);
  steering.shell.run = (exchange) => Promise.resolve(send).then(exchange);
  steering.hold({ id: "old", address: "a" }, false);
  await assert.rejects(steering.sync(), /does not take "set server b\/ready1 state maint". Permission denied/);
});

describe("the settings of a canary", () => {
  const read = (update_config) =>
    declare({ name: "p", services: { web: { image: "app", deploy: { update_config } } } }, "web").workload.strategy;
  it("take a share with or without its sign", () => {
    const steps = [
      { share: "10%", pause: "2m", max_error_rate: "0.5 %", max_latency: "1s" },
      { share: 0, pause: "manual" },
    ];
    assert.deepEqual(JSON.parse(JSON.stringify(read({ "x-canary": steps }).canary)), [
      { share: 10, pauseMs: 120_000, maxErrorRate: 0.005, maxLatencyMs: 1000 },
      { share: 0 },
    ]);
  });
  for (const [settings, message] of [
    [{ "x-canary": 10 }, /x-canary must be a list/],
    [{ "x-canary": [{ share: 10 }] }, /x-canary\[0\] needs a share and a pause/],
    [{ "x-canary": [{ share: 0.5, pause: "1s" }] }, /share must be a whole percentage/],
    [{ "x-canary": [{ share: 101, pause: "1s" }] }, /from 0 to 100/],
    [{ "x-canary": [{ share: 5, pause: "1s", max_error_rate: 0.5 }] }, /a percentage such as 1%/],
    [{ "x-canary": [{ share: 5, pause: "manual", max_latency: "1s" }] }, /nothing watches during a manual pause/],
    [{ "x-canary": [{ share: 5, pasue: "1s" }] }, /pasue is not a setting/],
    [{ "x-canery": [{ share: 5, pause: "1s" }] }, /x-canery is not a setting/],
    [{ "x-trial": "off" }, /true or false/],
    [{ "x-verify": "soon" }, /a duration/],
  ])
    it(`refuse ${JSON.stringify(settings)}`, () => assert.throws(() => read(settings), message));
});
