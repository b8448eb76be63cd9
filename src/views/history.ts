// A service's revisions.
import { currentRevision, type Revision, type ServiceRecord } from "#model/history";
import { revisionOf, setName } from "#model/identity";
import { isReady, type Replica } from "#model/replica";
import { podOf } from "#model/workload";
import type { Session } from "#session/session";
import type { LiveRecord } from "#session/stored";
import { columns } from "./layout.ts";
import { colouredDiff, type Paint } from "./text.ts";

export interface RevisionView extends Pick<Revision, "time" | "user" | "cause" | "outcome"> {
  readonly revision: number;
  /** It is the one that was last asked for, whether or not that worked. */
  readonly current: boolean;
  readonly serving: boolean;
  readonly replicaSet: string;
  readonly image: string;
  readonly imageId: string;
  readonly imageDigest?: string;
}

export interface HistoryView {
  readonly service: string;
  readonly revisions: readonly RevisionView[];
  /** It is a Kubernetes Deployment. */
  readonly deployment?: true;
  /** With `--revision`: its unified diff from the revision before. */
  readonly diff?: string;
}

/** The revisions of the ready replicas. A service that is meant to have none is served by its last rollout. */
function servingRevisions(record: ServiceRecord, replicas: readonly Replica[]): (number | undefined)[] {
  const current = currentRevision(record);
  if (record.count === 0 || record.finished || current?.workload.oneShot)
    return record.removed === undefined && current?.outcome === "complete" ? [current.number] : [];
  // After a restart that failed, two revisions fit the old replicas.
  const worked = { ...record, revisions: record.revisions.filter(({ outcome }) => outcome === "complete") };
  return replicas
    .filter(isReady)
    .map((replica) => (revisionOf(replica, worked) ?? revisionOf(replica, record))?.number);
}

export function revisionViews(
  { context }: Session,
  record: ServiceRecord,
  replicas: readonly Replica[],
  abandoned: boolean,
): RevisionView[] {
  const serving = servingRevisions(record, replicas);
  return record.revisions.map(({ number, time, user, cause, outcome, workload, pinned }) => ({
    revision: number,
    current: number === record.current && record.removed === undefined,
    serving: serving.includes(number),
    time,
    user,
    cause: context.concealer.own(cause),
    outcome: abandoned && outcome === "rolling" ? "interrupted" : outcome,
    replicaSet: setName(workload.name, pinned),
    image: workload.image,
    imageId: pinned.imageId,
    imageDigest: pinned.imageDigest,
  }));
}

export const revisionTable = (revisions: readonly RevisionView[]): string =>
  columns(revisions, [
    ["REVISION", ({ revision, serving }) => `${revision}${serving ? " *" : ""}`],
    ["TIME", ({ time }) => time.replace(/\.\d+/, "")],
    ["USER", ({ user }) => user],
    ["IMAGE", ({ image }) => image],
    ["OUTCOME", ({ outcome }) => outcome],
    ["CHANGE-CAUSE", ({ cause }) => cause],
  ]);

export const historyText = ({ service, deployment, revisions, diff }: HistoryView, paint: Paint): string =>
  [
    deployment
      ? `deployment.apps/${service}\n${columns(revisions, [
          ["REVISION", ({ revision }) => revision],
          ["CHANGE-CAUSE", ({ cause }) => cause],
        ])}`
      : revisionTable(revisions),
    ...(diff === undefined ? [] : [colouredDiff(diff, paint)]),
  ].join("\n\n");

export const historyView = (
  { revision }: LiveRecord,
  revisions: readonly RevisionView[],
  diff?: string,
): HistoryView => ({
  service: revision.workload.name,
  deployment: podOf(revision.workload) && true,
  revisions,
  diff,
});
