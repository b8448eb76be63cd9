import { COMPLETE, isGlobal, type Outcome, type Task } from "#model";
import { oneShotLimitMs, oneShotTimedOut } from "#targets/shared/one-shots";
import { failure, sleep } from "#util";
import { type Observed, observeService } from "../cluster.ts";
import { activeTasks, hasEnded, hasStarted, oldestFirst, wasCancelled } from "../tasks.ts";
import { specOf } from "../translate/spec.ts";
import { reasonOf, taskLogs, taskOnNode, whyUnplaced } from "./failures.ts";
import { POLL_MS, removeService, report, type ServiceUpdate, submit } from "./submit.ts";
import { msSinceFirstSeen, PLACEMENT_MS } from "./watch.ts";

const isBusy = (job: Observed | undefined): boolean => job !== undefined && activeTasks(job).some(hasStarted);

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
  if (isBusy(earlier)) report(update, "waiting for its last run to finish");
  while (isBusy(earlier)) earlier = await next();
  if (earlier) await removeService(cluster, earlier);

  await submit(cluster, plan.service, () => specOf(goal, 0));
  report(update, "waiting for the job to finish");
  // Swarm forgets all but the last few tries.
  const ended: Task[] = [];
  const firstSeen = new Map<string, number>();
  const stuck = (task: Task): boolean =>
    msSinceFirstSeen(firstSeen, task.ID) > PLACEMENT_MS && Boolean(whyUnplaced(task));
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
    const exhausted = ended.filter((task) => isOutOfTries(task, ended, isGlobal(goal.workload)));
    const failed = [...exhausted, ...active.filter(stuck), ...lost];
    if (failed.length === 0 || isBusy(observed)) continue;
    // Swarm would try an unfinished job again at any later time, with nobody watching.
    await removeService(cluster, observed);
    const failures = failed.map((task) => ({
      replica: taskOnNode(observed, task),
      reason: lost.includes(task) ? "its node was lost, so how far it got is unknown" : reasonOf(task),
      logs: [],
      probes: [],
    }));
    return { state: "failed", failures };
  }
}

/** It has failed, and its restart policy allows no further try. */
function isOutOfTries(task: Task, all: readonly Task[], global: boolean): boolean {
  if (task.Status.State === "complete") return false;
  const { Condition, MaxAttempts } = task.Spec.RestartPolicy ?? {};
  // A job counts its slots from 0, which the API leaves out, and a retry may go to another node.
  const tries = all.filter((other) => (global ? other.NodeID === task.NodeID : other.Slot === task.Slot)).indexOf(task);
  const hopeless = task.Status.State === "rejected" && !wasCancelled(task);
  return Condition === "none" || hopeless || tries >= (MaxAttempts || Infinity);
}
