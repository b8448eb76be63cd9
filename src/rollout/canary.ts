// A canary's steps. Its replicas are a batch that replaces nothing, so the gates judge them as any others.

import { randomBytes } from "node:crypto";
import type { CanaryPlan, Replica } from "#model";
import { formatDuration } from "#util";
import { runBatch } from "./batch.ts";
import { watch } from "./checkpoints.ts";
import { type Rollout, say } from "./progress.ts";
import { limitsGate } from "./trial/limits.ts";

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
