// The one rollout loop: look, plan, do the first batch, and look again.

import type { Outcome } from "#model/events";
import type { Move, Policy, ReplicaRef, RolloutPlan } from "#model/plan";
import { isLive, isReady, type Replica } from "#model/replica";
import { containerTemplate } from "#model/workload";
import { planRollout, type ReplicaStatus } from "#plan/batches";
import { replicaStatuses } from "#plan/changes";
import { namerFor } from "#plan/names";
import { choosePolicy } from "#plan/policy";
import type { RolloutResult } from "#targets/target";
import { chunks } from "#util/data";
import { formatDuration } from "#util/duration";
import { messageOf, Problem } from "#util/errors";
import { sleep } from "#util/sleep";
import { Batches } from "./batch.ts";
import { Census } from "./census.ts";
import { Arrivals, type PinnedGoal } from "./containers/driver.ts";
import { hasCheck } from "./containers/probe.ts";
import { type ServiceRun, say } from "./context.ts";
import { observe } from "./replicas/observe.ts";
import { discard, renumber } from "./replicas/tidy.ts";
import { Traffic } from "./routers.ts";

const PAUSE_POLL_MS = 500;

interface View {
  readonly replicas: readonly Replica[];
  readonly statuses: readonly ReplicaStatus[];
}

async function look(job: ServiceRun, goal: PinnedGoal): Promise<View> {
  const history = job.link.history();
  const project = await observe(job.host, goal.workload, history);
  const replicas = project.filter((replica) => replica.service === job.plan.service);
  const forced = history.services[job.plan.service]?.forced ?? {};
  return {
    replicas,
    statuses: replicaStatuses(replicas, { goal, identity: goal.pinned, record: job.link.before, forced, project }),
  };
}

export async function rollOut(job: ServiceRun, goal: PinnedGoal, policy: Policy): Promise<RolloutResult> {
  const view = await look(job, goal);
  const trusted = view.replicas.filter(
    (_, index) => view.statuses[index]?.live && (view.statuses[index]?.proven || view.statuses[index]?.stale),
  );
  const serving = trusted.some(isReady) ? trusted.filter(isReady) : trusted;
  const { strategy } = goal.workload;
  // With no check to pass and nothing to replace, the wait for a crash holds up nobody.
  const unchecked =
    !hasCheck(containerTemplate(goal.pinned).Config.Healthcheck) &&
    strategy.upForMs === undefined &&
    !goal.hooks.healthcheck &&
    !job.desired.goals.some(
      ({ workload }) => workload.definition.depends_on?.[job.plan.service]?.condition === "service_healthy",
    );
  const deferred =
    unchecked && job.plan.action === "create" && job.plan.evicts.length === 0 && view.replicas.length === 0;
  const traffic = await Traffic.open(job.host, job.plan, deferred ? undefined : serving, job.link.history());
  try {
    return await new Rollout(job, goal, policy, traffic, deferred, view).run();
  } finally {
    await traffic.close();
  }
}

class Rollout {
  private readonly batches: Batches;
  private readonly census: Census;

  constructor(
    private readonly job: ServiceRun,
    private readonly goal: PinnedGoal,
    private readonly policy: Policy,
    traffic: Traffic,
    deferred: boolean,
    private view: View,
  ) {
    this.census = new Census(job, goal, view.replicas);
    this.batches = new Batches(job, goal, {
      policy,
      traffic,
      deferred,
      census: this.census,
      arrivals: new Arrivals(job, goal, traffic),
    });
  }

  async run(): Promise<RolloutResult> {
    try {
      return await this.converge();
    } catch (error) {
      const interrupted = error instanceof Problem && error.kind === "interrupted";
      if (error instanceof Problem && error.kind === "locked") throw error;
      await this.batches.abandon();
      if (!interrupted && !(error instanceof Problem)) throw error;
      return {
        state: interrupted ? "interrupted" : "failed",
        failures: this.batches.failures,
        error: interrupted ? undefined : messageOf(error),
      };
    }
  }

  private async converge(): Promise<RolloutResult> {
    const { job, batches } = this;
    await this.retire(this.plan(false).sweep);
    let paused = false;
    for (let started = false; ; ) {
      job.host.signal.throwIfAborted();
      let [batch] = this.plan(paused).batches;
      if (batch && started && startsAny(batch)) {
        paused = await this.rest();
        await this.refresh();
        [batch] = this.plan(paused).batches;
      }
      if (batches.halted || !batch) break;
      await batches.run(batch, this.view.replicas);
      started ||= startsAny(batch);
      await this.refresh();
    }
    await batches.recheck(true);
    if (batches.halted) return this.giveUp();

    const rest = this.plan(paused);
    await this.retire([...rest.sweep, ...rest.retire]);
    await this.renumber();
    const { failures } = batches;
    const unfinished = planRollout({ ...this.input(), limit: undefined }).batches.some(startsAny);
    const state = failures.length > 0 ? "failed" : unfinished ? "paused" : "complete";
    return { state, failures, finished: batches.finished, readyMs: batches.readyMs, later: batches.later() };
  }

  private async refresh(): Promise<void> {
    this.view = await look(this.job, this.goal);
    this.census.update(this.view.replicas);
  }

  /** The places that this run has settled, for better or worse, are left out. */
  private input(): Parameters<typeof planRollout>[0] {
    const { swaps } = this.batches;
    const given = swaps.filter((swap) => swap.failure || swap.finished);
    const hidden = new Set(
      given.flatMap(({ incoming, outgoing, finished }) => [incoming?.id, finished ? undefined : outgoing?.id]),
    );
    const passed = new Set(swaps.map((swap) => swap.passed && swap.incoming?.id));
    const succeeded = new Set(swaps.map((swap) => swap.passed && !swap.failure && swap.outgoing?.id));
    return {
      replicas: this.view.statuses
        .filter(({ id }) => !hidden.has(id) && !(this.job.plan.yields.includes(id) && succeeded.has(id)))
        // One that has died since it passed keeps its place until the next check has judged it.
        .map((status) => (passed.has(status.id) ? { ...status, live: true, proven: true, stale: undefined } : status)),
      count: this.goal.count - given.length,
      policy: this.policy,
      limit: this.goal.pauseAfter,
      reserved: given.map((swap) => swap.move.number),
    };
  }

  private plan(paused: boolean): RolloutPlan {
    return planRollout({ ...this.input(), ...(paused && { limit: 0 }) });
  }

  /** Waits out the delay between batches. Resolves true if the service has been paused. */
  private async rest(): Promise<boolean> {
    const { job, batches } = this;
    const end = Date.now() + this.policy.delayMs;
    if (this.policy.delayMs > 0) say(job, `waiting ${formatDuration(this.policy.delayMs)} before the next batch`);
    for (;;) {
      await batches.recheck(false);
      if (!this.goal.scaleOnly && (await job.link.paused())) return true;
      if (batches.halted || Date.now() >= end) return false;
      await sleep(Math.min(PAUSE_POLL_MS, end - Date.now()), job.host.signal);
    }
  }

  private async retire(leaving: readonly ReplicaRef[]): Promise<void> {
    const replicas = this.view.replicas.filter(
      ({ id }) => leaving.some((other) => other.id === id) && !this.job.plan.yields.includes(id),
    );
    if (replicas.length === 0) return;
    await this.batches.stop(replicas);
    await discard(this.job, replicas, this.view.replicas);
    await this.refresh();
  }

  private async renumber(): Promise<void> {
    const { job, goal } = this;
    const failed = this.batches.swaps.filter(
      (swap) => swap.failure && this.view.replicas.some((r) => r.id === swap.incoming?.id && !isLive(r)),
    );
    await renumber(
      job,
      namerFor(job.host.project, goal.workload, goal.nameTemplate),
      [...job.plan.yields, ...failed.flatMap((swap) => swap.incoming?.id ?? [])],
      this.batches.failures.length === 0,
    );
  }

  private async giveUp(): Promise<Outcome> {
    const { job, goal, batches } = this;
    const undo = this.policy.keepOld && job.plan.from > 0;
    if (undo) {
      const { policy, order } = choosePolicy(goal.workload, { count: goal.count, data: batches.data }, "rollback");
      const open = batches.swaps.filter((swap) => !swap.closed).reverse();
      for (const [index, swaps] of chunks(open, policy.surge + policy.unavailable).entries()) {
        // Ctrl-C hurries a rollback; it does not stop it.
        if (index > 0) await sleep(policy.delayMs, job.host.signal).catch(() => {});
        say(job, `rolling back ${swaps.map(({ incoming, outgoing }) => (incoming ?? outgoing)?.name).join(", ")}`);
        await batches.putBack(swaps, order === "stop-first");
      }
    }
    await this.refresh();
    await this.renumber();
    return { state: undo ? "rolled-back" : "failed", failures: batches.failures };
  }
}

const startsAny = (batch: readonly Move[]): boolean => batch.some((move) => move.incoming === "new");
