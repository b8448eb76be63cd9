// A canary's steps. Its replicas are a batch that replaces nothing, so the gates judge them as any others.

import { randomBytes } from "node:crypto";
import type { CanaryPlan, CanaryStep, Replica, ReplicaRef } from "#model";
import { type Counts, countsSince, errorRate, formatDuration, percentage, sumTimed, type TimedCounts } from "#util";
import { runBatch } from "./batch.ts";
import { watch } from "./checkpoints.ts";
import { type Rollout, say } from "./progress.ts";
import type { Gate, Reading } from "./seams.ts";
import { exceeds } from "./trial/evidence.ts";
import { countsText } from "./trial/gate.ts";

/** A replica's first responses are slow, so a mean of fewer says little. */
const FEWEST_FOR_LATENCY = 100;

/** Leaves the rollout held at a step that waits for `rollout resume`. */
export async function runCanary(
  rollout: Rollout,
  { moves, steps, first }: CanaryPlan,
  replicas: readonly Replica[],
): Promise<void> {
  const { progress, history, traffic, goal, plan } = rollout;
  const before = history.before?.canary;
  const kept = moves.some(({ incoming }) => incoming !== "new");
  const preview = (kept && before?.preview) || (traffic.before() && randomBytes(8).toString("hex"));
  const stand = async (share: number, next: number): Promise<void> => {
    const canary = { share, next, preview, analysis: goal.analysis };
    await history.amend(plan.service, (record) => ({ ...record, canary }));
    await traffic.split(canary);
  };
  if (steps.length === 0) await runBatch(rollout, moves, replicas);
  for (const [index, step] of steps.entries()) {
    const { share, pauseMs } = step;
    // A step that is cut short is taken again.
    await stand(share, first + index);
    if (index === 0) await runBatch(rollout, moves, replicas);
    if (progress.halted) return;
    const text = `the canary has ${share}% of the requests${pauseMs ? `, for ${formatDuration(pauseMs)}` : ""}`;
    say(rollout, text);
    history.addEvent({ text });
    if (pauseMs === undefined) {
      await stand(share, first + index + 1);
      progress.held = true;
    } else
      await watch(
        { ...rollout, gates: [...rollout.gates, await limitsGate(rollout, step)] },
        "between batches",
        pauseMs,
      );
    if (progress.held || progress.halted) return;
  }
}

/** A limit that is clearly passed ends the step at once, and one that is barely passed at its end. */
async function limitsGate({ traffic, clock, emit, plan }: Rollout, step: CanaryStep): Promise<Gate> {
  const { maxErrorRate, maxLatencyMs, pauseMs = 0 } = step;
  if ((maxErrorRate ?? maxLatencyMs) === undefined) return async () => ({ verdict: "go" });
  const before = await traffic.read();
  const end = clock.now() + pauseMs;
  return async ({ passed, old }) => {
    const reading = await traffic.read();
    const last = clock.now() >= end;
    const of = ({ replicas }: Reading, some: readonly ReplicaRef[]): TimedCounts =>
      sumTimed(some.flatMap(({ id }) => replicas.get(id) ?? []));
    const during = (some: readonly ReplicaRef[]): Counts => countsSince(of(before, some), of(reading, some));
    const responses = { new: during(passed), old: during(old) };
    const { latencyMs } = of(reading, passed);
    if (last && responses.new.requests === 0)
      emit({
        type: "warning",
        service: plan.service,
        text: "The canary had no request, so its limits were not tried.",
      });
    const fails =
      maxErrorRate !== undefined &&
      (last ? errorRate(responses.new) > maxErrorRate : exceeds(responses.new, maxErrorRate));
    const slow =
      maxLatencyMs !== undefined &&
      latencyMs > maxLatencyMs &&
      responses.new.requests >= (last ? 1 : FEWEST_FOR_LATENCY);
    if (!fails && !slow) return { verdict: "go" };
    traffic.withdraw(passed);
    const reason = fails
      ? `the canary failed ${countsText(responses.new)}, above its limit of ${percentage(maxErrorRate)}, and the old version ${countsText(responses.old)}`
      : `the canary took ${latencyMs}ms to answer, above its limit of ${maxLatencyMs}ms, and the old version ${of(reading, old).latencyMs}ms`;
    return { verdict: "abort", faults: passed.map((replica) => ({ replica, reason, responses })) };
  };
}
