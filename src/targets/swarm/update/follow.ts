// Submits one service to Swarm, and follows the update to its outcome.

import { randomBytes } from "node:crypto";
import type { Outcome, RolloutResult, ServiceSpec, TaskSpec } from "#model";
import { COMPLETE, outcomeOf, SWARM_LABEL, swarmTemplate } from "#model";
import { failure, NS_PER_MS, sleep } from "#util";
import { type Observed, observeService } from "../cluster.ts";
import { hasEnded, sameGeneration, servingTasks, slotOf } from "../tasks.ts";
import { HOLD_NS, minUptimeMs, toleranceOf } from "../translate/spec.ts";
import { fallbackOf, hasStartingReplacement, isHalted, isUnderWay, specForUpdate } from "./generations.ts";
import { isComplete, type Snapshot } from "./progress.ts";
import { report, type ServiceUpdate, type SpecWriter, submit } from "./submit.ts";
import { TaskWatch } from "./watch.ts";

/** How long Swarm may do nothing, beyond its delay, before its update is started afresh. */
const STALL_MS = 5000;
const NUDGES = 3;
const PAUSE_POLL_MS = 400;

/** Any change to a service makes Swarm start its update afresh. */
const nudged = (spec: ServiceSpec): ServiceSpec => ({
  ...spec,
  Labels: { ...spec.Labels, [SWARM_LABEL.nudge]: randomBytes(4).toString("hex") },
});

export async function updateService(update: ServiceUpdate): Promise<RolloutResult> {
  const follower = new Follower(update, await observeService(update.cluster, update.plan.service));
  return follower.run().catch((error) => follower.outcomeAfter(error));
}

class Follower {
  private readonly spec: ServiceSpec;
  /** What served before, if it can be put back. */
  private readonly fallback?: ServiceSpec;
  private readonly watch: TaskWatch;

  constructor(
    private readonly update: ServiceUpdate,
    before: Observed | undefined,
  ) {
    const { goal, plan, history } = update;
    this.spec = specForUpdate(update, before);
    this.fallback =
      before && plan.action === "update" ? fallbackOf(before, history.before, goal, this.spec) : undefined;
    this.watch = this.watchFor(this.spec.TaskTemplate, before, goal.workload.strategy.update.monitorMs);
  }

  async run(): Promise<RolloutResult> {
    const { goal, plan } = this.update;
    const { pauseAfter = Infinity } = goal;
    if (plan.action === "update" && pauseAfter < goal.count) return this.canary(pauseAfter);
    await this.submit((observed) => (observed && isUnderWay(observed, this.spec) ? undefined : this.spec));
    if (plan.action === "reload") return COMPLETE;
    if (plan.action !== "create") return this.follow(true);
    // With nothing to replace, other services need not wait while the new tasks are watched for a crash.
    const outcome = await this.follow(false);
    if (outcome.state !== "complete" || this.minUptimeMs === 0) return outcome;
    const later = this.follow(true).catch((error) => this.outcomeAfter(error));
    later.catch(() => {});
    return { ...outcome, later };
  }

  outcomeAfter(error: unknown): Outcome {
    const outcome = { ...outcomeOf(error), failures: [...this.watch.failures.values()] };
    if (outcome.state !== "interrupted") return outcome;
    return { ...outcome, error: "Swarm carries on with what it was given, unwatched." };
  }

  /** Swarm may still roll back by itself for `monitor`, so success is not reported before. */
  private get minUptimeMs(): number {
    const { workload, pinned } = this.update.goal;
    const { FailureAction, Monitor = 0 } = this.spec.UpdateConfig ?? {};
    const undecided = this.fallback && FailureAction === "rollback" ? Monitor / NS_PER_MS : 0;
    return Math.max(undecided, minUptimeMs(workload, swarmTemplate(pinned)));
  }

  private watchFor(wanted: TaskSpec, from: Observed | undefined, monitorMs?: number): TaskWatch {
    const ended = new Set(from?.tasks.filter(hasEnded).map((task) => task.ID));
    // After a failure, a task that happens to run may be between two crashes.
    const trusted = from && (this.update.history.before?.state === "complete" || wanted !== this.spec.TaskTemplate);
    const stable = new Set(trusted ? servingTasks(from).map((task) => task.ID) : []);
    return new TaskWatch(this.update, wanted, { ended, stable }, monitorMs);
  }

  /** Swarm rolls back to whatever it had last, so it may do so only if that is what served. */
  private submit(write: SpecWriter): Promise<void> {
    return submit(this.update.cluster, this.update.plan.service, (observed) => {
      const spec = write(observed);
      const live = observed?.service.Spec.TaskTemplate;
      if (spec?.UpdateConfig?.FailureAction !== "rollback" || this.update.plan.action !== "update") return spec;
      const safe = live && this.fallback && sameGeneration(live, this.fallback.TaskTemplate);
      return safe ? spec : { ...spec, UpdateConfig: { ...spec.UpdateConfig, FailureAction: "pause" } };
    });
  }

  /** Has Swarm replace one more batch and then wait. Returns how many tasks will be new, unless a batch has just begun. */
  private async runOneBatch({ done, slots }: Snapshot, most: number): Promise<number | undefined> {
    const pace = this.spec.UpdateConfig;
    const Parallelism = Math.min(pace?.Parallelism || slots, most - done.length);
    let held: number | undefined;
    await this.submit((now) => {
      held = now && hasStartingReplacement(now, this.spec.TaskTemplate) ? undefined : done.length + Parallelism;
      const UpdateConfig = { ...pace, Parallelism, Delay: HOLD_NS };
      return held === undefined ? undefined : nudged({ ...this.spec, UpdateConfig });
    });
    return held;
  }

  private async canary(limit: number): Promise<Outcome> {
    for (;;) {
      const snapshot = await this.watch.poll();
      if (snapshot.done.length >= limit) return { state: isComplete(snapshot) ? "complete" : "paused", failures: [] };
      const held = await this.runOneBatch(snapshot, limit);
      if (held === undefined) throw failure("Swarm is replacing one of its tasks just now. Try again.");
      const outcome = await this.follow(true, held);
      if (outcome.state !== "paused" || held >= limit) return outcome;
      await sleep((this.spec.UpdateConfig?.Delay ?? 0) / NS_PER_MS, this.update.cluster.signal);
    }
  }

  /** Watches until Swarm is done, or until `held` tasks are new. With `mustStayUp`, new tasks must also stay up. */
  private async follow(mustStayUp: boolean, held?: number): Promise<Outcome> {
    const { update, watch } = this;
    const { onFailure, maxFailureRatio } = toleranceOf(update.goal);
    const stall = this.stallGuard();
    for (let nextPauseCheck = 0; ; ) {
      const snapshot = await watch.poll();
      const { observed, done, coming, leaving, old, slots } = snapshot;
      const { Spec, UpdateStatus } = observed.service;
      const stopped = isHalted(observed.service);
      // After a real failure the update stays halted: that task keeps restarting, so a new update is never safe.
      const mistaken =
        stopped && watch.failures.size === 0 && [...watch.excused].some((id) => UpdateStatus?.Message?.includes(id));
      if ((stopped && !mistaken) || (onFailure !== "continue" && watch.failures.size > maxFailureRatio * slots))
        return this.stopOrRollBack(snapshot);
      if (mistaken && (await this.resumeAfterExcused(snapshot, held))) continue;
      if (!sameGeneration(Spec.TaskTemplate, watch.wanted)) throw failure("The service was updated by someone else.");

      const passed = done.filter((task) => !watch.failures.has(slotOf(task)));
      const stayedUp = !mustStayUp || passed.every((task) => watch.ageMs(task) >= this.minUptimeMs);
      const quiet = leaving.length === 0 && coming.every((task) => watch.failures.has(slotOf(task)));
      const finished = passed.length + watch.failures.size;
      if (stayedUp && isComplete(snapshot) && watch.failures.size === 0) {
        if (held !== undefined) await this.submit(() => this.spec);
        return COMPLETE;
      }
      if (stayedUp && quiet && watch.failures.size > 0 && finished >= (held ?? slots)) {
        // Having carried on, Swarm sooner or later stops the old task beside each one that fails.
        return done.length === 0
          ? this.stopOrRollBack(snapshot)
          : { state: "failed", failures: [...watch.failures.values()] };
      }
      if (stayedUp && quiet && held !== undefined && finished >= held) return { state: "paused", failures: [] };

      // Between two batches is the one moment at which a new specification does no harm.
      const between =
        coming.length === 0 && old.length > 0 && done.length + old.length === servingTasks(observed).length;
      if (between && held === undefined && update.plan.action === "update" && Date.now() >= nextPauseCheck) {
        nextPauseCheck = Date.now() + PAUSE_POLL_MS;
        if (await update.history.paused()) held = await this.runOneBatch(snapshot, slots);
      }
      if (stall(snapshot, finished < (held ?? slots))) await this.startAfresh(snapshot, held);
    }
  }

  private async startAfresh(snapshot: Snapshot, held: number | undefined): Promise<void> {
    if (held === undefined) await this.submit(() => nudged(this.spec));
    else await this.runOneBatch(snapshot, held);
  }

  /** Swarm has paused or rolled back over a task that is excused. Returns whether that leaves anything to wait for. */
  private async resumeAfterExcused(snapshot: Snapshot, held: number | undefined): Promise<boolean> {
    const { observed, done, leaving, slots } = snapshot;
    const paused = sameGeneration(observed.service.Spec.TaskTemplate, this.watch.wanted);
    if (paused && done.length >= (held ?? slots)) return false;
    // A new update waits for neither of these: it would stop what serves, or start a task beside one that still writes.
    if (leaving.length === 0 && !hasStartingReplacement(observed, this.watch.wanted))
      await this.startAfresh(snapshot, held);
    return true;
  }

  /** Swarm's updater waits for ever on a task whose node was lost. The result says when to start it afresh. */
  private stallGuard(): (snapshot: Snapshot, unfinished: boolean) => boolean {
    let [since, count, nudges] = [Date.now(), 0, 0];
    return ({ observed, coming, leaving, done }, unfinished) => {
      if (done.length > count) nudges = 0;
      if (!unfinished || coming.length + leaving.length > 0 || done.length !== count) since = Date.now();
      count = done.length;
      const delay = observed.service.Spec.UpdateConfig?.Delay ?? 0;
      if (Date.now() - since < STALL_MS + (delay === HOLD_NS ? 0 : delay / NS_PER_MS)) return false;
      if (++nudges > NUDGES)
        throw failure(`Swarm starts no task. \`docker service ps --no-trunc ${this.spec.Name}\` may say why.`);
      report(this.update, "Swarm's update has stalled, and is started afresh");
      since = Date.now();
      return true;
    };
  }

  /** Swarm pauses a moment after a task has failed, and not at all for one that merely never starts. */
  private async awaitPause(): Promise<boolean> {
    for (const deadline = Date.now() + STALL_MS; Date.now() < deadline; ) {
      const state = (await this.watch.poll()).observed.service.UpdateStatus?.State;
      if (state !== "updating") return state === "paused";
    }
    return false;
  }

  /**
   * Swarm keeps restarting a failed task, and heals with the failed specification. So even under `pause` the old one
   * is put back, unless new tasks have passed and every slot still serves.
   */
  private async stopOrRollBack({ observed, done, old, slots }: Snapshot): Promise<Outcome> {
    const { update, fallback, watch } = this;
    const failures = [...watch.failures.values()];
    const message = failures.length > 0 ? undefined : observed.service.UpdateStatus?.Message;
    const rollsBack = update.goal.workload.strategy.onFailure === "rollback" || update.goal.goesBack;
    const passed = done.filter((task) => !watch.failures.has(slotOf(task)) && watch.ageMs(task) >= this.minUptimeMs);
    const halfway = passed.length > 0 && passed.length + old.length >= slots;
    if (!fallback || (halfway && !rollsBack && (await this.awaitPause())))
      return { state: "failed", failures, error: message };

    report(update, "putting back the version that served");
    const back = this.watchFor(fallback.TaskTemplate, observed);
    await this.submit((now) =>
      now && sameGeneration(now.service.Spec.TaskTemplate, fallback.TaskTemplate) ? undefined : fallback,
    );
    const stall = this.stallGuard();
    for (;;) {
      const snapshot = await back.poll();
      if (isComplete(snapshot)) return { state: rollsBack ? "rolled-back" : "failed", failures, error: message };
      if (back.failures.size > 0) {
        const error = "The version that served before does not start again either.";
        return { state: "failed", failures: [...failures, ...back.failures.values()], error };
      }
      if (stall(snapshot, true)) await this.submit(() => nudged(fallback));
    }
  }
}
