// The limits of a canary's step. They are its own, whatever the old version does.

import type { CanaryStep } from "#model";
import { countsSince, errorRate, percentage, plural } from "#util";
import type { Rollout } from "../progress.ts";
import type { Gate } from "../seams.ts";
import { exceeds } from "./evidence.ts";
import { countsText, totalIn } from "./readings.ts";

/** A replica's first responses are slow, so a mean of fewer says little. */
const FEWEST_FOR_LATENCY = 100;

/** A limit that is clearly passed ends the step at once, and one that is barely passed at its end. */
export async function limitsGate({ traffic, clock, emit, plan }: Rollout, step: CanaryStep): Promise<Gate> {
  const { maxErrorRate, maxLatencyMs, pauseMs = 0 } = step;
  if ((maxErrorRate ?? maxLatencyMs) === undefined) return async () => ({ verdict: "go" });
  const before = await traffic.read();
  const end = clock.now() + pauseMs;
  /** How many requests the canary had taken at each look. */
  const looks: { at: number; taken: number }[] = [];
  return async ({ passed, old }) => {
    const reading = await traffic.read();
    const [now, own, others] = [clock.now(), totalIn(reading, passed), totalIn(reading, old)];
    const responses = {
      new: countsSince(totalIn(before, passed), own),
      old: countsSince(totalIn(before, old), others),
    };
    const last = now >= end;
    looks.push({ at: now, taken: own.taken });
    // A request that never gets its answer is in no mean.
    const overdue = looks.findLast(({ at }) => at + (maxLatencyMs ?? Infinity) <= now)?.taken ?? 0;
    const enough = (requests: number): boolean => requests >= (last ? 1 : FEWEST_FOR_LATENCY);
    const reason = [
      maxErrorRate !== undefined &&
        (last ? errorRate(responses.new) > maxErrorRate : exceeds(responses.new, maxErrorRate)) &&
        `the canary failed ${countsText(responses.new)}, above its limit of ${percentage(maxErrorRate)}, and the old version ${countsText(responses.old)}`,
      own.latencyMs > (maxLatencyMs ?? Infinity) &&
        enough(responses.new.requests) &&
        `the canary took ${own.latencyMs}ms to answer, above its limit of ${maxLatencyMs}ms, and the old version ${others.latencyMs}ms`,
      own.requests < overdue / 2 &&
        enough(overdue) &&
        `the canary left ${overdue - own.requests} of ${plural(overdue, "request")} unanswered for longer than its limit of ${maxLatencyMs}ms`,
    ].find((one) => typeof one === "string");
    if (reason) {
      traffic.withdraw(passed);
      return { verdict: "abort", faults: passed.map((replica) => ({ replica, reason, responses })) };
    }
    if (last && responses.new.requests === 0)
      emit({
        type: "warning",
        service: plan.service,
        text: "The canary answered no request, so its limits were not tried.",
      });
    return { verdict: "go" };
  };
}
