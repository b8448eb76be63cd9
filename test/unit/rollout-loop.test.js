// The loop itself, on the fake driver: a few rollouts step by step, then every fault at every call of many.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import fc from "fast-check";
import { isCanary } from "../../src/model/replica.ts";
import { declare } from "../../src/sources/compose/workloads.ts";
import { failure } from "../../src/util/errors.ts";
import { deploy, FakeEngine } from "../support/fake-driver.js";

function workloadWith({ limits, ordinals, scheduler, ...update_config } = {}) {
  const definition = { image: "app", command: scheduler && ["cron"], deploy: { update_config } };
  const { workload } = declare({ name: "p", services: { web: definition } }, "web");
  return { ...workload, strategy: { ...workload.strategy, limits, ordinals } };
}

/** An engine on which `count` replicas of version "old" serve. */
async function serving(count, workload) {
  const engine = new FakeEngine();
  await deploy(engine, { workload, version: "old", count });
  Object.assign(engine, { log: [], now: 0 });
  return engine;
}

const versions = (replicas) =>
  replicas
    .map(({ hash }) => hash)
    .sort()
    .join(" ");
const steps = ({ log }) => log.filter((line) => !/^(check|diagnose) /.test(line)).join(", ");

describe("a rollout", () => {
  for (const [title, settings, version, state, expected] of [
    [
      "start-first admits the new replica before it drains the old",
      {},
      "new",
      "complete",
      "start new.2, awaitReady new.2, admit new.2, drain old.1, stop old.1",
    ],
    [
      "stop-first drains and suspends the old replica first",
      { order: "stop-first" },
      "new",
      "complete",
      "drain old.1, suspend old.1, start new.2, awaitReady new.2, admit new.2, drain old.1, stop old.1",
    ],
    [
      "start-first never admits a replica that fails",
      {},
      "broken",
      "failed",
      "start broken.2, drain broken.2, expel broken.2, discard broken.2, resume old.1, readmit old.1",
    ],
    [
      "stop-first discards a failed replica before it resumes the old",
      { order: "stop-first" },
      "broken",
      "failed",
      "drain old.1, suspend old.1, start broken.2, drain broken.2, expel broken.2, discard broken.2, resume old.1, readmit old.1",
    ],
  ]) {
    it(title, async () => {
      const workload = workloadWith(settings);
      const engine = await serving(1, workload);
      const { outcome } = await deploy(engine, { workload, version, count: 1 });
      assert.deepEqual([outcome.state, steps(engine)], [state, expected]);
    });
  }

  for (const [title, from, to, { down, ...ordinals }, expected] of [
    ["are replaced from the highest", 3, 3, {}, "3 2 1"],
    ["stop at the partition", 3, 3, { partition: 2 }, "3"],
    ["are added before any is replaced", 2, 4, {}, "3 4 2 1"],
    ["lose their surplus before any is replaced", 4, 2, {}, "-4 -3 2 1"],
    ["get a stopped one back before one that serves is stopped", 3, 3, { down: "old.1" }, "1 3 2"],
  ]) {
    it(`ordinals ${title}`, async () => {
      const limits = { maxSurge: 0, maxUnavailable: 1 };
      const workload = workloadWith({ limits, ordinals: { partition: 0, parallel: false, ...ordinals } });
      const engine = await serving(from, workload);
      engine.stop(down);
      const { plan, outcome } = await deploy(engine, { workload, version: "new", count: to });
      const turns = plan.batches.map((moves) => moves.map(({ number, incoming }) => (incoming ? number : -number)));
      assert.deepEqual([outcome.state, turns.join(" "), engine.serving.length], ["complete", expected, to]);
    });
  }

  it("ordinals begin with the first again after that has failed", async () => {
    const limits = { maxSurge: 0, maxUnavailable: 1 };
    const workload = workloadWith({ limits, ordinals: { partition: 0, parallel: false } });
    const engine = new FakeEngine();
    await deploy(engine, { workload, version: "broken", count: 3 });
    const { plan } = await deploy(engine, { workload, version: "new", count: 3 });
    assert.deepEqual(
      plan.batches.flat().map(({ number }) => number),
      [1, 2, 3],
    );
  });

  it("waits out the delay between batches, and not after the last", async () => {
    const workload = workloadWith({ delay: "1m" });
    const engine = await serving(3, workload);
    await deploy(engine, { workload, version: "new", count: 3 });
    assert.equal(engine.now, 120_000);
  });

  it("ends as paused after the batch during which it was paused", async () => {
    const workload = workloadWith();
    const engine = await serving(3, workload);
    const afterCall = ({ name }, run) => Object.assign(run, name === "start" && { paused: true });
    const { outcome } = await deploy(engine, { workload, version: "new", count: 3 }, { afterCall });
    assert.deepEqual([outcome.state, versions(engine.serving)], ["paused", "new old old"]);
  });

  for (const [failure_action, state, left] of [
    ["pause", "failed", "new old old"],
    ["rollback", "rolled-back", "old old old"],
    ["continue", "failed", "new new old"],
  ]) {
    it(`follows failure_action: ${failure_action} when a gate aborts the second batch`, async () => {
      const workload = workloadWith({ failure_action });
      const engine = await serving(3, workload);
      const gate = async ({ at, batch: [replica] }) =>
        at === "admitted" && replica.id === "new.5"
          ? { verdict: "abort", faults: [{ replica, reason: "answers 500" }] }
          : { verdict: "go" };
      const { outcome } = await deploy(engine, { workload, version: "new", count: 3 }, { gates: [gate] });
      assert.deepEqual(
        [outcome.state, versions(engine.serving), outcome.failures[0].reason],
        [state, left, "answers 500"],
      );
    });
  }

  it("sends nothing to a successor that a killed run did not see pass", async () => {
    const workload = workloadWith({ order: "stop-first" });
    const engine = await serving(2, workload);
    const goal = { workload, version: "broken", count: 2 };
    await deploy(engine, goal, { afterCall: ({ name }, run) => name === "start" && run.kill() });
    await deploy(engine, goal);
    assert.deepEqual([...engine.admitted].sort(), ["old.1", "old.2"]);
  });

  it("goes no further when a tolerated failure's old replica does not come back", async () => {
    const workload = workloadWith({ order: "stop-first", failure_action: "continue" });
    const engine = await serving(3, workload);
    const beforeCall = ({ name }) => {
      if (name === "resume") throw failure("It has no port.");
    };
    const { outcome } = await deploy(engine, { workload, version: "broken", count: 3 }, { beforeCall });
    assert.deepEqual(
      [outcome.error, versions(engine.serving)],
      ["It went no further, since old.1 did not come back.", "old old"],
    );
  });

  it("finds a crash among many earlier replicas without its event, long before the end", async () => {
    const workload = workloadWith({ delay: "0s" });
    const engine = await serving(40, workload);
    const afterCall = ({ name, subject }) => name === "start" && subject.id === "new.65" && engine.stop("new.50");
    const { outcome } = await deploy(engine, { workload, version: "new", count: 40 }, { afterCall });
    assert.equal(outcome.failures[0].replica, "new.50");
    assert.ok(engine.serving.filter(({ hash }) => hash === "old").length >= 13);
  });
});

const paces = (order) =>
  fc.record({
    order: fc.constant(order),
    parallelism: fc.nat(3),
    delay: fc.constantFrom("0s", "1s"),
    failure_action: fc.constantFrom("pause", "rollback", "continue"),
    max_failure_ratio: fc.constantFrom(0, 0, 0.5),
  });
const SETTINGS = {
  "start-first": paces("start-first"),
  "stop-first": paces("stop-first").chain((pace) => fc.boolean().map((scheduler) => ({ ...pace, scheduler }))),
  "a canary's steps": paces("start-first").map((pace) => ({
    ...pace,
    "x-canary": [
      { share: 10, pause: "1s" },
      { share: 25, pause: "0s" },
    ],
  })),
  "x-verify": fc
    .constantFrom("start-first", "stop-first")
    .chain(paces)
    .map((pace) => ({ ...pace, "x-verify": "1s" })),
  "a StatefulSet's ordinals": fc.record({
    limits: fc.record({ maxSurge: fc.constant(0), maxUnavailable: fc.constantFrom(1, 1, 2) }),
    ordinals: fc.record({ partition: fc.constant(0), parallel: fc.boolean() }),
    "x-verify": fc.constantFrom(undefined, undefined, "1s"),
  }),
  "a Deployment's limits": fc.record({ limits: fc.record({ maxSurge: fc.nat(2), maxUnavailable: fc.nat(2) }) }),
};

const withoutCanaries = (replicas) => replicas.filter((replica) => !isCanary(replica));

/** Stops a new replica that has passed, and notes which. */
function crash(engine, lost) {
  const victim = engine.serving.find(({ hash }) => hash !== "old");
  if (victim) engine.stop(victim.id);
  return victim && lost.push(victim.id) && victim.id;
}

/** Each is given the engine and the list of crashed replicas, and strikes before or after one call. */
const FAULTS = {
  "a call that fails": {
    before: () => () => {
      throw failure("The engine said no.");
    },
  },
  "a call that works and then fails": {
    after: () => () => {
      throw failure("The answer was lost.");
    },
  },
  "kill -9": { after: () => (run) => run.kill() },
  "Ctrl-C": { after: () => (run) => run.interrupt() },
  "a new replica's crash": { after: (engine, lost) => (run) => run.events.add(crash(engine, lost)) },
  "a crash whose event is lost": { after: (engine, lost) => () => crash(engine, lost) },
};

/** Deploys with the fault at call number `at`, checking the limits after every call. Then deploys once more. */
async function survives({ settings, from, to, version, next }, fault, at) {
  const workload = workloadWith(settings);
  const engine = await serving(from, workload);
  const lost = [];
  const seen = { fewest: from, most: from, twins: false };

  const afterCall = (call, run) => {
    const { running, serving } = engine;
    seen.fewest = Math.min(seen.fewest, withoutCanaries(serving).length);
    seen.most = Math.max(seen.most, running.length);
    seen.twins ||= new Set(running.map(({ number }) => number)).size < running.length;
    assert.ok(![...engine.admitted].some((id) => id.startsWith("broken")), "a broken replica was admitted");
    if (call.name === "admit") assert.ok(lost.includes(call.subject.id) || engine.replicas.get(call.subject.id).passed);

    if (call.index === at) fault.after?.(engine, lost)(run);
  };
  const beforeCall = (call, run) => call.index === at && fault.before?.(engine, lost)(run);
  const { plan, outcome, calls } = await deploy(engine, { workload, version, count: to }, { beforeCall, afterCall });
  const { surge, unavailable, keepOld, exclusive } = plan.policy;
  const canaries = plan.canary?.moves.length ?? 0;
  const story = `fault at call ${at}: ${engine.log.join(", ")}`;

  const floor = Math.min(from, to) - unavailable - lost.length;
  assert.ok(seen.fewest >= floor, `only ${seen.fewest} served; ${story}`);
  assert.ok(keepOld || seen.most <= Math.max(from, to) + surge + canaries, `${seen.most} ran; ${story}`);
  assert.ok(!(exclusive && seen.twins), `a replica ran beside its successor; ${story}`);
  if (outcome?.state === "complete" && lost.length === 0)
    assert.equal(versions(engine.serving), Array(to).fill(version).join(" "), story);

  // Whatever was left, the next deploy gets there without taking more away, and the one after it has nothing to do.
  const start = withoutCanaries(engine.serving).length;
  seen.fewest = start;
  engine.log.push("NEXT DEPLOY");
  const again = await deploy(
    engine,
    { workload, version: next, count: to },
    { afterCall: (call) => afterCall({ ...call, index: -1 }) },
  );
  const whole = `fault at call ${at}: ${engine.log.join(", ")}`;
  assert.equal(again.outcome.state, "complete", whole);
  assert.ok(seen.fewest >= Math.min(start, Math.min(from, to) - unavailable), `only ${seen.fewest} served; ${whole}`);
  assert.ok(!(exclusive && seen.twins), `a replica ran beside its successor; ${whole}`);
  assert.equal(versions([...engine.replicas.values()]), Array(to).fill(next).join(" "), whole);
  assert.equal(engine.serving.length, to, whole);
  assert.ok(!settings.ordinals || engine.serving.every(({ number }) => number <= to), whole);
  assert.equal((await deploy(engine, { workload, version: next, count: to })).plan.action, "skip", whole);
  return calls;
}

for (const [order, settings] of Object.entries(SETTINGS)) {
  describe(`under ${order}, enough replicas serve and the next deploy converges`, () => {
    const rollouts = fc.record({
      settings,
      from: fc.integer({ min: 1, max: 4 }),
      to: fc.integer({ min: 1, max: 4 }),
      version: fc.constantFrom("new", "new", "broken"),
      next: fc.constantFrom("new", "old", "newer"),
    });
    for (const [title, fault] of Object.entries(FAULTS)) {
      it(`after ${title} at any step`, () => {
        const atEveryCall = async (rollout) => {
          for (let at = 0; at <= (await survives(rollout, fault, at)); at++);
        };
        return fc.assert(fc.asyncProperty(rollouts, atEveryCall), {
          seed: Number(process.env.LOOP_SEED ?? 1),
          numRuns: Number(process.env.LOOP_RUNS ?? 8),
        });
      });
    }
  });
}
