// A replica driver and a router with no engine behind them, and a way to deploy through the real planner and loop.
import { withStepBegun } from "../../src/converge/record-step.ts";
import { withResult } from "../../src/history/recording.ts";
import { withRecord } from "../../src/history/revisions.ts";
import { outcomeOf } from "../../src/model/events.ts";
import { LABEL } from "../../src/model/labels.ts";
import { forcedReplicas } from "../../src/plan/changes.ts";
import { namerFor } from "../../src/plan/names.ts";
import { planService } from "../../src/plan/service.ts";
import { healthGate, pauseGate } from "../../src/rollout/gates.ts";
import { rollOut } from "../../src/rollout/loop.ts";
import { failure, Problem } from "../../src/util/errors.ts";
import { running } from "./plans.js";

const SERVICE = "web";

/** All that outlives a run: the replicas and history. A replica looks ready once it runs, and "broken" ones never pass. */
export class FakeEngine {
  replicas = new Map();
  history = { changes: 0, services: {} };
  /** The IDs on the gateway's network, which outlives a run, and those that are drained, which does not. */
  admitted = new Set();
  drained = new Set();
  /** What happened, in order. */
  log = [];
  now = 0;
  #made = 0;

  /** As the host's driver lists them. */
  get listed() {
    return [...this.replicas.values()].map((replica) => ({ ...replica, unadmitted: !this.admitted.has(replica.id) }));
  }

  get running() {
    return [...this.replicas.values()].filter(({ state }) => state === "running");
  }

  get serving() {
    return this.running.filter(({ id, passed }) => passed && this.admitted.has(id) && !this.drained.has(id));
  }

  add(version, number, replaces, canary) {
    const id = `${version}.${++this.#made}`;
    const more = {
      id,
      name: id,
      state: "created",
      replaces,
      createdAt: this.#made,
      labels: canary ? { [LABEL.canary]: "true" } : {},
    };
    this.replicas.set(id, running(SERVICE, number, version, more));
    return { id, name: id };
  }

  set(id, change) {
    if (this.replicas.has(id)) this.replicas.set(id, { ...this.replicas.get(id), ...change });
  }

  stop(id, more) {
    this.set(id, { state: "stopped", passed: false, ...more });
  }
}

/** The calls of one run. `events` holds the IDs of the replicas that the engine has said something of. */
function seams(engine, version, events) {
  const driver = {
    list: () => engine.listed,
    prepare() {},
    create: ({ number, predecessor, canary }) => engine.add(version, number, predecessor?.id, canary),
    start: ({ id }) => engine.set(id, { state: "running" }),
    awaitReady({ id }) {
      const { state, hash } = engine.replicas.get(id);
      if (state !== "running") throw failure("exited");
      if (hash === "broken") throw failure("did not pass");
      engine.set(id, { passed: true });
      return { finished: false };
    },
    check({ id }) {
      events.delete(id);
      return engine.replicas.get(id)?.passed ? undefined : "exited";
    },
    diagnose: ({ name }, reason) => ({ replica: name, reason, logs: [], probes: [] }),
    stop: ({ id }) => engine.stop(id),
    suspend: ({ id }, fenced) => engine.stop(id, { fenced }),
    release: ({ id }) => engine.set(id, { fenced: false }),
    resume: ({ id }) => engine.set(id, { state: "running", passed: true, fenced: false }),
    remaining: (replicas) => replicas.filter(({ id }) => engine.replicas.has(id)),
    discard: ({ id }) => engine.replicas.delete(id),
    remove: (replicas) => replicas.map(({ id }) => engine.replicas.delete(id)),
    rename() {},
    holders: () => [],
    handOver() {},
  };
  const router = {
    open() {},
    admit({ id }) {
      engine.admitted.add(id);
      engine.drained.delete(id);
    },
    readmit: ({ id }) => engine.drained.delete(id),
    expel: ({ id }) => engine.admitted.delete(id),
    drain: ({ id }) => engine.drained.add(id),
    refresh() {},
    close: () => engine.drained.clear(),
  };
  return { driver, router };
}

/** Gives `beforeCall` and `afterCall` a turn around each call. After `kill`, no call is made or returns. */
function intercepted(calls, engine, run, { beforeCall, afterCall }) {
  const wrap =
    (name, act) =>
    async (subject, ...rest) => {
      await undefined;
      const call = { name, subject, index: run.calls++ };
      if (!run.killed) beforeCall?.(call, run);
      if (run.killed) return new Promise(() => {});
      const result = act(subject, ...rest);
      if (subject?.id) engine.log.push(`${name} ${subject.id}`);
      afterCall?.(call, run);
      return run.killed ? new Promise(() => {}) : result;
    };
  return Object.fromEntries(Object.entries(calls).map(([name, act]) => [name, wrap(name, act)]));
}

/** Plans and records as a deploy does. Resolves with the plan, and with the outcome unless the run was killed. */
export async function deploy(engine, { workload, version, count, ...more }, hooks = {}) {
  const pinned = { hashes: [version], imageId: "id", files: {} };
  const goal = { workload, pinned, count, hooks: {}, origin: { files: [] }, ...more };
  const replicas = engine.listed;
  const before = engine.history.services[SERVICE];
  const plan = planService({
    ...{
      goal,
      replicas,
      identity: pinned,
      record: before,
      project: replicas,
      imageVolumes: [],
      gateway: { http: true },
    },
    forced: forcedReplicas(replicas, before, goal.force),
    nameOf: namerFor("p", workload),
  });
  const assessment = { plan: { services: [plan] }, goals: [goal], findings: {}, replicas };
  const planned = { request: {}, wanted: assessment, final: assessment, before: engine.history };
  engine.history = withStepBegun(engine.history, plan, planned, {});
  if (plan.action === "skip") return { plan, calls: 0, outcome: { state: "complete", failures: [] } };

  const [events, interruption] = [new Set(), new AbortController()];
  const run = { calls: 0, events, interrupt: () => interruption.abort(new Problem("interrupted", "Interrupted.")) };
  const killed = new Promise((resolve) => {
    run.kill = () => {
      run.killed = true;
      resolve();
    };
  });
  const calls = seams(engine, version, events);
  const driver = { ...intercepted(calls.driver, engine, run, hooks), hasNewEvents: ({ id }) => events.has(id) };
  const history = {
    before,
    current: () => engine.history,
    paused: async () => Boolean(run.paused),
    addEvent() {},
    async amend(_, change) {
      engine.history = withRecord(engine.history, SERVICE, change(engine.history.services[SERVICE]));
    },
  };
  const rollout = rollOut({
    ...{ plan, goal, driver, history, policy: plan.policy, signal: interruption.signal, emit() {} },
    serving: new Set(engine.running.map(({ id }) => id)),
    router: { ...intercepted(calls.router, engine, run, hooks), noticeMs: () => 0 },
    traffic: { before() {}, async split() {} },
    gates: [healthGate(driver), pauseGate(history), ...(hooks.gates ?? [])],
    clock: {
      now: () => engine.now,
      async sleep(ms, signal) {
        signal.throwIfAborted();
        engine.now += ms;
      },
    },
  });
  const outcome = await Promise.race([rollout.catch(outcomeOf), killed]);
  // A drain ends by itself, also after a kill.
  engine.drained.clear();
  if (outcome)
    engine.history = withRecord(
      engine.history,
      SERVICE,
      withResult(engine.history.services[SERVICE], goal, outcome, [], before),
    );
  return { plan, outcome, calls: run.calls };
}
