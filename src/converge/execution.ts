// Runs a plan service by service, and keeps history in step with it.

import { type Stamp, withoutForgotten, withResult, withWanted } from "#history/recording";
import { newRecord, trimmed, withEvents, withRecord } from "#history/revisions";
import { runHostCommand } from "#hooks/host-command";
import { type Outcome, outcomeOf, type RolloutResult, type ServiceResult } from "#model/events";
import type { Goal, HostCommand } from "#model/goal";
import type { History, ServiceHistory, ServiceRecord } from "#model/history";
import { revisionOf } from "#model/identity";
import type { ServicePlan } from "#model/plan";
import { isLive, isReady } from "#model/replica";
import { forcedReplicas } from "#plan/changes";
import type { Session } from "#session/session";
import type { Assessment } from "#targets/target";
import { same, unique } from "#util/data";
import { nextSteps } from "./next-steps.ts";
import type { ChangeRequest } from "./request.ts";
import { schedule } from "./schedule.ts";

const PARALLEL = 4;
const now = (): string => new Date().toISOString();

export class Execution {
  private readonly before: History;
  private readonly results = new Map<string, ServiceResult>();
  private readonly pending: Promise<void>[] = [];
  private failed = false;
  /** An error that ends the command itself, such as the loss of the lock. */
  private fatal?: unknown;

  /** `wanted` is what is to be recorded, and `final` what is to be done. They differ for paused services. */
  constructor(
    private readonly session: Session,
    private readonly request: ChangeRequest,
    private readonly wanted: Assessment,
    private readonly final: Assessment,
  ) {
    this.before = session.store.history;
  }

  async run(): Promise<ServiceResult[]> {
    const { session, final } = this;
    const { store, target, signal } = session;
    signal.throwIfAborted();
    const steps = final.plan.services;
    const idle = steps.filter((step) => step.action === "skip");
    await store.update((history) => idle.reduce((result, step) => this.begun(result, step), history));
    await target.begin(final, store.history);
    const rules = {
      parallel: session.flags.parallel ?? PARALLEL,
      alone: (step: ServicePlan): boolean =>
        step.action !== "skip" && Object.keys(this.goalOf(step)?.hooks ?? {}).length > 0,
      stopped: (): boolean => this.failed || signal.aborted,
    };
    const guarded = (work: Promise<void>): Promise<void> =>
      work.catch((error) => {
        this.failed = true;
        this.fatal ??= error;
      });
    await schedule(steps, rules, async (step) =>
      step.action === "skip" ? undefined : guarded(this.turn(step, guarded)),
    );
    await Promise.all(this.pending);
    if (this.fatal) {
      await target.end(store.history).catch(() => {});
      throw this.fatal;
    }
    const untouched = steps.every(
      ({ service, action }) => action === "run" || store.history.services[service]?.run !== session.run,
    );
    const stalled = (untouched && (this.failed || signal.aborted) && !this.request.undoes) || undefined;
    await store.update((history) => (history.stalled === stalled ? history : { ...history, stalled }));
    if (idle.length < steps.length || steps.some((step) => step.held)) await target.end(store.history);
    return this.report(steps);
  }

  private goalOf({ service }: ServicePlan, from: Assessment = this.final): Goal | undefined {
    return from.goals.find((goal) => goal.workload.name === service);
  }

  /** History with the step's goal recorded. The very same object if that changes nothing. */
  private begun(history: History, step: ServicePlan): History {
    const { session, request, before } = this;
    const { service } = step;
    const stored = history.services[service];
    const goal = this.goalOf(step, this.wanted);
    const change = before.changes + 1;
    if (!goal) {
      const removed = request.undoes ? -change : change;
      return stored
        ? {
            ...withRecord(history, service, { ...stored, removed, state: "rolling", run: session.run }),
            changes: change,
          }
        : history;
    }
    if (!stored && !goal.pinned) return history;

    const plan = this.wanted.plan.services.find((other) => other.service === service) ?? step;
    const given = request.stamp?.(service);
    const joins =
      (!stored ||
        stored.removed !== undefined ||
        stored.revisions.every((old) => old.added && old.outcome !== "complete")) &&
      this.final.replicas.some((r) => isLive(r) && r.service !== service);
    const stamp: Stamp = {
      time: now(),
      user: session.context.self.user,
      cause: session.flags.message ?? given?.cause ?? (plan.causes.join("; ") || "first deploy"),
      change: given?.change ?? change,
      added: given?.change !== undefined ? given.added : joins || undefined,
    };
    const idle = step.action === "skip";
    const held = this.goalOf(step)?.scaleOnly && !goal.scaleOnly;
    const start = stored ?? newRecord(goal.origin);
    let record = withWanted(
      { ...(request.amend?.(service, start) ?? start), ...this.wanted.findings[service] },
      goal,
      plan,
      stamp,
      step.held ? "pending" : idle ? "complete" : "rolling",
    );
    const forced = forcedReplicas(
      this.final.replicas.filter((replica) => replica.service === service),
      stored,
      goal.force,
    );
    if (!idle) record = { ...record, forced, state: "rolling", run: session.run };
    else if (step.held) record = trimmed({ ...record, forced, state: "paused" }, this.revisionsInUse(record, service));
    else if (!goal.scaleOnly || held) record = trimmed({ ...record, forced: {}, state: "complete" }, []);
    if (same(record, stored)) return history;
    const counts = record.revisions.some((revision) => revision.change === change);
    return { ...withRecord(history, service, record), changes: counts ? change : history.changes };
  }

  private revisionsInUse(record: ServiceRecord, service: string, replicas = this.final.replicas): number[] {
    return unique(
      replicas
        .filter((replica) => replica.service === service)
        .flatMap((replica) => revisionOf(replica, record)?.number ?? []),
    );
  }

  private async turn(step: ServicePlan, guarded: (work: Promise<void>) => Promise<void>): Promise<void> {
    const { session, request, final } = this;
    const { store, target } = session;
    const { service } = step;
    const goal = this.goalOf(step);
    // A service goes only once those that may have taken its place have passed.
    if (step.action === "remove") await Promise.all(this.pending);
    if (this.failed) return;
    const began = Date.now();
    const events: { time: string; text: string }[] = [];
    const amend: ServiceHistory["amend"] = (name, change) => {
      const noted = name === service ? events.splice(0) : [];
      return store.amend(name, (record) => withEvents(change(record), noted));
    };
    const link: ServiceHistory = {
      before: this.before.services[service],
      current: () => store.history,
      paused: async () => Boolean((await store.read()).services[service]?.paused),
      addEvent: (event) => void events.push({ ...event, time: now(), text: session.context.concealer.own(event.text) }),
      amend,
    };
    const show = (outcome: Outcome): void => {
      this.failed ||= outcome.state !== "complete" && outcome.state !== "paused";
      const { state, failures, error } = outcome;
      this.results.set(service, {
        service,
        action: step.action,
        state,
        failures,
        error,
        seconds: (Date.now() - began) / 1000,
      });
      session.emit({ type: "finished", service });
    };
    const conclude = async (outcome: Outcome): Promise<void> => {
      show(outcome);
      const replicas = outcome.state === "complete" && !goal?.scaleOnly ? [] : await target.replicas();
      const dependents = outcome.state === "complete" ? step.restarts : [];
      await Promise.all([
        amend(service, (record) =>
          goal
            ? withResult(record, goal, outcome, this.revisionsInUse(record, service, replicas), link.before)
            : { ...record, state: outcome.state },
        ),
        ...dependents.map((name) => {
          const own = final.replicas.filter((replica) => replica.service === name);
          return amend(name, (record) => ({
            ...record,
            forced: { ...forcedReplicas(own, undefined, `${service} was replaced`), ...record.forced },
          }));
        }),
        store.update(withoutForgotten),
      ]);
      if (outcome.state !== "complete") return;
      await this.hook(service, goal?.hooks.postDeploy).catch((error) => {
        show(outcomeOf(error));
        return amend(service, (record) => ({ ...record, state: "failed" }));
      });
    };

    try {
      await this.hook(service, goal?.hooks.preDeploy);
    } catch (error) {
      return show(outcomeOf(error));
    }
    await store.update((history) => this.begun(history, step));
    const verdict: RolloutResult = await target
      .rollOut(step, goal, link, { ...request, goals: final.goals })
      .catch(outcomeOf);
    const { later } = verdict;
    // A post-deploy command must know of success, and goes before the next service.
    if (later && verdict.state === "complete" && !goal?.hooks.postDeploy)
      this.pending.push(guarded(later.then(conclude)));
    else await conclude(later && verdict.state === "complete" ? await later : verdict);
  }

  private async hook(service: string, hook: HostCommand | undefined): Promise<void> {
    if (!hook) return;
    const { project, hooks, emit, signal } = this.session;
    emit({ type: "progress", service, text: `running ${hook.key}` });
    await runHostCommand(
      hook,
      { ProjectName: project, ServiceName: service },
      hooks,
      (text) => emit({ type: "output", service, text }),
      signal,
    );
  }

  private async report(steps: readonly ServicePlan[]): Promise<ServiceResult[]> {
    const { store, target } = this.session;
    const troubled = [...this.results.values()].some(({ state }) => state !== "complete");
    const replicas = troubled ? await target.replicas() : [];
    return steps.map((step): ServiceResult => {
      const { service, action } = step;
      const record = store.history.services[service];
      const untouched = action !== "skip" ? "not-started" : "unchanged";
      const result = this.results.get(service) ?? { service, action, state: untouched, failures: [], seconds: 0 };
      const state = step.held && ["unchanged", "complete"].includes(result.state) ? "paused" : result.state;
      const { scaleOnly, pinned } = this.goalOf(step) ?? {};
      // After a failed deploy, a service is scaled with the revision that serves.
      const scaled =
        scaleOnly &&
        !step.held &&
        record?.revisions.findLast((one) => one.pinned === pinned && one.outcome === "complete");
      const revision =
        action === "remove" || state === "not-started" ? undefined : scaled ? scaled.number : record?.current;
      if (!this.results.has(service) || result.state === "complete") return { ...result, state, revision };
      const own = replicas.filter((replica) => replica.service === service);
      const serving = own.filter(isLive).map((replica) => ({
        name: replica.name,
        revision: revisionOf(replica, record)?.number,
        ready: isReady(replica),
      }));
      return { ...result, revision, serving, next: nextSteps(this.session, result, record, own) };
    });
  }
}
