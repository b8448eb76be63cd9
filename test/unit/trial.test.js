// The sequential test, in seeded simulations, and the gate that runs it.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Evidence } from "../../src/rollout/trial/evidence.ts";
import { trialGate } from "../../src/rollout/trial/gate.ts";

function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

const none = () => ({ requests: 0, errors: 0 });

/**
 * One rollout of 1 to 3 replicas, start-first or stop-first, with the default monitor and delay. Requests come at random.
 * `rates(time)` gives the old and the new version's chances of an error. Returns whether the new one was blamed.
 */
function simulate(
  random,
  perSecond,
  rates,
  { replicas = 1 + Math.floor(random() * 3), stopFirst = random() < 0.25 } = {},
) {
  const life = { requests: Math.floor(random() ** 4 * 2000), errors: 0 };
  for (let n = 0; n < life.requests; n++) life.errors += Number(random() < rates(-1)[0]);
  const evidence = new Evidence(life);
  const gap = () => -Math.log(random()) / perSecond;
  let [now, nextRequest] = [0, gap()];
  const look = (seconds, share) => {
    const seen = { old: none(), new: none() };
    for (now += seconds; nextRequest < now; nextRequest += gap()) {
      const side = Number(random() < share);
      const counts = side ? seen.new : seen.old;
      counts.requests++;
      counts.errors += Number(random() < rates(nextRequest)[side]);
    }
    if (seen.old.requests + seen.new.requests === 0) return { own: seen.new };
    evidence.add(seen, share === 1);
    return { own: seen.new, blamed: evidence.blames() };
  };
  look(1, 0);
  for (let done = 0; done < replicas; done++) {
    const fair = (done + 1) / (replicas + Number(!stopFirst));
    const own = none();
    for (const end = now + 5; now < end && !evidence.clears(own); ) {
      const ramp = (30 + 100 * (own.requests - own.errors)) / perSecond;
      const seen = look(0.03, fair === 1 ? 1 : Math.min(fair, done / replicas + ramp));
      if (seen.blamed) return true;
      Object.assign(own, { requests: own.requests + seen.own.requests, errors: own.errors + seen.own.errors });
    }
    if (!evidence.clears(own) && evidence.blames(true)) return true;
    for (const end = now + (done + 1 < replicas ? 10 : 0.5); now < end; )
      if (look(0.2, (done + 1) / replicas).blamed) return true;
  }
  return false;
}

const ROLLOUTS = Number(process.env.TRIAL_ROLLOUTS ?? 1000);
const blamedIn = (count, ...settings) => {
  const random = seeded(Number(process.env.TRIAL_SEED ?? 1));
  return Array.from({ length: count }, () => simulate(random, ...settings)).filter(Boolean).length;
};

describe("the trial's test", () => {
  for (const perSecond of [1, 10, 100, 1000]) {
    it(`stops a good version less than once in 1,000 rollouts, at ${perSecond} requests a second`, (t) => {
      const wrong = [0, 0.002, 0.01, 0.05].map((rate) => blamedIn(ROLLOUTS, perSecond, () => [rate, rate]));
      t.diagnostic(`${wrong.join(", ")} of ${ROLLOUTS} each`);
      assert.ok(Math.max(...wrong) < ROLLOUTS / 1000, wrong.join(", "));
    });
  }

  for (const [perSecond, old, failing, least] of [
    [1, 0, 1, 0.5],
    [10, 0, 1, 0.99],
    [10, 0.05, 1, 0.95],
    [100, 0, 0.2, 0.99],
    [1000, 0.05, 0.3, 0.95],
  ]) {
    it(`stops a version that fails ${failing} of ${perSecond} requests a second, beside ${old}`, (t) => {
      const stopped = blamedIn(300, perSecond, () => [old, failing]) / 300;
      t.diagnostic(String(stopped));
      assert.ok(stopped >= least, String(stopped));
    });
  }

  it("does not blame a version that only gets the errors which the old one is spared", () => {
    const blames = (oldErrors) => {
      const evidence = new Evidence({ requests: 100, errors: 50 });
      for (let n = 0; n < 50; n++)
        evidence.add({ new: { requests: 2, errors: 2 }, old: { requests: 2, errors: oldErrors } }, false);
      return evidence.blames();
    };
    assert.deepEqual([blames(0), blames(1)], [false, true]);
  });

  it("does not blame an outage that begins while both versions serve, nor a fix", () => {
    for (const perSecond of [2, 50, 1000]) {
      // A handful of requests cannot always tell a partial outage from a bad version.
      for (const [rate, most] of [
        [1, 0],
        [0.6, perSecond < 10 ? 8 : 1],
      ]) {
        const wrong = [0.5, 1.05, 1.2, 3].map((start) => {
          const outage = (time) => (time > start ? [rate, rate] : [0, 0]);
          return blamedIn(100, perSecond, outage, { replicas: 3, stopFirst: false });
        });
        assert.ok(Math.max(...wrong) <= most, `${wrong} of 100 at ${perSecond} a second`);
      }
      assert.equal(
        blamedIn(100, perSecond, () => [0.9, 0.3]),
        0,
      );
    }
  });
});

describe("the trial's gate", () => {
  /** Each version gets `perSecond` requests, and the new one fails them all if it is `bad`. */
  async function admitted(perSecond, { bad, monitorMs } = {}) {
    const world = { now: 0, withdrawn: [] };
    const listeners = [];
    const counts = (fails) => {
      const requests = Math.floor((world.now * perSecond) / 1000);
      return { requests, errors: fails ? requests : 0, taken: requests, latencyMs: 1, offered: true };
    };
    const traffic = {
      before: () => new Map([["old", { requests: 1000, errors: 0 }]]),
      onReading: (listener) => listeners.push(listener),
      throttle() {},
      withdraw: (replicas) => world.withdrawn.push(...replicas.map(({ id }) => id)),
      async read() {
        const reading = {
          replicas: new Map(Object.entries({ old: counts(), new: counts(bad) })),
          idleMs: perSecond ? 0 : Infinity,
        };
        for (const listener of listeners) listener(reading);
        return reading;
      },
    };
    const sleep = async (ms) => {
      world.now += ms;
    };
    const goal = { count: 1, workload: { strategy: { update: { monitorMs } } } };
    const gate = trialGate({ traffic, goal, plan: {}, emit() {}, clock: { now: () => world.now, sleep } });
    const batch = [{ id: "new", name: "new" }];
    const reach = (at) => gate({ at, old: [{ id: "old" }], passed: batch, batch });
    await reach("ready");
    const { verdict } = await reach("admitted");
    return [verdict, world.now, world.withdrawn];
  }

  for (const [title, call, expected] of [
    ["adds nothing without traffic", [0], ["go", 0, []]],
    ["adds at most monitor", [1, { monitorMs: 8000 }], ["go", 8000, []]],
    ["ends early on good evidence", [1000], ["go", 60, []]],
    ["ends early on bad evidence, and takes the traffic away", [100, { bad: true }], ["abort", 50, ["new"]]],
  ])
    it(title, async () => assert.deepEqual(await admitted(...call), expected));
});
