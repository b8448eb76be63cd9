// Follows one service while Swarm works on it, and tells which tasks have failed.

import { type ReplicaFailure, swarmTemplate, type Task, type TaskSpec } from "#model";
import { failure, formatDuration, NS_PER_MS, sleep } from "#util";
import { type Observed, observeService } from "../cluster.ts";
import { nodeName } from "../nodes.ts";
import { sameGeneration, slotOf, taskName, wasCancelled } from "../tasks.ts";
import { isChecked } from "../translate/spec.ts";
import { outputOf, reasonOf, taskOnNode, whyUnplaced } from "./failures.ts";
import { progressOf, type Snapshot } from "./progress.ts";
import { POLL_MS, report, type ServiceUpdate } from "./submit.ts";

/** How long a task may find no node, beyond the time that others need to stop and make room. */
export const PLACEMENT_MS = 20_000;
/** A node reports a task as starting before its container has started. */
const START_MS = 10_000;
/** More cancelled starts than this in one rollout are no accident. */
const MOST_EXCUSED = 5;
const DOCKER_INTERVAL_NS = 30_000 * NS_PER_MS;

/** How long ago `key` was first seen. That is on our own clock, since the nodes' clocks may disagree. */
export function msSinceFirstSeen(firstSeen: Map<string, number>, key: string): number {
  const since = firstSeen.get(key) ?? Date.now();
  firstSeen.set(key, since);
  return Date.now() - since;
}

export class TaskWatch {
  /** By slot. */
  readonly failures = new Map<string, ReplicaFailure>();
  /** The IDs of new tasks whose start the node cancelled. They are not failures, though Swarm counts them as such. */
  readonly excused = new Set<string>();
  private readonly firstSeen = new Map<string, number>();
  private polled = false;

  constructor(
    private readonly update: ServiceUpdate,
    readonly wanted: TaskSpec,
    /** The IDs of the tasks that had ended before the watch began, and of those that are known to run well. */
    private readonly before: { readonly ended: ReadonlySet<string>; readonly stable: ReadonlySet<string> },
    /** As the file states it. */
    private readonly monitorMs?: number,
  ) {}

  /** How long the task has been seen in its present state. */
  ageMs(task: Task): number {
    if (this.before.stable.has(task.ID) && task.Status.State === "running") return Infinity;
    return msSinceFirstSeen(this.firstSeen, `${task.ID} ${task.Status.State}`);
  }

  /** Each call after the first waits a moment. */
  async poll(): Promise<Snapshot> {
    const { cluster, plan, goal } = this.update;
    if (this.polled) await sleep(POLL_MS, cluster.signal);
    this.polled = true;
    const observed = await observeService(cluster, plan.service);
    if (!observed) throw failure("The service was removed by someone else.");
    this.excuseCancelled(observed);
    const progress = progressOf(observed, this.wanted, new Set([...this.before.ended, ...this.excused]));
    for (const task of progress.done) {
      if (this.firstSeen.has(`${task.ID} running`) || this.ageMs(task) === Infinity) continue;
      report(this.update, `${taskName(observed, task)} runs on ${nodeName(observed.nodes, task.NodeID)}`);
    }
    const checked = isChecked(swarmTemplate(goal.pinned));
    const reasons = [
      ...progress.failed.map((task) => [task, reasonOf(task, checked)] as const),
      ...progress.coming.map((task) => [task, this.whyOverdue(task, progress)] as const),
    ];
    for (const [task, reason] of reasons) {
      if (!reason || this.failures.has(slotOf(task))) continue;
      const output = await outputOf(cluster, task);
      this.failures.set(slotOf(task), { replica: taskOnNode(observed, task), reason, ...output });
    }
    return progress;
  }

  private excuseCancelled(observed: Observed): void {
    for (const task of observed.tasks.filter(wasCancelled)) {
      const seen = this.before.ended.has(task.ID) || this.excused.has(task.ID);
      const retried = task.Spec.RestartPolicy?.Condition !== "none";
      if (seen || !retried || !sameGeneration(task.Spec, this.wanted) || this.excused.size >= MOST_EXCUSED) continue;
      this.excused.add(task.ID);
      const name = taskName(observed, task);
      report(this.update, `the node cancelled the start of ${name}, which does not count as a failure`);
    }
  }

  /** With no `monitor` stated, the wait ends when Docker finds the task unhealthy, since Swarm then stops it. */
  private whyOverdue(task: Task, { leaving }: Snapshot): string | undefined {
    const { State } = task.Status;
    const { monitorMs } = this;
    const unplaced = whyUnplaced(task);
    if (unplaced && leaving.length > 0) this.firstSeen.delete(`${task.ID} ${State}`);
    if (unplaced) return this.ageMs(task) > PLACEMENT_MS ? unplaced : undefined;
    if (State !== "starting" || monitorMs === undefined) return undefined;
    const { StartPeriod = 0, Interval = DOCKER_INTERVAL_NS } = task.Spec.ContainerSpec.Healthcheck ?? {};
    const limitMs = StartPeriod / NS_PER_MS + Math.max(2 * monitorMs, Interval / NS_PER_MS) + START_MS;
    return this.ageMs(task) > limitMs ? `was not healthy after ${formatDuration(limitMs)}` : undefined;
  }
}
