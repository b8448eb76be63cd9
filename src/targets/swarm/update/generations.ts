// Chooses the specification for an update, and for putting it back, so that the right tasks are replaced. Pure.
// A generation is a value of `ForceUpdate`: Swarm replaces every task that has another.

import type { Pinned, ServiceRecord, ServiceSpec, SwarmService, TaskSpec } from "#model";
import { hasWorked, SWARM_LABEL, swarmTemplate } from "#model";
import type { Observed } from "../cluster.ts";
import { forcedCause } from "../plan.ts";
import { localData } from "../resources/placement.ts";
import {
  activeTasks,
  hasIdentity,
  isRunning,
  isWanted,
  oldestFirst,
  sameGeneration,
  servingTasks,
  slotOf,
} from "../tasks.ts";
import { HOLD_NS, type Release, specOf, withCount } from "../translate/spec.ts";
import type { ServiceUpdate } from "./submit.ts";

/**
 * What to put back when an update fails: the last revision that worked, at the pace of `rollback_config`, leaving its
 * running tasks alone. Swarm's PreviousSpec will not do, since it may be the last failure.
 */
export function fallbackOf(
  observed: Observed,
  record: ServiceRecord | undefined,
  release: Release,
  wanted: ServiceSpec,
): ServiceSpec | undefined {
  const worked = record?.revisions.filter(hasWorked) ?? [];
  const others = worked.flatMap(({ workload, pinned }) => {
    const { Spec } = observed.service;
    const origin = record?.origin ?? release.origin;
    const running = runningGeneration(observed, pinned);
    const bound = localData(swarmTemplate(pinned).spec, origin.directory).length > 0;
    const dataNode = bound ? (Spec.Labels[SWARM_LABEL.node] ?? release.dataNode) : undefined;
    const count = Spec.Mode.Replicated?.Replicas ?? release.count;
    const spec = specOf({ workload, pinned, origin, count, dataNode }, running ?? Spec.TaskTemplate.ForceUpdate ?? 0);
    return sameGeneration(spec.TaskTemplate, wanted.TaskTemplate) ? [] : { spec, pinned, runs: running !== undefined };
  });
  // With none of them running, only the last can be trusted with the data, and it may be the wanted one itself.
  const last = worked.findLast(({ outcome }) => outcome === "complete");
  const chosen = others.findLast(({ runs }) => runs) ?? others.find(({ pinned }) => pinned === last?.pinned);
  if (!chosen) return undefined;
  const pace = wanted.RollbackConfig;
  const startsFirst = pace?.Order === "start-first" && chosen.spec.UpdateConfig?.Order === "start-first";
  const order = startsFirst ? "start-first" : "stop-first";
  return { ...chosen.spec, UpdateConfig: pace ? { ...pace, Order: order } : chosen.spec.UpdateConfig };
}

/**
 * Whether a task of this specification is starting beside an older one that serves. An update that begins then
 * counts the new task as done, and stops the older one at once.
 */
export function hasStartingReplacement(observed: Observed, spec: TaskSpec): boolean {
  const serving = servingTasks(observed).filter((task) => !sameGeneration(task.Spec, spec));
  return activeTasks(observed)
    .filter((task) => isWanted(task) && !isRunning(task) && sameGeneration(task.Spec, spec))
    .some((task) => serving.some((other) => slotOf(other) === slotOf(task)));
}

/** A `ForceUpdate` that no task has, so that every one is replaced. */
const freshGeneration = ({ service, tasks }: Observed): number =>
  1 + Math.max(service.Spec.TaskTemplate.ForceUpdate ?? 0, ...tasks.map((task) => task.Spec.ForceUpdate ?? 0));

/** The `ForceUpdate` under which the tasks that run the revision are left alone. */
function runningGeneration(observed: Observed, pinned: Pinned): number | undefined {
  const [oldest] = servingTasks(observed)
    .filter((task) => hasIdentity(task.Spec, pinned))
    .sort(oldestFirst);
  return oldest && (oldest.Spec.ForceUpdate ?? 0);
}

export const isHalted = ({ UpdateStatus }: SwarmService): boolean => /paused|rollback/.test(UpdateStatus?.State ?? "");

/** Swarm has this very specification, from a run that was killed, and has not stopped working on it. */
export const isUnderWay = ({ service }: Observed, spec: ServiceSpec): boolean =>
  sameGeneration(service.Spec.TaskTemplate, spec.TaskTemplate) &&
  service.Spec.Labels[SWARM_LABEL.settings] === spec.Labels[SWARM_LABEL.settings] &&
  service.Spec.Mode.Replicated?.Replicas === spec.Mode.Replicated?.Replicas &&
  service.Spec.UpdateConfig?.Delay !== HOLD_NS &&
  !isHalted(service);

export function specForUpdate({ goal, history, plan }: ServiceUpdate, before: Observed | undefined): ServiceSpec {
  if (!before) return specOf(goal, 0);
  if (goal.scaleOnly) return withCount(before.service.Spec, goal.count);
  const forced = goal.force ?? forcedCause(before, history.current().services[plan.service]);
  if (forced) return specOf(goal, freshGeneration(before));
  const live = before.service.Spec.TaskTemplate;
  const running = hasIdentity(live, goal.pinned) ? undefined : runningGeneration(before, goal.pinned);
  const spec = specOf(goal, running ?? live.ForceUpdate ?? 0);
  const onlyWatches = goal.pauseAfter === undefined && isUnderWay(before, spec);
  return !onlyWatches && hasStartingReplacement(before, spec.TaskTemplate)
    ? specOf(goal, freshGeneration(before))
    : spec;
}
