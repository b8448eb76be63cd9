// Runs a Job's pods until enough have succeeded. They go on without us, and the next run takes them up.

import { setMaxListeners } from "node:events";
import type { Goal, Job, Outcome, Replica, ReplicaFailure, ReplicaRef } from "#model";
import { LABEL, outcomeOf, runs } from "#model";
import { say } from "#rollout/progress";
import { allDone, failure, formatDuration, isProblem, messageOf, plural, sleep, timeLimit } from "#util";
import type { ServiceRun } from "../context.ts";
import { afterLastOutput, followOutput } from "../one-shot.ts";
import { stopReplica } from "../replicas/lifecycle.ts";
import { listReplicas } from "../replicas/list.ts";
import { diagnose } from "../replicas/readiness.ts";
import { removeReplicas } from "../replicas/retire.ts";
import { createPod } from "./create.ts";
import type { PodVersion } from "./identity.ts";
import { startPod } from "./lifecycle.ts";
import { inspectPod, isApp } from "./members.ts";

/** Kubernetes' wait before a second try, which doubles from there. */
const BACKOFF = { firstMs: 10_000, longestMs: 360_000 };

const LOST = "has lost its container";
const OVERDUE = "did not finish within its own activeDeadlineSeconds";

const isAtWork = ({ members = [] }: Replica): boolean =>
  members.some(({ role, state }) => state === "running" && role !== "sidecar" && role !== "sandbox");

export async function runJob(run: ServiceRun, goal: Goal & PodVersion, job: Job): Promise<Outcome> {
  const jobRun = new JobRun(run, goal, job);
  try {
    await jobRun.complete();
    return { state: "complete", failures: [] };
  } catch (error) {
    if (outcomeOf(error).state === "interrupted" || !isProblem(error, "failed")) throw error;
    await jobRun.abandon(isAtWork);
    return { state: "failed", failures: jobRun.failures.toReversed(), error: error.message };
  }
}

class JobRun {
  readonly failures: ReplicaFailure[] = [];
  private failedEarlier = 0;
  private readonly lost = new AbortController();
  private signal: AbortSignal;

  constructor(
    private readonly run: ServiceRun,
    private readonly goal: Goal & PodVersion,
    private readonly job: Job,
  ) {
    this.signal = run.host.signal;
  }

  async complete(): Promise<void> {
    const { host } = this.run;
    const { deadlineMs, parallelism } = this.job;
    const earlier = await this.takeUp();
    const spentMs =
      host.engine.now() - Math.min(host.engine.now(), ...earlier.flatMap((one) => (one.finished ? [] : one.createdAt)));
    const signal = AbortSignal.any([host.signal, this.lost.signal]);
    this.signal = deadlineMs === undefined ? signal : timeLimit(Math.max(1, deadlineMs - spentMs), signal);
    setMaxListeners(0, this.signal);
    const numbers = Array.from({ length: this.goal.count }, (_, index) => index + 1);
    const work = async (): Promise<void> => {
      for (let number = numbers.shift(); number; number = numbers.shift())
        await this.succeed(
          number,
          earlier.findLast((one) => one.number === number),
        );
    };
    const workers = Array.from({ length: Math.min(parallelism, numbers.length) }, work);
    await allDone(workers.map((worker) => worker.catch((error) => this.giveUp(error))));
    this.lost.signal.throwIfAborted();
  }

  private giveUp(error: unknown): void {
    const late = this.signal.aborted && !this.run.host.signal.aborted;
    const limit = formatDuration(this.job.deadlineMs ?? 0);
    this.lost.abort(late ? failure(`It did not finish within activeDeadlineSeconds (${limit}).`) : error);
  }

  /** Resolves with the pods that count for this run, the oldest first, and removes the others. */
  private async takeUp(): Promise<Replica[]> {
    const { host, history, plan } = this.run;
    const forced = history.current().services[plan.service]?.forced ?? {};
    const all = (await listReplicas(host, plan.service)).sort((a, b) => a.createdAt - b.createdAt);
    // After a failure it is run anew, with all its tries.
    const spent = (one: Replica): boolean => history.before?.state === "failed" && !one.finished && !isAtWork(one);
    const own = all.filter((one) => runs(one, this.goal.pinned) && !forced[one.id] && !spent(one));
    const others = all.filter((one) => !own.includes(one));
    // Two migrations at once could do harm, and so could stopping one.
    for (const pod of others.filter(isAtWork)) await this.finish(pod, host.engine.now() / 1000, host.signal);
    await allDone(others.map((pod) => stopReplica(host, pod, {})));
    await removeReplicas(this.run, others);
    this.failedEarlier = own.length - new Set(own.map(({ number }) => number)).size;
    return own;
  }

  private async succeed(number: number, earlier: Replica | undefined): Promise<void> {
    const { run, goal, job } = this;
    if (earlier?.finished) return stopReplica(run.host, earlier, {});
    let pod: ReplicaRef | undefined = earlier;
    for (let started = earlier !== undefined && earlier.state !== "created"; ; started = false) {
      this.signal.throwIfAborted();
      pod ??= await createPod(run, goal, { number, others: [], together: job.parallelism });
      await this.recordStart();
      const reason = await this.attempt(pod, started);
      if (!reason) return say(run, `${pod.name} has succeeded`);
      this.failures.push(await diagnose(run.host, pod, reason));
      run.history.addEvent({ text: `${pod.name} failed: ${reason}`, failed: true });
      const failed = this.failures.length + this.failedEarlier;
      if (failed > job.backoffLimit)
        throw failure(`It failed ${plural(failed, "time")}, and its backoffLimit is ${job.backoffLimit}.`);
      const waitMs = started ? 0 : Math.min(BACKOFF.firstMs * 2 ** (failed - 1), BACKOFF.longestMs);
      say(run, `${pod.name} failed: ${reason}; trying again${waitMs ? ` in ${formatDuration(waitMs)}` : ""}`);
      await sleep(waitMs, this.signal);
      if (!job.inPlace || reason === OVERDUE || reason.includes(LOST)) pod = undefined;
    }
  }

  /** If its pods are then pruned before anyone sees them end, history still shows that it may have done its work. */
  private async recordStart(): Promise<void> {
    const { history, plan } = this.run;
    const { started, current } = history.current().services[plan.service] ?? {};
    if (started !== current) await history.amend(plan.service, (record) => ({ ...record, started: current }));
  }

  /** Resolves with the reason if the pod fails. */
  private async attempt(pod: ReplicaRef, started: boolean): Promise<string | undefined> {
    const { run, job } = this;
    const signal = job.podDeadlineMs ? timeLimit(job.podDeadlineMs, this.signal) : this.signal;
    const since = started ? undefined : await afterLastOutput(run, pod.id);
    let reason: string | undefined;
    try {
      if (!started) say(run, `starting ${pod.name}`);
      signal.throwIfAborted();
      if (!started) await startPod({ ...run.host, signal }, pod, this.goal.workload.pod, false);
      reason = await this.finish(pod, since, signal);
    } catch (error) {
      this.signal.throwIfAborted();
      if (signal.aborted) return this.cutShort(pod);
      if (!isProblem(error, "failed", "refused")) throw error;
      reason = messageOf(error);
    }
    // Its sidecars and its sandbox have done their part.
    await stopReplica(run.host, pod, {});
    return reason;
  }

  private async finish(pod: ReplicaRef, since: number | undefined, signal: AbortSignal): Promise<string | undefined> {
    say(this.run, `waiting for ${pod.name} to finish`);
    const apps = [...(await inspectPod(this.run.host, pod)).values()].filter(isApp);
    const statuses = await allDone(apps.map(({ Id }) => followOutput(this.run, { ...pod, id: Id }, since, signal)));
    const failed = statuses.findIndex((status) => status !== 0);
    const lost = apps.length < this.goal.workload.pod.containers.filter(({ role }) => role === "app").length;
    if (failed < 0) return lost ? LOST : undefined;
    return `container ${apps[failed]?.Config.Labels[LABEL.container]} exited with status ${statuses[failed]}`;
  }

  private async cutShort({ id }: ReplicaRef): Promise<string> {
    await this.abandon((pod) => pod.id === id);
    return OVERDUE;
  }

  /** They are removed, since one that is told to stop may exit with status 0, and would then pass for done. */
  async abandon(which: (pod: Replica) => boolean): Promise<void> {
    const { host, history, plan } = this.run;
    const pods = (await listReplicas(host, plan.service)).filter(which);
    if (pods.length === 0) return;
    const forced = Object.fromEntries(pods.map(({ id }) => [id, "it was stopped"]));
    await history.amend(plan.service, (record) => ({ ...record, forced: { ...record.forced, ...forced } }));
    await allDone(pods.map((pod) => stopReplica(host, pod, {})));
    await removeReplicas(this.run, pods);
  }
}
