import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { merge, sinceAfter, stamped } from "../../src/commands/logs/stamped.ts";
import { oneOffQuestions } from "../../src/plan/data/one-off.ts";
import { oneOffTemplate } from "../../src/targets/host/one-off/specification.ts";
import { projectOverview } from "../../src/views/overview/project.ts";
import { engineText, projectText } from "../../src/views/overview/text.ts";

const at = (second) => `2026-01-01T00:00:0${second}.000000000Z`;

describe("stamped lines", () => {
  it("are merged by time, and a long line loses the stamps between its parts", async () => {
    const sources = [
      [`${at(1)} a`, "after a carriage return", `${at(4)} long${at(4)} line`],
      [],
      [`${at(2)} b`, `${at(3)} `],
    ];
    const seen = [];
    await merge(sources.map(stamped), ({ text }, source) => seen.push(`${source}:${text}`));
    assert.deepEqual(seen, ["0:a", "0:after a carriage return", "2:b", "2:", "0:longline"]);
  });

  for (const [stamp, since] of [
    ["2026-01-01T00:00:00.000000041Z", "1767225600.000000042"],
    ["2026-01-01T00:00:00.999999999Z", "1767225601.000000000"],
  ])
    it(`resume after ${stamp} at ${since}`, () => assert.equal(sinceAfter(stamp), since));
});

describe("a one-off container that would write to a volume", () => {
  const mount = (target, writable = true) => ({ type: "volume", source: "data", target, writable });
  const holder = (service, number, { target = "/files", writable, live = true, project = "shop", oneOff } = {}) => ({
    id: `${service}${number}${Math.random()}`,
    name: `${service}-${number}`,
    project,
    live,
    image: "app",
    command: "",
    mounts: [mount(target, writable)],
    labels: {
      "com.docker.compose.service": service,
      "com.docker.compose.container-number": String(number),
      "com.docker.compose.oneoff": oneOff ? "True" : "False",
    },
  });
  const PG = { target: "/var/lib/postgresql/data" };
  const migrate = { current: 1, revisions: [{ number: 1, workload: { oneShot: "declared" } }] };
  for (const [title, containers, expected, { target = "/files", command = "sh" } = {}] of [
    ["that nobody has", [], "goes"],
    ["that is only read", [holder("web", 1, { writable: false })], "goes"],
    ["of one replica", [holder("web", 1)], "asks"],
    ["of a stopped replica", [holder("web", 1, { live: false })], "asks"],
    ["of a replica and its successor", [holder("web", 1), holder("web", 1)], "asks"],
    ["of a replica and a one-shot that has run", [holder("web", 1), holder("migrate", 1, { live: false })], "asks"],
    ["of a replica and another one-off", [holder("web", 1), holder("web", 2, { oneOff: true })], "asks"],
    ["of another project's container", [holder("web", 1, { project: "blog" })], "asks"],
    ["of two replicas", [holder("web", 1), holder("web", 2)], "goes"],
    ["of two services", [holder("web", 1), holder("worker", 1)], "goes"],
    ["of a database and its backup job", [holder("db", 1, PG), holder("backup", 1)], "asks"],
    ["of a database, as a server", [holder("db", 1, PG)], "is refused", { ...PG, command: "postgres" }],
    [
      "of a stopped database, as a server",
      [holder("db", 1, { ...PG, live: false })],
      "asks",
      { ...PG, command: "postgres" },
    ],
  ])
    it(`${title} ${expected}`, () => {
      const facts = { project: "shop", service: "web", program: { image: "app", command }, containers };
      const ask = () => oneOffQuestions({ ...facts, mounts: [mount(target)], history: { services: { migrate } } });
      if (expected === "is refused") assert.throws(ask, /second database/);
      else assert.equal(ask().length, expected === "asks" ? 1 : 0);
    });
});

it("a one-off container mounts borrowed volumes by name, and only data becomes read-only", () => {
  const HostConfig = {
    Binds: ["data:/data:rw,z", "/var/run/docker.sock:/var/run/docker.sock:rw"],
    Mounts: [{ Type: "volume", Target: "/scratch" }],
    VolumesFrom: ["lender"],
    NetworkMode: "shop.web-gateway",
  };
  const Endpoints = {
    "shop.web-gateway": { Aliases: ["web"] },
    back: { Aliases: ["web"], IPAMConfig: { IPv4Address: "10.0.0.5" } },
  };
  const borrowed = [{ type: "volume", source: "lent", target: "/lent", writable: true }];
  const made = oneOffTemplate(
    { Config: {}, HostConfig, Endpoints },
    { command: [], variables: [], readOnlyData: true },
    { project: "shop", service: "web", gatewayOf: "web", links: [], borrowed },
  );
  const { Binds, Mounts, VolumesFrom, NetworkMode } = made.HostConfig;
  assert.deepEqual(Binds, ["data:/data:z,ro", HostConfig.Binds[1]]);
  assert.deepEqual(Mounts, [HostConfig.Mounts[0], { Type: "volume", Source: "lent", Target: "/lent", ReadOnly: true }]);
  assert.deepEqual([VolumesFrom, NetworkMode, made.Endpoints], [undefined, "back", { back: { Links: [] } }]);
});

it("status shows a gateway's addresses with its service, and the commit, maintenance and a canary", () => {
  const time = new Date().toISOString();
  const replica = (service, labels, ports = []) => ({
    name: service,
    service,
    state: "running",
    status: "Up",
    labels,
    ports,
  });
  const labels = { "docker-orchestrate.gateway-for": "web", "docker-orchestrate.domains": "shop.example.com/api" };
  const ports = ["0.0.0.0", "::"].map((address) => ({ address, port: 8080, protocol: "tcp" }));
  const commit = { id: "0123456789", subject: "Search", dirty: true };
  const revision = { number: 1, time, commit, outcome: "complete", workload: {}, pinned: { hashes: [] } };
  const record = { current: 2, revisions: [revision], state: "paused", paused: true, maintenance: { since: time } };
  const status = { revision: 2, state: "paused", desired: 1, updated: 0, ready: 0, old: 0, canary: { share: 10 } };
  const services = [
    { name: "web", record, status, replicas: [] },
    { name: "web-gateway", replicas: [replica("web-gateway", labels, ports)] },
  ];
  const overview = projectOverview("shop", services, []);
  const rest = String.raw`paused, canary, maintenance +(1 +)?0123456-dirty +\w+ ago +https://shop.example.com/api, \*:8080$`;
  assert.match(projectText(overview), new RegExp(`^web +0/1 +down, ${rest}`, "m"));
  assert.match(projectText(overview), /a canary at 10%.*rollout resume web.*maintenance off web/s);
  assert.match(engineText([overview]), new RegExp(`^shop +1/2 +degraded, ${rest}`, "m"));
});
