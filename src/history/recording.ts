// What a run writes into a service's record before and after its rollout. Pure.
import type { FailureRecord, Goal, History, Outcome, Revision, RolloutState, ServicePlan, ServiceRecord } from "#model";
import { currentRevision, currentWorkload, DEFAULT_HISTORY_LIMIT, isPassive, jobOf, sameConfiguration } from "#model";
import { filterEntries } from "#util";
import { amendRevisions, trimmed, withCurrent, withOutcome, withRevision } from "./revisions.ts";

/** Who makes a new revision, when and why. */
export type Stamp = Pick<Revision, "time" | "user" | "cause" | "commit" | "change" | "added">;

/** Makes the goal the wanted revision. Only a change that starts containers, or waits behind a pause, adds one. */
export function withWanted(
  record: ServiceRecord,
  goal: Goal,
  plan: ServicePlan,
  stamp: Stamp,
  outcome: "rolling" | "pending" | "complete",
): ServiceRecord {
  const { workload, pinned, origin, count } = goal;
  const base = { ...record, count, nameTemplate: goal.nameTemplate, removed: undefined };
  if (!pinned || goal.scaleOnly || goal.follower) return base;
  const fits = record.revisions.filter((revision) => sameConfiguration(revision, { workload, pinned }));
  const current = fits.find(({ number }) => number === record.current);
  const match = current ?? fits.findLast((revision) => revision.outcome === "complete") ?? fits.at(-1);
  const rolls = plan.changed && ["create", "update", "run", "reload"].includes(plan.action);
  const again =
    record.removed !== undefined ||
    (goal.force && (plan.action === "update" || jobOf(workload))) ||
    ["failed", "rolled-back", "undone"].includes(current?.outcome ?? "");
  // A handover of a port that was put back removed the service, so this change adds it anew.
  const readded = current?.added && plan.evicts.length > 0;
  if (!match || (rolls && (!current || again || readded))) {
    return withRevision({ ...base, origin }, { ...stamp, ...(readded && { added: true }), outcome, workload, pinned });
  }
  const updated = { workload, pinned, outcome: match.outcome === "complete" ? match.outcome : outcome };
  const wanted = withCurrent({ ...base, origin }, match.number);
  return amendRevisions(wanted, ({ number }) => number === match.number && updated);
}

const STATE_OF: Readonly<Record<Revision["outcome"], RolloutState>> = {
  rolling: "interrupted",
  interrupted: "interrupted",
  pending: "paused",
  paused: "paused",
  superseded: "interrupted",
  failed: "failed",
  "rolled-back": "rolled-back",
  undone: "complete",
  complete: "complete",
};

/** `inUse` are the numbers of the revisions that still have containers. */
export function withResult(
  record: ServiceRecord,
  goal: Goal,
  outcome: Outcome,
  inUse: readonly number[],
  before: ServiceRecord | undefined,
  failure?: FailureRecord,
): ServiceRecord {
  const { state, finished, readyMs } = outcome;
  // Scaling says nothing of a change that is still unfinished.
  if (isPassive(goal)) {
    const earlier = STATE_OF[currentRevision(record)?.outcome ?? "complete"];
    return { ...record, state: state === "complete" ? earlier : state, forced: goal.follower ? {} : record.forced };
  }
  // An undo that failed has undone nothing.
  const staysComplete = (number: number): boolean =>
    (state === "failed" || state === "rolled-back") &&
    Boolean(before?.revisions.some((old) => old.number === number && old.outcome === "complete"));
  const restored = amendRevisions(record, ({ number }) => staysComplete(number) && { outcome: "complete" });
  const timing = state === "complete" && readyMs !== undefined && { readyMs };
  const paused = record.paused || state === "paused" || undefined;
  const canary = state === "paused" ? record.canary : undefined;
  const failed = amendRevisions(
    restored,
    ({ number, outcome }) => number === record.current && outcome === "rolling" && { failure },
  );
  return trimmed({ ...withOutcome(failed, state), ...timing, finished, paused, canary }, inUse);
}

/** A removed service can be brought back for as many changes as it kept revisions. */
export const withoutForgotten = (history: History): History => ({
  ...history,
  services: filterEntries(history.services, (_, record) => {
    const limit = currentWorkload(record)?.historyLimit ?? DEFAULT_HISTORY_LIMIT;
    return record.removed === undefined || history.changes - Math.abs(record.removed) < limit;
  }),
});
