import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { capacityOf } from "../../src/plan/policy.ts";
import { declare } from "../../src/sources/compose/workloads.ts";
import { satisfies } from "../../src/targets/swarm/nodes.ts";
import { planOnSwarm } from "../../src/targets/swarm/plan.ts";
import { registryOf } from "../../src/targets/swarm/resources/credentials.ts";
import { choosePlacements, localData, recordName } from "../../src/targets/swarm/resources/placement.ts";
import { tasksAsReplicas } from "../../src/targets/swarm/tasks.ts";
import { refuseUnsupported } from "../../src/targets/swarm/translate/refusals.ts";
import { asClustered, translate } from "../../src/targets/swarm/translate/service.ts";
import { specOf } from "../../src/targets/swarm/translate/spec.ts";
import { fallbackOf, hasStartingReplacement } from "../../src/targets/swarm/update/generations.ts";
import { isComplete, progressOf } from "../../src/targets/swarm/update/progress.ts";

const origin = { directory: "/srv/p", files: ["/srv/p/compose.yaml"], envFiles: [] };
const IMAGE = { reference: "app@sha256:1", id: "sha256:1", volumes: [], hasCheck: false };
const CHECK = { healthcheck: { test: ["CMD", "true"] } };
const DATA = { volumes: [{ type: "volume", source: "data", target: "/data" }] };
const port = (mode, more) => ({ ports: [{ target: 80, published: "80", protocol: "tcp", mode, ...more }] });
const node = (ID, Role = "worker", State = "ready") => ({
  ID,
  Spec: { Role, Availability: "active", Labels: { zone: ID === "c" ? "west" : "east" } },
  Status: { State },
  Description: { Hostname: `host-${ID}` },
});
const NODES = [node("a"), node("b", "manager"), node("c")];

function workloadOf(definition, name = "web", resources = {}) {
  const model = { name: "p", volumes: { data: { name: "p_data" } }, ...resources };
  return asClustered(declare({ ...model, services: { [name]: { image: "app", ...definition } } }, name).workload);
}

function release(definition = {}, { name, count = 2, image = IMAGE, resources } = {}) {
  const workload = workloadOf(definition, name, resources);
  const { identity, template } = translate("p", workload, image, []);
  return { workload, origin, count, hooks: {}, pinned: { ...identity, template } };
}

let serial = 0;
const task = (spec, Slot, State = "running", more = {}) => ({
  ID: `t${++serial}`,
  CreatedAt: new Date(serial * 1000).toISOString(),
  Slot,
  NodeID: "a",
  Spec: spec.TaskTemplate,
  DesiredState: /failed|rejected|complete/.test(State) ? "shutdown" : "running",
  Status: { State, ContainerStatus: { ContainerID: "c" } },
  ...more,
});
const observed = (Spec, tasks, nodes = NODES) => ({
  name: Spec.Name.slice(2),
  service: { ID: Spec.Name, Spec },
  tasks,
  nodes,
});
function running(wanted) {
  const spec = specOf(wanted, 0);
  return observed(
    spec,
    Array.from({ length: wanted.count }, (_, index) => task(spec, index + 1)),
  );
}

describe("what Swarm cannot honour", () => {
  const check = (workload, hooks = {}, api = 47) => refuseUnsupported("p", workload, hooks, api);
  const cases = [
    [port("ingress", { host_ip: "127.0.0.1" }), "address 127.0.0.1 in ports"],
    [port("host", { host_ip: "::1" }), "address ::1 in ports"],
    [port("ingress", { published: "80-90" }), "range 80-90 in ports"],
    [{ ...port("ingress"), deploy: { endpoint_mode: "dnsrr" } }, "deploy.endpoint_mode"],
    ...[
      "privileged",
      "devices",
      "container_name",
      "links",
      "pid",
      "pre_stop",
      "a_key_from_the_future",
      "constructor",
    ].map((key) => [{ [key]: "x" }, `honour ${key}.`]),
    [{ network_mode: "service:db" }, "network_mode: service:db"],
    [{ networks: { default: { ipv4_address: "10.0.0.2" } } }, "networks.default.ipv4_address"],
    [{ volumes: [{ type: "bind", source: "/a", target: "/a", bind: { selinux: "z" } }] }, "volumes.bind.selinux"],
    [{ security_opt: ["seccomp=unconfined"] }, "security_opt: seccomp"],
    [{ tmpfs: ["/run:uid=5"] }, "tmpfs: uid"],
    [{ deploy: { resources: { reservations: { devices: [{}] } } } }, "deploy.resources.reservations.devices"],
    [{ deploy: { placement: { constraints: ["disk is ssd"] } } }, "deploy.placement.constraints"],
    [{ deploy: { mode: "global", replicas: 2 } }, "deploy.replicas"],
    [{ deploy: { update_config: { "x-pre-stop-command": "true" } } }, "x-pre-stop-command"],
  ];
  for (const [definition, words] of cases) {
    it(`is refused with "${words}"`, () =>
      assert.throws(
        () => check(workloadOf(definition)),
        ({ kind, message }) => kind === "refused" && message.startsWith("Service web:") && message.includes(words),
      ));
  }
  it("includes a hook for each container", () => {
    assert.throws(() => check(workloadOf({}), { preStop: { key: "x-pre-stop-host-command" } }), /x-pre-stop-host/);
  });
  it("includes a key that needs a newer API", () => {
    assert.throws(() => check(workloadOf({ oom_score_adj: 5 }), {}, 41), /oom_score_adj on this engine/);
  });
  it("includes a name with a dot", () => {
    assert.throws(() => check(workloadOf({}, "a.b")), /the name p_a.b/);
  });
  it("includes an unknown part of a workload", () => {
    assert.throws(() => check({ ...workloadOf({}), novelty: {} }), /honour novelty/);
  });
  it("does not include extensions, or what is switched off", () => {
    const definition = { "x-mine": 1, privileged: false, ...port("ingress", { host_ip: "0.0.0.0" }) };
    assert.doesNotThrow(() => check(workloadOf(definition)));
  });
});

describe("the pace that Swarm is given", () => {
  const update = (update_config) => ({ ...CHECK, deploy: { update_config } });
  const cases = [
    ["is one task at a time, start-first, by default", CHECK, 2, [1, 10, 5, "pause", "start-first"]],
    [
      "follows update_config",
      update({ parallelism: 0, delay: "3s", monitor: "7s", failure_action: "continue" }),
      2,
      [0, 3, 7, "continue", "start-first"],
    ],
    ["has a delay of at least a second", update({ delay: "1ms" }), 2, [1, 1, 5, "pause", "start-first"]],
    [
      "has a delay as long as monitor where there is no health check",
      { deploy: { update_config: { delay: "1s" } } },
      2,
      [1, 5, 5, "pause", "start-first"],
    ],
    ["is start-first with an ingress port", port("ingress"), 3, [1, 10, 5, "pause", "start-first"]],
    ["is stop-first with a host port", port("host"), 3, [1, 10, 5, "rollback", "stop-first"]],
    ["is stop-first with a volume", DATA, 1, [1, 10, 5, "rollback", "stop-first"]],
    [
      "is stop-first with a volume on each node",
      { ...DATA, deploy: { mode: "global" } },
      3,
      [1, 10, 5, "rollback", "stop-first"],
    ],
    [
      "is stop-first with max_replicas_per_node",
      { deploy: { placement: { max_replicas_per_node: 1 } } },
      3,
      [1, 10, 5, "rollback", "stop-first"],
    ],
  ];
  for (const [title, definition, count, expected] of cases) {
    it(title, () => {
      const { Parallelism, Delay, Monitor, FailureAction, Order } = specOf(
        release(definition, { count }),
        0,
      ).UpdateConfig;
      assert.deepEqual([Parallelism, Delay / 1e9, Monitor / 1e9, FailureAction, Order], expected);
    });
  }
  it("has rollback_config for the way back", () => {
    const rollback_config = { parallelism: 2, delay: "4s", order: "stop-first" };
    const { Parallelism, Delay, Order } = specOf(release({ deploy: { rollback_config } }), 0).RollbackConfig;
    assert.deepEqual([Parallelism, Delay, Order], [2, 4e9, "stop-first"]);
  });
});

describe("translation", () => {
  it("publishes on the ingress network behind a virtual IP, which limits no count", () => {
    const wanted = release(port("ingress"));
    const Ports = [{ Protocol: "tcp", TargetPort: 80, PublishedPort: 80, PublishMode: "ingress" }];
    assert.deepEqual(specOf(wanted, 0).EndpointSpec, { Mode: "vip", Ports });
    assert.equal(capacityOf(wanted.workload, 3), Infinity);
  });
  it("tries a job once, and switches its image's health check off", () => {
    const { Mode, TaskTemplate } = specOf(release({ "x-one-shot": true, restart: "always" }, { count: 1 }), 0);
    assert.deepEqual(Mode, { ReplicatedJob: { MaxConcurrent: 1, TotalCompletions: 1 } });
    assert.deepEqual(
      [TaskTemplate.RestartPolicy.Condition, TaskTemplate.ContainerSpec.Healthcheck.Test],
      ["none", ["NONE"]],
    );
  });
  it("finds an image's registry", () => {
    const names = ["app", "me/app:1", "docker.io/me/app", "localhost/app", "r.example:5000/a/b@sha256:1"];
    assert.deepEqual(names.map(registryOf), [undefined, undefined, undefined, "localhost", "r.example:5000"]);
  });
  it("evaluates constraints", () => {
    const allowed = (...constraints) => NODES.flatMap((one) => (satisfies(one, constraints) ? one.ID : [])).join("");
    assert.equal(allowed("node.role == Manager"), "b");
    assert.equal(allowed("node.labels.zone==east", "node.hostname != host-b"), "a");
    assert.equal(allowed("node.labels.disk != ssd"), "abc");
  });
});

describe("data that is on one node", () => {
  const bind = (source, read_only) => ({ volumes: [{ type: "bind", source, target: "/x", read_only }] });
  const volume = (more) => ({ resources: { volumes: { data: { name: "p_data", ...more } } } });
  const dataOf = (...args) => localData(release(...args).pinned.template.spec, origin.directory);
  const kinds = [
    ["a named volume", [DATA], 1],
    ["the image's own VOLUME", [{}, { image: { ...IMAGE, volumes: ["/var/lib/db"] } }], 1],
    ["a writable path", [bind("/var/db")], 1],
    ["a path in the project", [bind("/srv/p/conf", true)], 1],
    ["not a path that is only read", [bind("/etc/localtime", true)], 0],
    ["not a socket", [bind("/run/app.sock")], 0],
    ["not NFS", [DATA, volume({ driver_opts: { type: "nfs" } })], 0],
    ["not another driver's volume", [DATA, volume({ driver: "cloud" })], 0],
    ["not in global mode", [{ ...DATA, deploy: { mode: "global" } }], 0],
  ];
  for (const [title, args, count] of kinds) it(`is ${title}`, () => assert.equal(dataOf(...args).length, count));

  const user = (name, constraints = [], external = []) => {
    const { spec } = release({ ...DATA, deploy: { placement: { constraints } } }, { name }).pinned.template;
    return { name, spec, data: ["p_data"], external };
  };
  const stack = (...on) => {
    const { spec } = user("db");
    return {
      running: [
        observed(
          spec,
          on.map((NodeID, index) => task(spec, index + 1, "running", { NodeID })),
        ),
      ],
    };
  };
  const record = (id) => ({ records: new Map([[recordName("p", "p_data"), id]]) });
  const placements = [
    ["goes on this manager at first", [user("db")], {}, "b"],
    ["goes where all that share it may run", [user("db"), user("backup", ["node.labels.zone==west"])], {}, "cc"],
    ["stays where it was recorded", [user("db")], record("c"), "c"],
    ["stays where a stack has it", [user("db")], stack("a"), "a"],
    ["is on the only allowed node if it is external", [user("db", ["node.id==c"], ["p_data"])], {}, "c"],
    ["is refused if it is on several nodes", [user("db")], stack("a", "c"), /several nodes/],
    ["is refused if its node has left", [user("db")], record("z"), /has left the Swarm/],
    [
      "is refused on another node than Compose's volume",
      [user("db", ["node.id==c"])],
      { here: ["p_data"] },
      /start empty/,
    ],
    ["is refused if it is external and its node is unknown", [user("db", [], ["p_data"])], {}, /external volume/],
  ];
  for (const [title, users, more, expected] of placements) {
    it(title, () => {
      const topology = { project: "p", nodes: NODES, self: "b", here: [], records: new Map(), running: [], ...more };
      const choose = () => [...choosePlacements(users, topology).values()].join("");
      if (expected instanceof RegExp) assert.throws(choose, expected);
      else assert.equal(choose(), expected);
    });
  }
});

describe("the progress of an update", () => {
  const [before, after] = [release({ user: "1" }), release({ user: "2" })];
  const [old, fresh] = [specOf(before, 0), specOf(after, 0)];
  const leaving = { DesiredState: "shutdown" };
  const cases = [
    ["is complete when every task is new", [task(fresh, 1), task(fresh, 2)], [2, 0, true]],
    ["does not count a new task beside an old one", [task(fresh, 1), task(old, 2), task(fresh, 2)], [1, 0, false]],
    [
      "waits for an old task that is draining",
      [task(fresh, 1), task(old, 2, "running", leaving), task(fresh, 2)],
      [2, 0, false],
    ],
    [
      "ignores an old task on a lost node",
      [task(fresh, 1), task(old, 2, "running", { ...leaving, NodeID: "z" }), task(fresh, 2)],
      [2, 0, true],
    ],
    [
      "counts two crashes in one slot as one failure",
      [task(fresh, 1), task(fresh, 2, "failed"), task(fresh, 2, "rejected")],
      [1, 1, false],
    ],
    [
      "ignores a crash before this run",
      [task(fresh, 1), task(fresh, 2, "failed", { ID: "past" }), task(fresh, 2)],
      [2, 0, true],
    ],
  ];
  for (const [title, tasks, expected] of cases) {
    it(title, () => {
      const progress = progressOf(observed(fresh, tasks), fresh.TaskTemplate, new Set(["past"]));
      assert.deepEqual([progress.done.length, progress.failed.length, isComplete(progress)], expected);
    });
  }
  it("sees a starting task for which Swarm would stop the task that serves", () => {
    const replacing = (...tasks) => hasStartingReplacement(observed(fresh, tasks), fresh.TaskTemplate);
    assert.deepEqual(
      [replacing(task(old, 1), task(fresh, 1, "starting")), replacing(task(old, 1), task(fresh, 2, "starting"))],
      [true, false],
    );
  });
  it("falls back on what worked, under the ForceUpdate of its tasks, and never on an earlier failure", () => {
    const bad = release({ user: "3" });
    const record = {
      origin,
      revisions: [
        { ...before, outcome: "complete" },
        { ...bad, outcome: "failed" },
      ],
    };
    const live = observed(specOf(bad, 5), [task(specOf(before, 4), 1), task(specOf(bad, 5), 2)]);
    assert.deepEqual(fallbackOf(live, record, after, fresh).TaskTemplate, specOf(before, 4).TaskTemplate);
    assert.equal(fallbackOf(live, { origin, revisions: record.revisions.slice(1) }, after, fresh), undefined);
  });
});

describe("the plan", () => {
  const factsOf = (goal, live) => ({
    goal,
    identity: goal.pinned,
    template: goal.pinned.template,
    files: [],
    data: localData(goal.pinned.template.spec, origin.directory),
    observed: live.find(({ name }) => name === goal.workload.name),
  });
  function planFor(goals, live, more = {}) {
    const services = goals.map((goal) => factsOf(goal, live));
    const project = { goals, services, removals: {}, history: { services: {} }, resources: [], volumes: [] };
    const swarm = {
      running: live,
      replicas: live.flatMap(tasksAsReplicas),
      otherServices: [],
      foreignContainers: [],
      nodes: NODES,
    };
    return planOnSwarm({ ...project, ...swarm, ...more });
  }
  const plan = (goals, had = [], more = {}) =>
    planFor(goals, had.map(running), more)
      .services.map(({ service, action }) => `${action} ${service}`)
      .join(", ");
  const web = release();
  const db = (user) => release({ user }, { name: "db" });
  const tied = release({ depends_on: { db: { condition: "service_started", restart: true } } });
  const follower = { ...tied, follower: true };
  const ingress = release(port("ingress"));
  for (const [title, goals, had, expected] of [
    ["creates a new service", [web], [], "create web"],
    ["skips an unchanged service", [web], [web], "skip web"],
    ["scales for a new count", [{ ...web, count: 3 }], [web], "scale web"],
    ["updates for a new image", [release({}, { image: { ...IMAGE, id: "sha256:2" } })], [web], "update web"],
    ["reloads for new deploy.labels", [release({ deploy: { labels: { a: "b" } } })], [web], "reload web"],
    ["restarts a service after its dependency", [follower, db("2")], [tied, db("1")], "update db, update web"],
    ["restarts nothing if the dependency is unchanged", [follower, db("1")], [tied, db("1")], "skip db"],
    [
      "updates a port's holder before the service that takes it",
      [ingress, db()],
      [web, release(port("ingress"), { name: "db" })],
      "update db, update web",
    ],
  ]) {
    it(title, () => assert.equal(plan(goals, had), expected));
  }
  for (const [title, message, ...args] of [
    ["a change of mode", /deploy.mode/, [release({ deploy: { mode: "global" } })], [web]],
    ["a host port for more replicas than nodes", /4 replicas: port 80/, [release(port("host"), { count: 4 })], []],
    [
      "constraints that no node meets",
      /no node that is ready/,
      [release({ deploy: { placement: { constraints: ["node.id==z"] } } })],
      [],
    ],
    [
      "start-first with a host port",
      /cannot be start-first/,
      [release({ ...port("host"), deploy: { update_config: { order: "start-first" } } })],
      [],
    ],
    [
      "a port that another project publishes",
      /other_web publishes/,
      [release(port("host"))],
      [],
      { otherServices: [{ Spec: { ...specOf(ingress, 0), Name: "other_web" } }] },
    ],
    [
      "a name that another project has",
      /outside this project/,
      [web],
      [],
      { otherServices: [{ Spec: { Name: "p_web" } }] },
    ],
  ]) {
    it(`refuses ${title}`, () => assert.throws(() => plan(...args), message));
  }
  it("asks before a takeover costs a stack its anonymous volume", () => {
    const TaskTemplate = { ContainerSpec: { Image: "app" } };
    const stack = observed({ Name: "p_web", Labels: {}, Mode: { Replicated: { Replicas: 1 } }, TaskTemplate }, []);
    const goal = release({}, { image: { ...IMAGE, volumes: ["/var/lib/db"] } });
    const { questions } = planFor([goal], [stack]);
    assert.match(questions.join(), /\/var\/lib\/db in an anonymous volume/);
  });
});
