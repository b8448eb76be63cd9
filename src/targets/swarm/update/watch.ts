// Follows one service while Swarm works on it, and tells which tasks have failed.

import { randomBytes } from "node:crypto";
import type { ServiceSpec, Task, TaskSpec } from "#model/engine-api";
import type { ReplicaFailure } from "#model/events";
import { sleep } from "#util/clock";
import { formatDuration, NS_PER_MS } from "#util/duration";
import { failure } from "#util/errors";
import { type Cluster, type Observed, observeService } from "../cluster.ts";
import { SWARM_LABEL } from "../labels.ts";
import { nodeName } from "../nodes.ts";
import { sameGeneration, slotOf, taskName, wasCancelled } from "../tasks.ts";
import { failureOf, reasonOf, whyUnplaced } from "./failures.ts";
import { progressOf, type TaskProgress } from "./progress.ts";
import { POLL_MS } from "./submit.ts";

/** How long a task may find no node, beyond the time that others need to stop and make room. */
export const PLACEMENT_MS = 20_000;
/** A node reports a task as starting before its container has started. */
const START_MS = 10_000;
/** More cancelled starts than this in one rollout are no accident. */
const MOST_EXCUSED = 5;
const DOCKER_INTERVAL_NS = 30_000 * NS_PER_MS;

export interface Snapshot extends TaskProgress {
  readonly observed: Observed;
}

export const nudged = (spec: ServiceSpec): ServiceSpec => ({
  ...spec,
  Labels: { ...spec.Labels, [SWARM_LABEL.nudge]: randomBytes(4).toString("hex") },
});

export class TaskWatch {
  /** By place. */
  readonly failures = new Map<string, ReplicaFailure>();
  /** The IDs of new tasks whose start the node cancelled. They are not failures, though Swarm counts them as such. */
  readonly excused = new Set<string>();
  /** On our own clock, since the nodes' clocks may disagree. */
  private readonly firstSeen = new Map<string, number>();
  private looked = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly name: string,
    readonly wanted: TaskSpec,
    private readonly setting: {
      /** The IDs of the tasks that had ended, and of those that ran, before this run. */
      readonly past: ReadonlySet<string>;
      readonly known: ReadonlySet<string>;
      readonly checked: boolean;
      /** As the file states it. */
      readonly monitorMs?: number;
      readonly say: (text: string) => void;
    },
  ) {}

  /** How long the task has been seen in its present state. */
  ageMs(task: Task): number {
    if (this.setting.known.has(task.ID) && task.Status.State === "running") return Infinity;
    const key = `${task.ID} ${task.Status.State}`;
    if (!this.firstSeen.has(key)) this.firstSeen.set(key, Date.now());
    return Date.now() - (this.firstSeen.get(key) ?? 0);
  }

  /** Each look after the first waits a moment. */
  async look(): Promise<Snapshot> {
    if (this.looked) await sleep(POLL_MS, this.cluster.signal);
    this.looked = true;
    const observed = await observeService(this.cluster, this.name);
    if (!observed) throw failure("The service was removed by someone else.");
    this.excuseCancelled(observed);
    const progress = progressOf(observed, this.wanted, new Set([...this.setting.past, ...this.excused]));
    for (const task of progress.done) {
      if (this.firstSeen.has(`${task.ID} running`) || this.ageMs(task) === Infinity) continue;
      this.setting.say(`${taskName(observed, task)} runs on ${nodeName(observed.nodes, task.NodeID)}`);
    }
    const blamed = [
      ...progress.failed.map((task) => [task, reasonOf(task, this.setting.checked)] as const),
      ...progress.coming.map((task) => [task, this.overdue(task, progress)] as const),
    ];
    for (const [task, reason] of blamed) {
      if (reason && !this.failures.has(slotOf(task)))
        this.failures.set(slotOf(task), await failureOf(this.cluster, observed, task, reason));
    }
    return { ...progress, observed };
  }

  private excuseCancelled(observed: Observed): void {
    for (const task of observed.tasks.filter(wasCancelled)) {
      const seen = this.setting.past.has(task.ID) || this.excused.has(task.ID);
      const retried = task.Spec.RestartPolicy?.Condition !== "none";
      if (seen || !retried || !sameGeneration(task.Spec, this.wanted) || this.excused.size >= MOST_EXCUSED) continue;
      this.excused.add(task.ID);
      this.setting.say(
        `the node cancelled the start of ${taskName(observed, task)}, which does not count as a failure`,
      );
    }
  }

  /** With no `monitor` stated, Docker's own verdict on a health check ends the wait, as Swarm then stops the task. */
  private overdue(task: Task, { leaving }: TaskProgress): string | undefined {
    const { State } = task.Status;
    const { monitorMs } = this.setting;
    const unplaced = whyUnplaced(task);
    if (unplaced && leaving.length > 0) this.firstSeen.delete(`${task.ID} ${State}`);
    if (unplaced) return this.ageMs(task) > PLACEMENT_MS ? unplaced : undefined;
    if (State !== "starting" || monitorMs === undefined) return undefined;
    const { StartPeriod = 0, Interval = DOCKER_INTERVAL_NS } = task.Spec.ContainerSpec.Healthcheck ?? {};
    const limitMs = StartPeriod / NS_PER_MS + Math.max(2 * monitorMs, Interval / NS_PER_MS) + START_MS;
    return this.ageMs(task) > limitMs ? `was not healthy after ${formatDuration(limitMs)}` : undefined;
  }
}
