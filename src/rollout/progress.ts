import type { Outcome, ReplicaFailure, ReplicaRef } from "#model";
import type { ReplicaStatus, RolloutInput } from "#plan/batches";
import { incomingOf, outgoingOf, type Replacement } from "./replacement.ts";
import type { ScaleEvents } from "./scale-events.ts";
import type { Fault, RolloutContext } from "./seams.ts";

/** What one rollout has done so far. */
export class Progress {
  readonly replacements: Replacement[] = [];
  /** The batch under way. */
  batch: readonly Replacement[] = [];
  /** The failed replacements that have been dealt with. */
  readonly handled = new Set<Replacement>();
  /** The waits that go on after a deferred rollout has returned. */
  readonly waits: Promise<unknown>[] = [];
  /** A gate has said to hold. */
  held = false;
  /** Why it must end whatever failures the service tolerates. */
  haltCause?: string;

  constructor(private readonly context: RolloutContext) {}

  get failures(): ReplicaFailure[] {
    return this.replacements.flatMap(({ state }) => (state.phase === "failed" ? state.failure : []));
  }

  /** More replicas have failed than the service tolerates. An undo tolerates none, and nor does a canary. */
  get halted(): boolean {
    const { workload, goesBack, count } = this.context.goal;
    const { onFailure, maxFailureRatio } = workload.strategy;
    // Compose keeps the ratio as a 32-bit float.
    const tolerated = goesBack ? 0 : onFailure === "continue" ? Infinity : count * maxFailureRatio + 1e-6;
    const canaryFailed = this.replacements.some((one) => one.move.canary && one.is("failed"));
    return this.haltCause !== undefined || canaryFailed || this.failures.length > tolerated;
  }

  outcome(state: Outcome["state"]): Outcome {
    const { failures, replacements } = this;
    const times = replacements.flatMap(({ state }) => (state.phase === "ready" ? (state.readyMs ?? []) : []));
    return {
      state: failures.length > 0 ? "failed" : state,
      failures,
      finished: replacements.some((one) => one.is("finished")) || undefined,
      readyMs: times.length > 0 ? Math.max(...times) : undefined,
    };
  }

  async fail(replacement: Replacement, { reason, hint, responses }: Omit<Fault, "replica">): Promise<void> {
    const { driver, plan, history } = this.context;
    const replica = replacement.state.incoming ?? {
      id: "-",
      name: `replica ${replacement.move.number} of ${plan.service}`,
    };
    replacement.failed({ ...(await driver.diagnose(replica, reason)), hint, responses });
    const text = `${replica.name} failed: ${reason}`;
    say(this.context, text);
    history.addEvent({ text, failed: true });
  }

  /** What is left to plan. Slots that already failed or finished in this run are left out. */
  remaining(statuses: readonly ReplicaStatus[]): RolloutInput {
    const { goal, policy, plan, history } = this.context;
    const failed = this.replacements.filter((one) => one.is("failed"));
    const finished = this.replacements.filter((one) => one.is("finished"));
    const ready = this.replacements.filter((one) => one.is("ready"));
    const ended = [...failed, ...finished].filter(({ move }) => !move.canary);
    const yielded = outgoingOf([...ready, ...finished]).filter(({ id }) => plan.yields.includes(id));
    const hidden = new Set([...incomingOf(ended), ...outgoingOf(failed), ...yielded].map(({ id }) => id));
    const passed = new Set(incomingOf(ready).map(({ id }) => id));
    return {
      replicas: statuses
        .filter(({ id }) => !hidden.has(id))
        // One that has died since it passed keeps its slot until a gate has checked it.
        .map((status) => (passed.has(status.id) ? { ...status, live: true, proven: true, stale: undefined } : status)),
      count: goal.count - ended.length,
      policy,
      formerCount: history.before?.count,
      limit: this.held ? 0 : goal.pauseAfter,
      reserved: ended.map(({ move }) => move.number),
    };
  }
}

/** A rollout under way. */
export interface Rollout extends RolloutContext {
  readonly progress: Progress;
  readonly scaleEvents: ScaleEvents;
  /** The replicas that served when it began, and that it replaces. */
  readonly old: readonly ReplicaRef[];
  /** New replicas count as ready at once, and the rollout's `later` has the real outcome. */
  readonly deferred: boolean;
}

export const say = ({ emit, plan }: Pick<RolloutContext, "emit" | "plan">, text: string): void =>
  emit({ type: "progress", service: plan.service, text });
