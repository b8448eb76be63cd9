import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { type ObjectRef, qualifiedName } from "#kinds/kind";
import type { ObjectResult, Summary } from "#model/events";
import { currentWorkload } from "#model/history";
import { type Objects, objectKey } from "#model/pod";
import { ofService } from "#model/replica";
import { manifestOf, podOf } from "#model/workload";
import type { Session } from "#session/session";
import { liveWorkload, liveWorkloads } from "#session/workloads";
import { firstMissing } from "#sources/kubernetes/values";
import { omit } from "#util/data";
import { messageOf, refusal } from "#util/errors";
import { idleSummary } from "./namespaces.ts";

export async function deleteObjects(
  session: Session,
  asked: readonly ObjectRef[],
  ignoreNotFound: boolean,
): Promise<Summary> {
  const { store, locking, project, target, emit } = session;
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const workloadName = ({ kind, name }: ObjectRef): string => kind.manifest?.workloadName?.(name) ?? "";
  const existing = asked.filter((object) => {
    const { kind, name } = object;
    const record = store.history.services[workloadName(object)];
    const workload = liveWorkload(store.history, workloadName(object));
    if (workload && !manifestOf(workload))
      throw refusal(`${name} is a Compose service of project ${project}.`, "Take it out of its file, and deploy.");
    // A delete that was cut short leaves containers of what history has as removed.
    const remains = ofService(replicas, workloadName(object)).some(
      ({ members }) => members || manifestOf(currentWorkload(record)),
    );
    const exists = remains || Boolean(workload ?? stored[objectKey(kind.name, name)]);
    if (!exists && !ignoreNotFound)
      throw refusal(
        `Namespace ${project} has no ${kind.name} named ${name}. Nothing was changed.`,
        "--ignore-not-found deletes the rest.",
      );
    return exists;
  });
  const names = existing.map(workloadName).filter(Boolean);
  const objects = omit(stored, ...existing.map(({ kind, name }) => objectKey(kind.name, name)));
  for (const workload of liveWorkloads(store.history).filter(({ name }) => !names.includes(name))) {
    const pod = podOf(workload);
    const missing = pod && firstMissing(pod, objects);
    if (missing)
      emit({
        type: "warning",
        text: `${workload.kind} ${workload.name} can make no new pod: it needs ${missing.text}.`,
      });
  }

  const removals = Object.fromEntries(names.map((name) => [name, "deleted"]));
  const summary =
    names.length > 0 ? await converge(session, { goals: [], removals, ownGrace: true }) : idleSummary(session);
  const results = existing.map(
    ({ kind, name }): ObjectResult => ({ object: qualifiedName(kind, name), result: "deleted" }),
  );
  if (summary.result !== "ok") return { ...summary, objects: results };

  await keepOnly(session, objects);
  for (const text of existing.flatMap(({ kind, name }) => kind.manifest?.deletionNote?.(project, name) ?? []))
    emit({ type: "note", text });
  // A namespace lasts as long as something runs in it.
  const vacant = Object.values(store.history.services).every(
    ({ removed, revisions }) => removed !== undefined && revisions.every(({ workload }) => manifestOf(workload)),
  );
  if (names.length > 0 && vacant && (await target.replicas()).length === 0) await dismantle(session);
  return { ...summary, objects: results };
}

/** Forgets all other stored objects, and the copies of their files that no pod reads. */
export async function keepOnly({ locking, target, emit }: Session, objects: Objects): Promise<void> {
  await writeObjects(locking.records, objects);
  await target.updateFiles?.(objects, []).catch((error) =>
    emit({
      type: "warning",
      text: `The files of a deleted ConfigMap or Secret are still in their volume: ${messageOf(error)}`,
    }),
  );
}

export async function dismantle({ target, store }: Session): Promise<void> {
  await target.dismantle();
  await target.end(undefined);
  await store.erase();
}
