import assert from "node:assert/strict";
import { describe, it } from "node:test";
import fc from "fast-check";
import { planRollout } from "../../src/plan/batches.ts";

const START_FIRST = { surge: 1, unavailable: 0, delayMs: 0, keepOld: false };
const STOP_FIRST = { ...START_FIRST, surge: 0, unavailable: 1 };

/** "old1" is a ready, stale replica numbered 1; "new2" a wanted one; "dead3" a stopped one. */
function replica(name, more) {
  const [, kind, number] = /^(old|new|dead)(\d+)/.exec(name);
  const live = kind !== "dead";
  return {
    id: name,
    name,
    number: Number(number),
    live,
    ready: live,
    proven: true,
    stale: kind === "old" ? "changed" : undefined,
    createdAt: 0,
    volumes: [],
    ...more,
  };
}

const move = ({ number, incoming, outgoing, stopFirst }) => {
  const parts = [incoming && `+${incoming.name ?? number}`, outgoing && `-${outgoing.name}`].filter(Boolean);
  return (stopFirst ? parts.reverse() : parts).join("");
};
const text = ({ sweep, batches, retire }) =>
  [
    ...sweep.map(({ name }) => `sweep ${name}`),
    ...batches.map((batch) => batch.map(move).join(" ")),
    ...retire.map(({ name }) => `retire ${name}`),
  ].join(" | ");

describe("the order of a rollout", () => {
  const unproven = { proven: false, replaces: "old1" };
  for (const [title, replicas, count, policy, expected, more] of [
    ["nothing to do", ["new1", "new2"], 2, START_FIRST, ""],
    ["a first deploy starts together", [], 3, START_FIRST, "+1 +2 +3"],
    ["a scale-up fills gaps", ["new2"], 3, STOP_FIRST, "+1 +3"],
    ["a scale-down takes the highest", ["new1", "new2", "new3"], 1, START_FIRST, "retire new2 | retire new3"],
    ["a scale-down takes the unready first", [["new1", { ready: false }], "new2"], 1, START_FIRST, "retire new1"],
    ["start-first", ["old1", "old2"], 2, START_FIRST, "+1-old1 | +2-old2"],
    ["stop-first", ["old1", "old2"], 2, STOP_FIRST, "-old1+1 | -old2+2"],
    ["two at a time", ["old1", "old2", "old3"], 3, { ...START_FIRST, surge: 2 }, "+1-old1 +2-old2 | +3-old3"],
    [
      "surge and unavailability together",
      ["old1", "old2", "old3"],
      3,
      { ...START_FIRST, unavailable: 1 },
      "-old1+1 +2-old2 | +3-old3",
    ],
    ["the unready go first", ["old1", ["old2", { ready: false }]], 2, STOP_FIRST, "-old2+2 | -old1+1"],
    ["fewer and changed", ["old1", "old2", "old3"], 1, START_FIRST, "+1-old1 -old2 -old3"],
    [
      "fewer and changed, kept for a rollback",
      ["old1", "old2"],
      1,
      { ...START_FIRST, keepOld: true },
      "+1-old1 | retire old2",
    ],
    ["more and changed", ["old1", "old2"], 3, START_FIRST, "+3 | +1-old1 | +2-old2"],
    ["more and changed, with no overlap of versions", ["old1"], 2, STOP_FIRST, "-old1+1 +2"],
    [
      "an empty slot is filled before the last replica stops",
      ["old1"],
      2,
      STOP_FIRST,
      "+2 | -old1+1",
      { formerCount: 2 },
    ],
    ["a stopped replica's slot is filled first", ["dead1", "old2"], 2, STOP_FIRST, "-dead1+1 | -old2+2"],
    [
      "a successor that was not seen to pass goes first",
      ["old1", "dead2", ["old2", { replaces: "dead2" }]],
      2,
      STOP_FIRST,
      "-old2+2 | -old1+1 | retire dead2",
    ],
    ["of a surplus, the one whose slot is filled goes", ["new1", "old1", "old2"], 2, START_FIRST, "+2-old2 -old1"],
    ["a canary takes the empty slot", ["old1"], 2, STOP_FIRST, "+2", { formerCount: 2, limit: 1 }],
    [
      "a stopped replica's slot waits where all may be missing",
      ["dead1", "old2"],
      2,
      { ...STOP_FIRST, unavailable: 2 },
      "-old2+2 -dead1+1",
    ],
    ["numbers come back to 1 to N", ["old4", "old7"], 2, START_FIRST, "+1-old4 | +2-old7"],
    ["a canary", ["old1", "old2", "old3"], 3, { ...START_FIRST, surge: 3 }, "+1-old1", { limit: 1 }],
    ["a slot that failed in this run", ["old3"], 2, START_FIRST, "+3-old3 +2", { reserved: [1] }],
    ["a stopped replica is succeeded", ["dead1"], 1, START_FIRST, "-dead1+1"],
    ["a stopped extra is swept", ["new1", "dead2"], 1, START_FIRST, "sweep dead2"],
    [
      "one with volumes of its own goes last",
      ["old1", ["dead2", { volumes: ["v"] }]],
      1,
      START_FIRST,
      "+1-old1 | retire dead2",
    ],
    [
      "the one with volumes is the donor",
      ["dead1", ["dead2", { volumes: ["v"] }]],
      1,
      START_FIRST,
      "sweep dead1 | -dead2+1",
    ],
    [
      "no volume goes to two",
      [
        ["dead1", { volumes: ["v"] }],
        ["dead2", { volumes: ["v"] }],
      ],
      2,
      START_FIRST,
      "sweep dead2 | -dead1+1 +2",
    ],
    [
      "a killed run's successor is checked first",
      ["old1", "old2", ["new1", unproven]],
      2,
      START_FIRST,
      "+new1-old1 | +2-old2",
    ],
    [
      "a replica and its successor do not fill two places",
      ["new1", ["new1b", { proven: false, replaces: "new1" }]],
      2,
      START_FIRST,
      "+2-new1b",
    ],
    [
      "an unready successor of another version gives way",
      ["dead1", ["old1", { replaces: "dead1", ready: false }]],
      1,
      STOP_FIRST,
      "sweep old1 | -dead1+1",
    ],
  ]) {
    it(title, () => {
      const plan = planRollout({
        replicas: replicas.map((entry) => replica(...[entry].flat())),
        count,
        policy,
        ...more,
      });
      assert.equal(text(plan), expected);
    });
  }
});

/** Does what a run does: the first batch, then a new plan. `see` gets the replicas after each step. */
function simulate(input, see, stopAfter = Infinity) {
  let replicas = structuredClone(input.replicas);
  let [made, steps] = [0, 0];
  const step = (change) => {
    if (steps++ >= stopAfter) return;
    replicas = change(replicas);
    see(replicas);
  };
  const set = (refs, values) =>
    step((all) => all.map((r) => (refs.some((ref) => ref?.id === r.id) ? { ...r, ...values } : r)));
  const remove = (refs) => step((all) => all.filter((r) => !refs.some((ref) => ref?.id === r.id)));
  const plan = () => planRollout({ ...input, replicas });
  const done = [];
  remove(plan().sweep);
  for (let [batch] = plan().batches; batch && steps < stopAfter; [batch] = plan().batches) {
    assert.ok(done.push(batch) <= input.count + 2, "it does not converge");
    set(
      batch.filter((m) => m.stopFirst).map((m) => m.outgoing),
      { live: false, ready: false },
    );
    const fresh = batch
      .filter((m) => m.incoming === "new")
      .map(({ number, outgoing }) => {
        const volumes = replicas.find((r) => r.id === outgoing?.id)?.volumes ?? [];
        return {
          ...replica(`new${number}-${input.run ?? ""}${made++}`),
          ready: false,
          proven: false,
          replaces: outgoing?.id,
          volumes,
        };
      });
    step((all) => [...all, ...fresh]);
    set([...fresh, ...batch.map((m) => m.incoming)], { ready: true, proven: true });
    if (!input.policy.keepOld) remove(batch.map((m) => m.outgoing));
  }
  const rest = plan();
  remove([...rest.sweep, ...rest.retire]);
  return { replicas, done };
}

describe("every rollout", () => {
  const kinds = fc.array(fc.record({ kind: fc.constantFrom("old", "old", "new", "dead"), data: fc.boolean() }), {
    maxLength: 9,
  });
  const inputs = fc.record({
    replicas: kinds.map((all) =>
      all.map(({ kind, data }, n) => replica(`${kind}${n + 1}`, { volumes: data ? [`v${n}`] : [] })),
    ),
    count: fc.nat(9),
    policy: fc
      .record({ surge: fc.nat(3), unavailable: fc.nat(3), keepOld: fc.boolean() })
      .filter((p) => p.surge + p.unavailable > 0),
  });
  const holds = (title, property, ...more) =>
    it(title, () => fc.assert(fc.property(inputs, ...more, property), { seed: 20261231, numRuns: 1500 }));
  const howMany = (replicas, key) => replicas.filter((r) => r[key]).length;
  const assertConverged = (replicas, count) =>
    assert.deepEqual(
      replicas.map((r) => r.ready && !r.stale),
      Array(count).fill(true),
    );

  holds("never has fewer ready replicas than the policy allows", (input) => {
    const floor = Math.min(howMany(input.replicas, "ready"), input.count) - input.policy.unavailable;
    simulate(input, (replicas) => assert.ok(howMany(replicas, "ready") >= floor));
  });

  holds("never starts one beyond the count and the surge, unless old ones are kept for a rollback", (input) => {
    fc.pre(!input.policy.keepOld || input.policy.surge === 0);
    let before = howMany(input.replicas, "live");
    simulate(input, (replicas) => {
      const live = howMany(replicas, "live");
      assert.ok(live <= before || live <= input.count + input.policy.surge);
      before = live;
    });
  });

  holds("converges, with no number twice, by the very batches that were printed", (input) => {
    const { replicas, done } = simulate(input, () => {});
    assertConverged(replicas, input.count);
    assert.equal(new Set(replicas.map((r) => r.number)).size, input.count);
    assert.deepEqual(done, planRollout(input).batches);
  });

  holds(
    "converges from wherever it was killed, and loses no volume by that",
    (input, stopAfter) => {
      const volumes = ({ replicas }) => replicas.flatMap((r) => r.volumes).sort();
      const killed = simulate(input, () => {}, stopAfter);
      const resumed = simulate({ ...input, replicas: killed.replicas, run: "again" }, () => {});
      assertConverged(resumed.replicas, input.count);
      assert.equal(new Set(volumes(resumed)).size, volumes(resumed).length);
      if (input.replicas.length <= input.count) assert.deepEqual(volumes(resumed), volumes(input));
    },
    fc.nat(20),
  );

  holds("never runs two replicas on one anonymous volume when it is stop-first", (input) => {
    simulate(
      { ...input, policy: { ...input.policy, surge: 0, unavailable: input.policy.unavailable || 1 } },
      (replicas) => {
        const used = replicas.filter((r) => r.live).flatMap((r) => r.volumes);
        assert.equal(new Set(used).size, used.length);
      },
    );
  });
});
