// The one rollout loop: observe, plan, run the first batch, and observe again.
import type { Outcome, Replica, ReplicaRef, RolloutPlan, RolloutResult } from "#model";
import { isCanary, isLive, ofService, outcomeOf, startsAny, startsReplicas, toRef } from "#model";
import { isOutgoing, planRollout, type ReplicaStatus } from "#plan/batches";
import { replicaStatuses } from "#plan/changes";
import { allDone, formatDuration, isProblem } from "#util";
import { runBatch, stopReplicas } from "./batch.ts";
import { runCanary } from "./canary.ts";
import { consultGates, watch } from "./checkpoints.ts";
import { Progress, type Rollout, say } from "./progress.ts";
import { incomingOf } from "./replacement.ts";
import { revertBatch, revertFailed, rollBack } from "./revert.ts";
import { ScaleEvents } from "./scale-events.ts";
import type { RolloutContext } from "./seams.ts";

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
  const old = first.statuses.filter(isOutgoing).map(toRef);
  const rollout = { ...context, deferred, progress, old, scaleEvents: new ScaleEvents(context, first.replicas) };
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
    const { canary } = rollout.plan;
    await this.remove([...this.plan().sweep, ...(canary?.sweep ?? [])]);
    if (canary?.moves.length) {
      await runCanary(rollout, canary, this.observed.replicas);
      await this.observe();
    }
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
    await this.verify();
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
    const { delayMs } = rollout.policy;
    if (delayMs > 0) say(rollout, `waiting ${formatDuration(delayMs)} before the next batch`);
    await watch(rollout, "between batches", delayMs);
    await this.observe();
  }

  /** Whether replicas are left for a later run to replace. */
  private isPartial(): boolean {
    return startsReplicas(
      planRollout({ ...this.rollout.progress.remaining(this.observed.statuses), limit: undefined }),
    );
  }

  private canaries(): Replica[] {
    return this.rollout.plan.canary ? this.observed.replicas.filter((one) => isCanary(one) && isLive(one)) : [];
  }

  private async verify(): Promise<void> {
    const { rollout } = this;
    const { policy, progress } = rollout;
    const canGoBack = progress.replacements.some((one) => one.outgoing && one.is("ready"));
    if (!policy.verifyMs || progress.halted || !canGoBack || this.isPartial()) return;
    say(rollout, `verifying for ${formatDuration(policy.verifyMs)}, with the old containers kept`);
    await watch(rollout, "verifying", policy.verifyMs);
    await this.observe();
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
    // A failed replica stays only where nothing else serves.
    const kept = this.observed.replicas.filter((one) => !isLive(one) && failed.some(({ id }) => id === one.id));
    return driver.rename([...plan.yields, ...kept.map(({ id }) => id)], progress.failures.length === 0);
  }

  private async finish(): Promise<RolloutResult> {
    const { progress } = this.rollout;
    const { sweep, retire } = this.plan();
    const partial = this.isPartial();
    await this.remove([...sweep, ...retire, ...(partial ? [] : this.canaries())]);
    await this.rename();
    const outcome = progress.outcome(partial ? "paused" : "complete");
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
    await this.remove(this.canaries());
    await this.rename();
    return { state: rollsBack ? "rolled-back" : "failed", failures: progress.failures, error: progress.haltCause };
  }
}
