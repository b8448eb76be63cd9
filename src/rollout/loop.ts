// The one rollout loop: observe, plan, run the first batch, and observe again.
import type { Outcome, Replica, ReplicaRef, RolloutPlan, RolloutResult } from "#model";
import { isLive, ofService, outcomeOf, startsAny, startsReplicas } from "#model";
import { planRollout, type ReplicaStatus } from "#plan/batches";
import { replicaStatuses } from "#plan/changes";
import { allDone, formatDuration, isProblem } from "#util";
import { consultGates, runBatch, stopReplicas } from "./batch.ts";
import { Progress, type Rollout, say } from "./progress.ts";
import { incomingOf } from "./replacement.ts";
import { revertBatch, revertFailed, rollBack } from "./revert.ts";
import { ScaleEvents } from "./scale-events.ts";
import type { RolloutContext } from "./seams.ts";

const GATE_POLL_MS = 500;

interface Observation {
  readonly replicas: readonly Replica[];
  readonly statuses: readonly ReplicaStatus[];
}

async function observe({ driver, plan, goal, history }: RolloutContext): Promise<Observation> {
  const project = await driver.list();
  const replicas = ofService(project, plan.service);
  const forced = history.current().services[plan.service]?.forced ?? {};
  const baseline = { goal, identity: goal.pinned, record: history.before, forced, project };
  return { replicas, statuses: replicaStatuses(replicas, baseline) };
}

export async function rollOut(context: RolloutContext): Promise<RolloutResult> {
  const { plan, router } = context;
  const first = await observe(context);
  // With no check to pass and nothing to replace, the wait for a crash holds up nobody.
  const deferred =
    context.unchecked && plan.action === "create" && plan.evicts.length === 0 && first.replicas.length === 0;
  const progress = new Progress(context);
  const rollout = { ...context, deferred, progress, scaleEvents: new ScaleEvents(context, first.replicas) };
  if (!deferred) await router.open();
  try {
    return await new Loop(rollout, first).run();
  } catch (error) {
    // Whoever has the lock now may be at work on the same replicas.
    if (!isProblem(error, "locked")) await revertBatch(rollout);
    return { ...outcomeOf(error), failures: progress.failures };
  } finally {
    await router.close();
  }
}

class Loop {
  constructor(
    private readonly rollout: Rollout,
    private observed: Observation,
  ) {}

  async run(): Promise<RolloutResult> {
    const { rollout } = this;
    const { progress } = rollout;
    await this.remove(this.plan().sweep);
    for (let started = false; ; ) {
      rollout.signal.throwIfAborted();
      let [batch] = this.plan().batches;
      if (started && batch && startsAny(batch)) {
        await this.waitBetweenBatches();
        [batch] = this.plan().batches;
      }
      if (progress.halted || !batch) break;
      await runBatch(rollout, batch, this.observed.replicas);
      started ||= startsAny(batch);
      await this.observe();
    }
    await consultGates(rollout, "end");
    await revertFailed(rollout);
    return progress.halted ? this.halt() : this.finish();
  }

  private plan(): RolloutPlan {
    return planRollout(this.rollout.progress.remaining(this.observed.statuses));
  }

  private async observe(): Promise<void> {
    this.observed = await observe(this.rollout);
    this.rollout.scaleEvents.update(this.observed.replicas);
  }

  private async waitBetweenBatches(): Promise<void> {
    const { rollout } = this;
    const { clock, policy, progress, signal } = rollout;
    const end = clock.now() + policy.delayMs;
    if (policy.delayMs > 0) say(rollout, `waiting ${formatDuration(policy.delayMs)} before the next batch`);
    for (;;) {
      await consultGates(rollout, "between batches");
      await revertFailed(rollout);
      if (progress.held || progress.halted || clock.now() >= end) return this.observe();
      await clock.sleep(Math.min(GATE_POLL_MS, end - clock.now()), signal);
    }
  }

  private async remove(leaving: readonly ReplicaRef[]): Promise<void> {
    const { rollout } = this;
    const replicas = this.observed.replicas.filter(
      ({ id }) => leaving.some((other) => other.id === id) && !rollout.plan.yields.includes(id),
    );
    if (replicas.length === 0) return;
    await stopReplicas(rollout, replicas);
    await rollout.driver.remove(replicas);
    await this.observe();
  }

  private rename(): Promise<void> {
    const { driver, plan, progress } = this.rollout;
    const failed = incomingOf(progress.replacements.filter((one) => one.is("failed")));
    const kept = this.observed.replicas.filter((one) => !isLive(one) && failed.some(({ id }) => id === one.id));
    return driver.rename([...plan.yields, ...kept.map(({ id }) => id)], progress.failures.length === 0);
  }

  private async finish(): Promise<RolloutResult> {
    const { progress } = this.rollout;
    const { sweep, retire } = this.plan();
    await this.remove([...sweep, ...retire]);
    await this.rename();
    const whole = planRollout({ ...progress.remaining(this.observed.statuses), limit: undefined });
    const outcome = progress.outcome(startsReplicas(whole) ? "paused" : "complete");
    if (progress.waits.length === 0) return outcome;
    const later = allDone(progress.waits).then(
      () => progress.outcome("complete"),
      () => progress.outcome("interrupted"),
    );
    return { ...outcome, later };
  }

  private async halt(): Promise<Outcome> {
    const { policy, plan, progress } = this.rollout;
    const rollsBack = policy.keepOld && plan.from > 0;
    if (rollsBack) await rollBack(this.rollout);
    await this.observe();
    await this.rename();
    return { state: rollsBack ? "rolled-back" : "failed", failures: progress.failures, error: progress.haltCause };
  }
}
