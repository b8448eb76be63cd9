import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { workloadKind } from "#kinds/all";
import { hookEvents } from "#kinds/helm";
import { type ObjectRef, qualifiedName } from "#kinds/kind";
import {
  currentWorkload,
  hasIngress,
  liveWorkload,
  liveWorkloads,
  manifestOf,
  type ObjectResult,
  type Objects,
  objectKey,
  type Summary,
} from "#model";
import { hasAppliedReplicas, hasOnlyDeleted, type Session } from "#session";
import type { Located } from "#sources/kubernetes/place";
import { messageOf, omit, refusal, unique } from "#util";
import { idleSummary } from "./namespaces.ts";

export async function deleteObjects(
  session: Session,
  asked: readonly (ObjectRef & Partial<Located>)[],
  ignoreNotFound: boolean,
): Promise<Summary> {
  const { store, locking, project, target, emit } = session;
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const existing = asked.filter(({ kind, name, key, service, at }) => {
    const workload = liveWorkload(store.history, service);
    if (workload) workloadKind(workload).checkDelete?.(project, name);
    // Several kinds name their workloads alike.
    const isOther = (manifestOf(currentWorkload(store.history.services[service]))?.kind ?? kind.name) !== kind.name;
    const exists = !isOther && (workload || stored[key] || hasAppliedReplicas(store.history, replicas, service));
    // A hook of Helm's exists only if its event has come.
    if (!exists && !ignoreNotFound && !(at && hookEvents(at).length > 0))
      throw refusal(
        `Namespace ${project} has no ${kind.name} named ${name}. Nothing was changed.`,
        "--ignore-not-found deletes the rest.",
      );
    return exists;
  });
  const names = existing.flatMap(({ service }) => service || []);
  const objects = omit(stored, ...existing.map(({ key }) => key));
  for (const workload of liveWorkloads(store.history).filter(({ name }) => !names.includes(name))) {
    const missing = workloadKind(workload).missingObject?.(workload, objects);
    if (missing)
      emit({ type: "warning", text: `${workload.kind} ${workload.name} can make no new pod: it needs ${missing}.` });
  }

  const removals = Object.fromEntries(names.map((name) => [name, "deleted"]));
  const summary =
    names.length > 0 || hasIngress(stored)
      ? await converge(session, {
          goals: [],
          removals,
          objects,
          questions: certificateQuestions(stored, objects),
          ownGrace: true,
        })
      : idleSummary(session);
  const results = existing.map(
    ({ kind, name }): ObjectResult => ({ object: qualifiedName(kind, name), result: "deleted" }),
  );
  if (summary.result !== "ok") return { ...summary, objects: results };

  await keepOnly(session, objects);
  for (const text of existing.flatMap(({ kind, name }) => kind.manifest?.deletionNote?.(project, name) ?? []))
    emit({ type: "note", text });
  // A namespace lasts as long as something runs in it.
  if (names.length > 0 && hasOnlyDeleted(store.history) && (await target.replicas()).length === 0)
    await dismantle(session);
  return { ...summary, objects: results };
}

/** A host whose Secret is missing gets its certificate from an authority, which tells the world its name. */
const certificateQuestions = (before: Objects, after: Objects): string[] =>
  unique(
    Object.values(after).flatMap(({ routes = [], metadata }) =>
      routes.flatMap(({ host, tls }) => {
        const key = objectKey("Secret", tls?.secret ?? "");
        return before[key] && !after[key]
          ? `Ingress ${metadata.name} has the certificate of ${host} from Secret ${tls?.secret}. Without that, an automatic one would be ordered.`
          : [];
      }),
    ),
  );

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
