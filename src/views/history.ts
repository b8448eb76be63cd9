// A service's revisions.
import type { Commit, FailureRecord, Replica, Revision, ServiceRecord, Workload } from "#model";
import { currentRevision, hasPods, isReady, revisionOf, setName } from "#model";
import type { Session } from "#session";
import { type Column, tableOf } from "./layout.ts";
import { colouredDiff, indent, inert, type Paint } from "./text.ts";

export interface RevisionView extends Pick<Revision, "time" | "user" | "cause" | "commit" | "outcome"> {
  readonly revision: number;
  /** It is the one that was last asked for, whether or not that worked. */
  readonly current: boolean;
  readonly serving: boolean;
  readonly replicaSet: string;
  readonly image: string;
  readonly imageId: string;
  readonly imageDigest?: string;
  readonly failure?: FailureRecord;
}

export interface HistoryView {
  readonly service: string;
  readonly revisions: readonly RevisionView[];
  /** It is a Kubernetes Deployment. */
  readonly deployment?: true;
  /** What kubectl calls the object whose pods these are. */
  readonly object?: string;
  /** With `--revision`: its unified diff from the revision before. */
  readonly diff?: string;
}

/** The revisions of the ready replicas. A service that should have no replica counts its last rollout. */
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
  return record.revisions.map(({ number, time, user, cause, commit, outcome, workload, pinned, failure }) => ({
    revision: number,
    current: number === record.current && record.removed === undefined,
    serving: serving.includes(number),
    time,
    user,
    cause: context.concealer.own(cause),
    commit: commit && { ...commit, subject: context.concealer.own(commit.subject) },
    outcome: abandoned && outcome === "rolling" ? "interrupted" : outcome,
    replicaSet: setName(workload.name, pinned),
    image: workload.image,
    imageId: pinned.imageId,
    imageDigest: pinned.imageDigest,
    failure: failure && {
      ...failure,
      reason: context.concealer.own(failure.reason),
      logs: failure.logs.map(context.concealer.foreign),
    },
  }));
}

const causeText = ({ cause, failure }: RevisionView): string =>
  failure?.responses ? `${cause} (${failure.reason})` : cause;

/** As `git describe --dirty` marks it. */
export const commitText = ({ id, dirty }: Commit): string => `${id.slice(0, 7)}${dirty ? "-dirty" : ""}`;

const COLUMNS: readonly Column<RevisionView>[] = [
  ["REVISION", ({ revision, serving }) => `${revision}${serving ? " *" : ""}`],
  ["TIME", ({ time }) => time.replace(/\.\d+/, "")],
  ["USER", ({ user }) => user],
  ["IMAGE", ({ image }) => image],
  ["COMMIT", ({ commit }) => (commit ? commitText(commit) : "-")],
  ["OUTCOME", ({ outcome }) => outcome],
  ["CHANGE-CAUSE", causeText],
];

/** A project that is not in git gets no column for it. */
const columnsFor = (revisions: readonly RevisionView[]): Column<RevisionView>[] =>
  COLUMNS.filter(([title]) => title !== "COMMIT" || revisions.some(({ commit }) => commit));

export const revisionTable = (revisions: readonly RevisionView[]): string => tableOf(columnsFor(revisions))(revisions);

/** The revisions of all services, oldest first. */
export function projectHistoryText(views: readonly HistoryView[]): string {
  const rows = views
    .flatMap(({ service, revisions }) => revisions.map((revision) => ({ ...revision, service })))
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return tableOf<(typeof rows)[number]>([["SERVICE", ({ service }) => service], ...columnsFor(rows)])(rows);
}

const kubectlRevisionTable = tableOf<RevisionView>([
  ["REVISION", ({ revision }) => revision],
  ["CHANGE-CAUSE", causeText],
]);

export function historyText({ object, revisions, diff }: HistoryView, paint: Paint): string {
  const table = object ? `${object}\n${kubectlRevisionTable(revisions)}` : revisionTable(revisions);
  if (diff === undefined) return table;
  const failures = revisions.flatMap(({ failure }) => {
    if (!failure) return [];
    const { replica, reason, logs } = failure;
    return inert(
      [
        `${replica} failed: ${reason}`,
        ...(logs.length > 0 ? ["Its last output:", indent(logs.join("\n"), 2)] : []),
      ].join("\n"),
    );
  });
  return [table, ...failures, colouredDiff(diff, paint)].join("\n\n");
}

export function historyView(workload: Workload, revisions: readonly RevisionView[]): HistoryView {
  if (!hasPods(workload)) return { service: workload.name, revisions };
  const { kind, metadata } = workload.manifest;
  const group = kind === "Pod" ? "" : kind === "Job" ? ".batch" : ".apps";
  return {
    service: workload.name,
    deployment: true,
    object: `${kind.toLowerCase()}${group}/${metadata.name}`,
    revisions,
  };
}
