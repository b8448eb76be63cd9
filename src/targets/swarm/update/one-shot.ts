import type { Task } from "#model/engine-api";
import { COMPLETE, type Outcome } from "#model/events";
import { isGlobal } from "#model/traits";
import { oneShotLimitMs, oneShotTimedOut } from "#targets/shared/one-shots";
import { sleep } from "#util/clock";
import { failure } from "#util/errors";
import { type Observed, observeService } from "../cluster.ts";
import { nodeName } from "../nodes.ts";
import { activeTasks, hasEnded, oldestFirst, taskName, wasCancelled } from "../tasks.ts";
import { specOf } from "../translate/spec.ts";
import { reasonOf, taskLogs, whyUnplaced } from "./failures.ts";
import { report, type ServiceUpdate } from "./follow.ts";
import { POLL_MS, removeService, submit } from "./submit.ts";
import { PLACEMENT_MS } from "./watch.ts";

/** Runs a one-shot as a job, to its end. One that succeeded stays listed until the next run. */
export async function runJob(update: ServiceUpdate): Promise<Outcome> {
  const { cluster, plan, goal } = update;
  const limitMs = oneShotLimitMs(cluster.cli, goal.workload) ?? Infinity;
  const began = Date.now();
  const next = async (): Promise<Observed | undefined> => {
    if (Date.now() - began > limitMs) throw oneShotTimedOut(limitMs);
    await sleep(POLL_MS, cluster.signal);
    return observeService(cluster, plan.service);
  };

  // Two migrations at once could do harm, and so could stopping one.
  let earlier = await observeService(cluster, plan.service);
  const busy = (): boolean =>
    earlier !== undefined && activeTasks(earlier).some(({ Status }) => /^(starting|running)$/.test(Status.State));
  if (busy()) report(update, "waiting for its last run to finish");
  while (busy()) earlier = await next();
  if (earlier) await removeService(cluster, earlier);

  await submit(cluster, plan.service, () => specOf(goal, 0));
  report(update, "waiting for the job to finish");
  // Swarm forgets all but the last few tries.
  const ended: Task[] = [];
  const firstSeen = new Map<string, number>();
  const stuck = (task: Task): boolean => {
    const since = firstSeen.get(task.ID) ?? Date.now();
    firstSeen.set(task.ID, since);
    return Boolean(whyUnplaced(task)) && Date.now() - since > PLACEMENT_MS;
  };
  for (;;) {
    const observed = await next();
    if (!observed) throw failure("The job was removed before it finished.");
    const tasks = observed.tasks.toSorted(oldestFirst);
    for (const task of tasks.filter((one) => hasEnded(one) && !ended.some(({ ID }) => ID === one.ID))) {
      ended.push(task);
      for (const text of await taskLogs(cluster, task)) cluster.emit({ type: "output", service: plan.service, text });
    }
    const completed = ended.filter(({ Status }) => Status.State === "complete").length;
    if (completed >= goal.count) return COMPLETE;
    const active = activeTasks(observed);
    const lost = tasks.filter((task) => !hasEnded(task) && !active.includes(task));
    const failed = [
      ...ended.filter((task) => isSpent(task, ended, isGlobal(goal.workload))),
      ...active.filter(stuck),
      ...lost,
    ];
    if (failed.length === 0 || active.some(({ Status }) => /^(starting|running)$/.test(Status.State))) continue;
    // Swarm would try an unfinished job again whenever it next looks at it, with nobody watching.
    await removeService(cluster, observed);
    const failures = failed.map((task) => ({
      replica: `${taskName(observed, task)} on ${nodeName(observed.nodes, task.NodeID) || "no node"}`,
      reason: lost.includes(task) ? "its node was lost, so how far it got is unknown" : reasonOf(task),
      logs: [],
      probes: [],
    }));
    return { state: "failed", failures };
  }
}

/** It has failed, and its restart policy allows no further try. */
function isSpent(task: Task, all: readonly Task[], global: boolean): boolean {
  if (task.Status.State === "complete") return false;
  const { Condition, MaxAttempts } = task.Spec.RestartPolicy ?? {};
  // A job counts its slots from 0, which the API leaves out, and a retry may go to another node.
  const tries = all.filter((other) => (global ? other.NodeID === task.NodeID : other.Slot === task.Slot)).indexOf(task);
  const hopeless = task.Status.State === "rejected" && !wasCancelled(task);
  return Condition === "none" || hopeless || tries >= (MaxAttempts || Infinity);
}
