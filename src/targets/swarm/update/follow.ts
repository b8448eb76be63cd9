// Hands one service to Swarm, and judges what Swarm makes of it.

import type { ServiceSpec, TaskSpec } from "#model/engine-api";
import type { Outcome, RolloutResult } from "#model/events";
import type { Goal } from "#model/goal";
import type { ServiceHistory } from "#model/history";
import type { ServicePlan } from "#model/plan";
import { swarmTemplate } from "#model/workload";
import { sleep } from "#util/clock";
import { NS_PER_MS } from "#util/duration";
import { failure, Problem } from "#util/errors";
import { type Cluster, type Observed, observeService } from "../cluster.ts";
import { SWARM_LABEL } from "../labels.ts";
import { forcedCause } from "../plan.ts";
import { hasEnded, hasIdentity, sameGeneration, servingTasks, slotOf } from "../tasks.ts";
import { fallbackOf } from "../translate/fallback.ts";
import {
  freshGeneration,
  HOLD_NS,
  hasUnprovenTwin,
  isChecked,
  probationMs,
  type Release,
  runningGeneration,
  specOf,
  toleranceOf,
  withCount,
} from "../translate/spec.ts";
import { isComplete } from "./progress.ts";
import { submit } from "./submit.ts";
import { nudged, type Snapshot, TaskWatch } from "./watch.ts";

/** How long Swarm may do nothing, beyond its delay, before its update is started afresh. */
const STALL_MS = 5000;
const NUDGES = 3;
const PAUSE_POLL_MS = 400;

export interface ServiceUpdate {
  readonly cluster: Cluster;
  readonly plan: ServicePlan;
  readonly goal: Goal & Release;
  readonly history: ServiceHistory;
}

export function report({ cluster, plan, history }: Omit<ServiceUpdate, "goal">, text: string): void {
  cluster.emit({ type: "progress", service: plan.service, text });
  history.addEvent({ text });
}

export async function updateService(update: ServiceUpdate): Promise<RolloutResult> {
  return new Follower(update, await observeService(update.cluster, update.plan.service)).run();
}

class Follower {
  private readonly spec: ServiceSpec;
  /** What served before, if it can be put back. */
  private readonly fallback?: ServiceSpec;
  private readonly watch: TaskWatch;

  constructor(
    private readonly update: ServiceUpdate,
    private readonly before: Observed | undefined,
  ) {
    const { goal, plan, history } = update;
    this.spec = before && goal.scaleOnly ? withCount(before.service.Spec, goal.count) : specOf(goal, this.generation());
    this.fallback =
      before && plan.action === "update" ? fallbackOf(before, history.before, goal, this.spec) : undefined;
    this.watch = this.watchFor(this.spec.TaskTemplate, before, goal.workload.strategy.update.monitorMs);
  }

  async run(): Promise<RolloutResult> {
    const { goal, plan } = this.update;
    return this.judged(async () => {
      const limit =
        plan.action === "update" && (goal.pauseAfter ?? Infinity) < goal.count ? goal.pauseAfter : undefined;
      if (limit !== undefined) return this.canary(limit);
      await this.begin();
      if (plan.action === "reload") return { state: "complete", failures: [] };
      if (plan.action !== "create") return this.follow(true);
      // With nothing to replace, the wait for a crash holds up nobody.
      const outcome = await this.follow(false);
      if (outcome.state !== "complete" || this.probationMs === 0) return outcome;
      const later = this.judged(() => this.follow(true));
      later.catch(() => {});
      return { ...outcome, later };
    });
  }

  private async judged(work: () => Promise<RolloutResult>): Promise<RolloutResult> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Problem) || error.kind === "locked") throw error;
      const failures = [...this.watch.failures.values()];
      if (error.kind !== "interrupted") return { state: "failed", failures, error: error.message };
      return { state: "interrupted", failures, error: "Swarm carries on with what it was given, unwatched." };
    }
  }

  /** Swarm may still roll back by itself for `monitor`, so success is not reported before. */
  private get probationMs(): number {
    const { workload, pinned } = this.update.goal;
    const { FailureAction, Monitor = 0 } = this.spec.UpdateConfig ?? {};
    const undecided = this.fallback && FailureAction === "rollback" ? Monitor / NS_PER_MS : 0;
    return Math.max(undecided, probationMs(workload, swarmTemplate(pinned)));
  }

  private generation(): number {
    const { before } = this;
    const { goal, history, plan } = this.update;
    if (!before) return 0;
    const live = before.service.Spec.TaskTemplate;
    const forced = goal.force ?? forcedCause(before, history.current().services[plan.service]);
    if (forced) return freshGeneration(before);
    const generation =
      (hasIdentity(live, goal.pinned) ? undefined : runningGeneration(before, goal.pinned)) ?? live.ForceUpdate ?? 0;
    const spec = specOf(goal, generation);
    const onlyWatches = goal.pauseAfter === undefined && this.isUnderWay(before, spec);
    return !onlyWatches && hasUnprovenTwin(before, spec.TaskTemplate) ? freshGeneration(before) : generation;
  }

  /** Swarm has this very specification, from a run that was killed, and has not stopped working on it. */
  private isUnderWay({ service: { Spec, UpdateStatus } }: Observed, spec: ServiceSpec): boolean {
    return (
      sameGeneration(Spec.TaskTemplate, spec.TaskTemplate) &&
      Spec.Labels[SWARM_LABEL.settings] === spec.Labels[SWARM_LABEL.settings] &&
      Spec.Mode.Replicated?.Replicas === spec.Mode.Replicated?.Replicas &&
      Spec.UpdateConfig?.Delay !== HOLD_NS &&
      !/paused|rollback/.test(UpdateStatus?.State ?? "")
    );
  }

  private watchFor(wanted: TaskSpec, from: Observed | undefined, monitorMs?: number): TaskWatch {
    const { cluster, plan, history, goal } = this.update;
    const checked = isChecked(swarmTemplate(goal.pinned));
    const past = new Set(from?.tasks.filter(hasEnded).map((task) => task.ID));
    // After a failure, a task that happens to run may be between two crashes.
    const trusted = from && (history.before?.state === "complete" || wanted !== this.spec.TaskTemplate);
    const known = new Set(trusted ? servingTasks(from).map((task) => task.ID) : []);
    return new TaskWatch(cluster, plan.service, wanted, {
      past,
      known,
      checked,
      monitorMs,
      say: (text) => report(this.update, text),
    });
  }

  private begin(): Promise<void> {
    return this.give((observed) => (observed && this.isUnderWay(observed, this.spec) ? undefined : this.spec));
  }

  /** Swarm rolls back to whatever it had last, so it may do so only if that is what served. */
  private give(write: (observed: Observed | undefined) => ServiceSpec | undefined): Promise<void> {
    return submit(this.update.cluster, this.update.plan.service, (observed) => {
      const spec = write(observed);
      const live = observed?.service.Spec.TaskTemplate;
      if (spec?.UpdateConfig?.FailureAction !== "rollback" || this.update.plan.action !== "update") return spec;
      const safe = live && this.fallback && sameGeneration(live, this.fallback.TaskTemplate);
      return safe ? spec : { ...spec, UpdateConfig: { ...spec.UpdateConfig, FailureAction: "pause" } };
    });
  }

  /** Has Swarm replace one more batch and then wait. Returns how many tasks will be new, unless a batch has just begun. */
  private async hold({ done, places }: Snapshot, most: number): Promise<number | undefined> {
    const pace = this.spec.UpdateConfig;
    const Parallelism = Math.min(pace?.Parallelism || places, most - done.length);
    let held: number | undefined;
    await this.give((now) => {
      held = now && hasUnprovenTwin(now, this.spec.TaskTemplate) ? undefined : done.length + Parallelism;
      const UpdateConfig = { ...pace, Parallelism, Delay: HOLD_NS };
      return held === undefined ? undefined : nudged({ ...this.spec, UpdateConfig });
    });
    return held;
  }

  private async canary(limit: number): Promise<Outcome> {
    for (;;) {
      const snapshot = await this.watch.look();
      if (snapshot.done.length >= limit) return { state: isComplete(snapshot) ? "complete" : "paused", failures: [] };
      const held = await this.hold(snapshot, limit);
      if (held === undefined) throw failure("Swarm is replacing one of its tasks just now. Try again.");
      const outcome = await this.follow(true, held);
      if (outcome.state !== "paused" || held >= limit) return outcome;
      await sleep((this.spec.UpdateConfig?.Delay ?? 0) / NS_PER_MS, this.update.cluster.signal);
    }
  }

  /** Watches until Swarm is through, or until `held` tasks are new. With `proving`, new tasks must also stay up. */
  private async follow(proving: boolean, held?: number): Promise<Outcome> {
    const { update, watch } = this;
    const { onFailure, maxFailureRatio } = toleranceOf(update.goal);
    const stall = this.stallGuard();
    for (let nextAsk = 0; ; ) {
      const snapshot = await watch.look();
      const { observed, done, coming, leaving, old, places } = snapshot;
      const { Spec, UpdateStatus } = observed.service;
      const stopped = /paused|rollback/.test(UpdateStatus?.State ?? "");
      // Beside a real failure Swarm's verdict stands: that task keeps restarting, so no moment is safe for a new update.
      const mistaken =
        stopped && watch.failures.size === 0 && [...watch.excused].some((id) => UpdateStatus?.Message?.includes(id));
      if ((stopped && !mistaken) || (onFailure !== "continue" && watch.failures.size > maxFailureRatio * places))
        return this.giveUp(snapshot);
      if (mistaken && (await this.overrule(snapshot, held))) continue;
      if (!sameGeneration(Spec.TaskTemplate, watch.wanted)) throw failure("The service was updated by someone else.");

      const passed = done.filter((task) => !watch.failures.has(slotOf(task)));
      const proven = !proving || passed.every((task) => watch.ageMs(task) >= this.probationMs);
      const quiet = leaving.length === 0 && coming.every((task) => watch.failures.has(slotOf(task)));
      const settled = passed.length + watch.failures.size;
      if (proven && isComplete(snapshot) && watch.failures.size === 0) {
        if (held !== undefined) await this.give(() => this.spec);
        return { state: "complete", failures: [] };
      }
      if (proven && quiet && watch.failures.size > 0 && settled >= (held ?? places)) {
        // Having carried on, Swarm sooner or later stops the old task beside each one that fails.
        return done.length === 0 ? this.giveUp(snapshot) : { state: "failed", failures: [...watch.failures.values()] };
      }
      if (proven && quiet && held !== undefined && settled >= held) return { state: "paused", failures: [] };

      // Between two batches is the one moment at which a new specification does no harm.
      const between =
        coming.length === 0 && old.length > 0 && done.length + old.length === servingTasks(observed).length;
      if (between && held === undefined && update.plan.action === "update" && Date.now() >= nextAsk) {
        nextAsk = Date.now() + PAUSE_POLL_MS;
        if (await update.history.paused()) held = await this.hold(snapshot, places);
      }
      if (stall(snapshot, settled < (held ?? places))) await this.startAfresh(snapshot, held);
    }
  }

  private async startAfresh(snapshot: Snapshot, held: number | undefined): Promise<void> {
    if (held === undefined) await this.give(() => nudged(this.spec));
    else await this.hold(snapshot, held);
  }

  /** Swarm has paused or rolled back over a task that is excused. Returns whether that leaves anything to wait for. */
  private async overrule(snapshot: Snapshot, held: number | undefined): Promise<boolean> {
    const { observed, done, leaving, places } = snapshot;
    const paused = sameGeneration(observed.service.Spec.TaskTemplate, this.watch.wanted);
    if (paused && done.length >= (held ?? places)) return false;
    // A new update waits for neither of these: it would stop what serves, or start a task beside one that still writes.
    if (leaving.length === 0 && !hasUnprovenTwin(observed, this.watch.wanted)) await this.startAfresh(snapshot, held);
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
  private async swarmPauses(): Promise<boolean> {
    for (const deadline = Date.now() + STALL_MS; Date.now() < deadline; ) {
      const state = (await this.watch.look()).observed.service.UpdateStatus?.State;
      if (state !== "updating") return state === "paused";
    }
    return false;
  }

  /**
   * Swarm keeps restarting a failed task, and heals with the failed specification. So even under `pause` the old one
   * is put back, unless new tasks have passed and every place still serves.
   */
  private async giveUp({ observed, done, old, places }: Snapshot): Promise<Outcome> {
    const { update, fallback, watch } = this;
    const failures = [...watch.failures.values()];
    const error = failures.length > 0 ? undefined : observed.service.UpdateStatus?.Message;
    const rollsBack = update.goal.workload.strategy.onFailure === "rollback" || update.goal.goesBack;
    const passed = done.filter((task) => !watch.failures.has(slotOf(task)) && watch.ageMs(task) >= this.probationMs);
    const halfway = passed.length > 0 && passed.length + old.length >= places;
    if (!fallback || (halfway && !rollsBack && (await this.swarmPauses()))) return { state: "failed", failures, error };

    report(update, "putting back the version that served");
    const back = this.watchFor(fallback.TaskTemplate, observed);
    await this.give((now) =>
      now && sameGeneration(now.service.Spec.TaskTemplate, fallback.TaskTemplate) ? undefined : fallback,
    );
    const stall = this.stallGuard();
    for (;;) {
      const snapshot = await back.look();
      if (isComplete(snapshot)) return { state: rollsBack ? "rolled-back" : "failed", failures, error };
      if (back.failures.size > 0) {
        const both = [...failures, ...back.failures.values()];
        return {
          state: "failed",
          failures: both,
          error: "The version that served before does not start again either.",
        };
      }
      if (stall(snapshot, true)) await this.give(() => nudged(fallback));
    }
  }
}
