// How far Swarm has come with a service, going by its tasks. Pure.
// Swarm's own UpdateStatus does not cover a new or scaled service, and never gives up on a task that cannot start.

import type { Task, TaskSpec } from "#model";
import { unique } from "#util";
import type { Observed } from "../cluster.ts";
import { isLost } from "../nodes.ts";
import {
  activeTasks,
  hasFailed,
  hasStarted,
  isRunning,
  isWanted,
  oldestFirst,
  sameGeneration,
  slotOf,
} from "../tasks.ts";

export interface Snapshot {
  readonly observed: Observed;
  /** How many slots the service has. */
  readonly slots: number;
  /** The new tasks that run, each alone in its slot. */
  readonly done: readonly Task[];
  /** The new tasks that are on their way. */
  readonly coming: readonly Task[];
  /** The new tasks that have ended by themselves: the first of each slot. */
  readonly failed: readonly Task[];
  /** Tasks that are still shutting down. */
  readonly leaving: readonly Task[];
  /** Older tasks that still serve. */
  readonly old: readonly Task[];
}

/** `past` are the IDs of tasks that had ended before this run, and do not count as its failures. */
export function progressOf(observed: Observed, wanted: TaskSpec, past: ReadonlySet<string>): Snapshot {
  const { service, tasks, nodes } = observed;
  const active = activeTasks(observed);
  const staying = active.filter(isWanted);
  const isNew = (task: Task): boolean => sameGeneration(task.Spec, wanted);
  const ownsSlot = (task: Task): boolean => !staying.some((other) => other !== task && slotOf(other) === slotOf(task));
  const ended = tasks
    .filter((task) => isNew(task) && !past.has(task.ID) && !isLost(nodes, task.NodeID))
    .filter((task) => (hasFailed(task) || task.Status.State === "complete") && task.DesiredState !== "remove")
    .sort(oldestFirst);
  return {
    observed,
    slots: service.Spec.Mode.Replicated?.Replicas ?? Math.max(1, unique([...active, ...ended].map(slotOf)).length),
    done: staying.filter((task) => isNew(task) && isRunning(task) && ownsSlot(task)),
    coming: staying.filter((task) => isNew(task) && !isRunning(task)),
    failed: ended.filter((task) => ended.find((other) => slotOf(other) === slotOf(task)) === task),
    leaving: active.filter((task) => !isWanted(task) && hasStarted(task)),
    old: staying.filter((task) => !isNew(task) && isRunning(task)),
  };
}

export const isComplete = ({ slots, done, coming, leaving, old }: Snapshot): boolean =>
  done.length === slots && coming.length + leaving.length + old.length === 0;
