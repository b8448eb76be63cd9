// What history says of a service once its step has begun. Pure, but for the time and user that come in as arguments.

import { type Stamp, withWanted } from "#history/recording";
import { newRecord, trimmed, withRecord } from "#history/revisions";
import type { Assessment, Goal, History, Replica, ServicePlan, ServiceRecord } from "#model";
import { goalOf, isBuilt, isLive, lastRun, ofService, revisionOf, sameImage, stepOf } from "#model";
import { forcedReplicas } from "#plan/changes";
import type { ChangeRequest } from "#session";
import { same, unique } from "#util";

/** A run's plans. `wanted` is what is to be recorded, and `final` what is to be done. They differ for paused services. */
export interface RunPlan {
  readonly request: ChangeRequest;
  readonly wanted: Assessment;
  readonly final: Assessment;
  /** History before the run. */
  readonly before: History;
}

export interface Author {
  readonly time: string;
  readonly user: string;
  /** The lock's name for the run. */
  readonly run?: string;
  readonly message?: string;
}

/** The numbers of the revisions that the replicas run. */
export const revisionsInUse = (record: ServiceRecord, replicas: readonly Replica[]): number[] =>
  unique(replicas.flatMap((replica) => revisionOf(replica, record)?.number ?? []));

/** Whether the goal has another image than the one that last worked, and the project builds that image. */
function bringsBuild({ workload, pinned }: Goal, record: ServiceRecord | undefined, { goals }: Assessment): boolean {
  const former = lastRun(record)?.pinned;
  return isBuilt(workload.image, goals) && !(former && pinned && sameImage(former, pinned));
}

/** History with the step's goal recorded. The very same object if that changes nothing. */
export function withStepBegun(
  history: History,
  step: ServicePlan,
  { request, wanted, final, before }: RunPlan,
  { time, user, run, message }: Author,
): History {
  const { service } = step;
  const stored = history.services[service];
  const goal = goalOf(wanted, service);
  const change = before.changes + 1;
  if (!goal) {
    const removed = request.undoes ? -change : change;
    return stored
      ? { ...withRecord(history, service, { ...stored, removed, state: "rolling", run }), changes: change }
      : history;
  }
  if (!stored && !goal.pinned) return history;

  const plan = stepOf(wanted.plan, service) ?? step;
  const given = request.stamp?.(service);
  const isNew =
    !stored || stored.removed !== undefined || stored.revisions.every((old) => old.added && old.outcome !== "complete");
  const joins = isNew && final.replicas.some((replica) => isLive(replica) && replica.service !== service);
  const built = bringsBuild(goal, stored, wanted);
  const subject = built ? given?.commit?.subject : undefined;
  // A deploy that builds nothing new leaves the code of the earlier commit running.
  const keepsCode = !built && !given?.cause && isBuilt(goal.workload.image, wanted.goals);
  const stamp: Stamp = {
    time,
    user,
    cause: message ?? given?.cause ?? (subject || plan.causes.join("; ") || "first deploy"),
    commit: keepsCode ? lastRun(stored)?.commit : given?.commit,
    change: given?.change ?? change,
    added: given?.change !== undefined ? given.added : joins || undefined,
  };
  const idle = step.action === "skip";
  const start = stored ?? newRecord(goal.origin);
  const amended = { ...(request.amend?.(service, start) ?? start), ...wanted.findings[service] };
  let record = withWanted(amended, goal, plan, stamp, step.held ? "pending" : idle ? "complete" : "rolling");
  const replicas = ofService(final.replicas, service);
  const forced = forcedReplicas(replicas, stored, goal.force, goal.goesBack);
  if (!idle) record = { ...record, forced, state: "rolling", run };
  else if (step.held) record = trimmed({ ...record, forced, state: "paused" }, revisionsInUse(record, replicas));
  else if (!goal.scaleOnly) record = trimmed({ ...record, forced: {}, state: "complete", canary: undefined }, []);
  if (same(record, stored)) return history;
  const counts = record.revisions.some((revision) => revision.change === change);
  return { ...withRecord(history, service, record), changes: counts ? change : history.changes };
}
