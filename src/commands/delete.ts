import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { claimVolumeName, type Objects, objectKey, serviceWorkloadName } from "#model/pod";
import { manifestOf } from "#model/workload";
import type { Session } from "#session/session";
import { firstMissing } from "#sources/kubernetes/values";
import { refreshProjections } from "#targets/host/pods/projections";
import { omit } from "#util/data";
import { messageOf, refusal } from "#util/errors";
import { liveWorkload, liveWorkloads } from "./kube-services.ts";
import { idleSummary, type ManifestSummary, resultOf } from "./namespace.ts";

export interface ObjectRef {
  readonly kind: string;
  readonly metadata: { readonly name: string };
}

const workloadName = ({ kind, metadata: { name } }: ObjectRef): string | undefined =>
  kind === "Service" ? serviceWorkloadName(name) : kind === "Deployment" ? name : undefined;

export async function deleteObjects(
  session: Session,
  asked: readonly ObjectRef[],
  ignoreNotFound: boolean,
): Promise<ManifestSummary> {
  const { store, locking, project, target, emit } = session;
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const doomed = asked.filter((object) => {
    const { kind, metadata } = object;
    const name = workloadName(object);
    const workload = name === undefined ? undefined : liveWorkload(store.history, name);
    if (workload && !manifestOf(workload))
      throw refusal(`${name} is a Compose service of project ${project}.`, "Take it out of its file, and deploy.");
    // A delete that was cut short leaves containers of what history has as removed.
    const remains = replicas.some(({ service, members }) => service === name && (members || kind === "Service"));
    const exists = remains || Boolean(workload ?? stored[objectKey(kind, metadata.name)]);
    if (!exists && !ignoreNotFound)
      throw refusal(
        `Namespace ${project} has no ${kind} named ${metadata.name}. Nothing was changed.`,
        "--ignore-not-found deletes the rest.",
      );
    return exists;
  });
  const names = doomed.flatMap((object) => workloadName(object) ?? []);
  const objects = omit(stored, ...doomed.map(({ kind, metadata }) => objectKey(kind, metadata.name)));
  for (const { name, pod } of liveWorkloads(store.history)
    .filter((workload) => workload.kind === "Deployment")
    .filter(({ name }) => !names.includes(name))) {
    const missing = firstMissing(pod, objects);
    if (missing) emit({ type: "warning", text: `Deployment ${name} can make no new pod: it needs ${missing.text}.` });
  }

  const removals = Object.fromEntries(names.map((name) => [name, "deleted"]));
  const summary =
    names.length > 0 ? await converge(session, { goals: [], removals, ownGrace: true }) : idleSummary(session);
  const result = { ...summary, objects: doomed.map((object) => resultOf(object, "deleted")) };
  if (summary.result !== "ok") return result;
  await keepOnly(session, objects);
  for (const { metadata } of doomed.filter(({ kind }) => kind === "PersistentVolumeClaim"))
    emit({
      type: "note",
      text: `The data of claim ${metadata.name} stays in volume ${claimVolumeName(project, metadata.name)}.`,
    });

  // A namespace lasts as long as something runs in it.
  const records = Object.values(store.history.services);
  const vacant = records.every(
    ({ removed, revisions }) => removed !== undefined && revisions.every(({ workload }) => manifestOf(workload)),
  );
  if (names.length > 0 && vacant && (await target.replicas()).length === 0) {
    await target.dismantle();
    await target.end(undefined);
    await store.erase();
  }
  return result;
}

/** Forgets all other ConfigMaps, Secrets and claims, and the copies of their files that no pod reads. */
export async function keepOnly(session: Session, objects: Objects): Promise<void> {
  await writeObjects(session.locking.records, objects);
  await refreshProjections(session, objects, [], session.cli.env.ORCHESTRATE_GATEWAY_IMAGE || undefined).catch(
    (error) =>
      session.emit({
        type: "warning",
        text: `The files of a deleted ConfigMap or Secret are still in their volume: ${messageOf(error)}`,
      }),
  );
}
