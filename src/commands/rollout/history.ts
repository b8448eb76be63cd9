import { liveHolder } from "#history/lock";
import { currentRevision, type Revision, type ServiceRecord } from "#model/history";
import { revisionOf, setName } from "#model/identity";
import { isReady, type Replica } from "#model/replica";
import { podOf } from "#model/workload";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { knownSecrets } from "#session/known-secrets";
import { type Session, withSession } from "#session/session";
import { localInputs, recordOf } from "#session/stored";
import { refusal } from "#util/errors";

export interface HistoryFlags extends ChangeFlags {
  readonly revision?: number;
  readonly showSecrets?: boolean;
}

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

/** A rollout whose process has died still reads `rolling` in history. */
export async function isAbandoned({ locking }: Session, record: ServiceRecord): Promise<boolean> {
  return record.state === "rolling" && (await liveHolder(locking))?.run !== record.run;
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

export function history(context: Context, service: string, flags: HistoryFlags): Promise<HistoryView> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const record = recordOf(session, service);
    const [replicas, abandoned] = await Promise.all([session.target.replicas(), isAbandoned(session, record)]);
    const own = replicas.filter((replica) => replica.service === service);
    const revisions = revisionViews(session, record, own, abandoned);
    const deployment = podOf(record.revision.workload) && true;
    if (!flags.revision) return { service, deployment, revisions };
    const index = record.revisions.findIndex(({ number }) => number === flags.revision);
    const [before, after] = [record.revisions[index - 1], record.revisions[index]];
    if (!after)
      throw refusal(
        `Service ${service} has no revision ${flags.revision}.`,
        `History has ${revisions.map((view) => view.revision).join(", ")}.`,
      );
    const { revisionDiff } = await import("#views/revision-diff");
    const declared = (await localInputs(session)).declared.get(service)?.workload ?? [];
    const others = [declared, record.revisions.map(({ workload }) => workload)].flat();
    const values = [
      ...knownSecrets(session.store.history),
      ...others.flatMap(({ sensitive = [], fromEnvFiles = [] }) => [...sensitive, ...fromEnvFiles]),
    ];
    return {
      service,
      deployment,
      revisions: revisions.slice(index, index + 1),
      diff: revisionDiff(
        before,
        after,
        flags.showSecrets
          ? undefined
          : {
              values: [...values, ...(session.files?.sensitive ?? []), ...(session.files?.fromEnvFiles ?? [])],
              others,
            },
      ),
    };
  });
}
