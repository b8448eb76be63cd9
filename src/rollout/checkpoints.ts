// Where the loop asks its gates whether to go on.

import type { ReplicaRef } from "#model";
import type { Rollout } from "./progress.ts";
import { incomingOf, type Replacement } from "./replacement.ts";
import { revertFailed } from "./revert.ts";
import type { Checkpoint } from "./seams.ts";

const POLL_MS = 500;

export async function consultGates({ gates, progress, deferred, old }: Rollout, at: Checkpoint["at"]): Promise<void> {
  const passed = (replacements: readonly Replacement[]): ReplicaRef[] =>
    incomingOf(replacements.filter((one) => !deferred && one.is("ready")));
  for (const gate of gates) {
    const decision = await gate({ at, old, passed: passed(progress.replacements), batch: passed(progress.batch) });
    if (decision.verdict === "hold") progress.held = true;
    if (decision.verdict !== "abort") continue;
    for (const fault of decision.faults) {
      const replacement = progress.replacements.find(({ state }) => state.incoming?.id === fault.replica.id);
      if (replacement) await progress.fail(replacement, fault);
    }
  }
}

/** Waits for so long, unless a gate holds or halts the rollout first. */
export async function watch(rollout: Rollout, at: Checkpoint["at"], ms: number): Promise<void> {
  const { clock, progress, signal } = rollout;
  const end = clock.now() + ms;
  for (;;) {
    await consultGates(rollout, at);
    await revertFailed(rollout);
    if (progress.held || progress.halted || clock.now() >= end) return;
    await clock.sleep(Math.min(POLL_MS, end - clock.now()), signal);
  }
}
