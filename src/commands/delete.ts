import { readObjects, writeObjects } from "../history/objects.ts";
import { refreshProjections } from "../host/pod-projections.ts";
import { firstMissing } from "../kubernetes/values.ts";
import { omit } from "../model/data.ts";
import { messageOf, refusal } from "../model/errors.ts";
import { claimVolumeName, type Objects, objectKey, serviceWorkloadName } from "../model/pod.ts";
import { converge } from "./converge.ts";
import { liveWorkload, liveWorkloads } from "./kube-services.ts";
import { idleSummary, type ManifestSummary, resultOf } from "./namespace.ts";
import type { Session } from "./session.ts";

export interface Doomed {
  readonly kind: string;
  readonly metadata: { readonly name: string };
}

const workloadName = ({ kind, metadata: { name } }: Doomed): string | undefined =>
  kind === "Service" ? serviceWorkloadName(name) : kind === "Deployment" ? name : undefined;

export async function deleteObjects(
  session: Session,
  asked: readonly Doomed[],
  ignoreNotFound: boolean,
): Promise<ManifestSummary> {
  const { journal, locking, project, target, emit } = session;
  const [stored, replicas] = await Promise.all([readObjects(locking.shelf), target.replicas()]);
  const doomed = asked.filter((object) => {
    const { kind, metadata } = object;
    const name = workloadName(object);
    const workload = name === undefined ? undefined : liveWorkload(journal.history, name);
    if (workload && !workload.manifest)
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
  for (const { name, pod } of liveWorkloads(journal.history).filter(({ name }) => !names.includes(name))) {
    const missing = pod && firstMissing(pod, objects);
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
  const records = Object.values(journal.history.services);
  const vacant = records.every(
    ({ removed, revisions }) => removed !== undefined && revisions.every(({ workload }) => workload.manifest),
  );
  if (names.length > 0 && vacant && (await target.replicas()).length === 0) {
    await target.dismantle();
    await target.end(undefined);
    await journal.erase();
  }
  return result;
}

/** Forgets all other ConfigMaps, Secrets and claims, and the copies of their files that no pod reads. */
export async function keepOnly(session: Session, objects: Objects): Promise<void> {
  await writeObjects(session.locking.shelf, objects);
  await refreshProjections(session, objects, [], session.cli.env.ORCHESTRATE_GATEWAY_IMAGE || undefined).catch(
    (error) =>
      session.emit({
        type: "warning",
        text: `The files of a deleted ConfigMap or Secret are still in their volume: ${messageOf(error)}`,
      }),
  );
}
