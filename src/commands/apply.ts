// `apply` and `create`: manifests into goals.

import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { KINDS, withKinds } from "#kinds/all";
import { type AppliedGoal, type ApplyOptions, qualifiedName } from "#kinds/kind";
import { toStored } from "#kinds/stored-object";
import type { ObjectResult, Summary } from "#model/events";
import { goalOf } from "#model/goal";
import type { History } from "#model/history";
import { deploysVersion, stepOf } from "#model/plan";
import { objectKey, sourcesOf } from "#model/pod";
import { manifestOf, podOf, type Workload } from "#model/workload";
import type { ChangeRequest } from "#session/request";
import type { Session } from "#session/session";
import { liveWorkload, liveWorkloads } from "#session/workloads";
import type { Located } from "#sources/kubernetes/place";
import { secretTexts } from "#sources/kubernetes/values";
import { filterEntries, omit, same } from "#util/data";
import { idleSummary } from "./namespaces.ts";

export async function applyObjects(
  session: Session,
  located: readonly Located[],
  how: ApplyOptions = {},
): Promise<Summary> {
  const { store, locking, target, flags } = session;
  const before = store.history;
  const all = withKinds(located);
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const objects = { ...stored };
  for (const object of all) {
    const [key, content] = [objectKey(object.kind.name, object.name), object.kind.manifest?.store?.(object)];
    if (content) objects[key] = toStored(object, content, stored[key]);
  }
  session.emit({ type: "mask", values: secretTexts(objects) });
  const goals: AppliedGoal[] = [];
  for (const kind of KINDS) {
    const own = all.filter((object) => object.kind === kind);
    if (own.length > 0)
      goals.push(...((await kind.manifest?.goals?.(own, { session, replicas, objects, goals })) ?? []));
  }

  const results = all.map(({ kind, name, at }): ObjectResult => {
    const goal = goalOf({ goals }, kind.manifest?.workloadName?.(name) ?? "");
    const [had, has] = goal
      ? [essence(before, liveWorkload(before, goal.workload.name)), essence(store.history, goal.workload, goal.count)]
      : [stored[objectKey(kind.name, name)], objects[objectKey(kind.name, name)]];
    if (had && how.creates)
      at.in("metadata", "name").refuse(
        `is taken: ${kind.name} ${name} already exists in namespace ${session.project}.`,
        "`docker orchestrate apply` updates it.",
      );
    const result = had && same(had, has) ? "unchanged" : (how.result ?? (had ? "configured" : "created"));
    return { object: qualifiedName(kind, name), result };
  });

  const changed = Object.keys(objects).filter((key) => stored[key] && !same(stored[key]?.values, objects[key]?.values));
  const request: ChangeRequest = {
    goals: goals.map((goal) => (goal.startsPaused ? { ...goal, count: 0 } : goal)),
    removals: {},
    objects,
    async commit() {
      await writeObjects(locking.records, objects);
      if (changed.length > 0) await target.updateFiles?.(objects, changed);
    },
    stamp: (name) => ({ cause: how.cause ?? goals.find(({ workload }) => workload.name === name)?.cause }),
  };
  if (goals.length === 0 && !flags.dryRun) await request.commit?.();
  const summary = goals.length > 0 ? await converge(session, request) : idleSummary(session);
  for (const { workload, count } of goals.filter(({ startsPaused }) => startsPaused && !flags.dryRun))
    await store.amend(workload.name, (record) => ({ ...record, count, paused: true, state: "paused" }));
  for (const workload of liveWorkloads(before))
    if (!deploysVersion(stepOf(summary.plan, workload.name)?.action)) mentionOldValues(session, workload, changed);
  return { ...summary, objects: results };
}

/** What tells a changed workload from an unchanged one. */
function essence({ services }: History, workload: Workload | undefined, count?: number): unknown {
  const manifest = manifestOf(workload);
  if (!workload || !manifest) return undefined;
  const record = services[workload.name];
  // Only pods have a count of their own. On a Swarm, a gateway's is that of the nodes.
  const pods = podOf(workload) && (count ?? record?.count);
  return [
    { ...manifest, spec: omit(manifest.spec ?? {}, "replicas", "paused") },
    workload.image,
    pods,
    Boolean(record?.paused),
  ];
}

/** At most the files of a whole volume change in place. Variables, and files mounted with subPath, never do. */
function mentionOldValues({ emit, project, target }: Session, workload: Workload, changed: readonly string[]): void {
  const pod = podOf(workload);
  if (!pod) return;
  const fixed = pod.containers.flatMap(({ mounts }) => mounts).filter(({ subPath }) => subPath || !target.updateFiles);
  const volumes = filterEntries(pod.volumes, (key) => fixed.some(({ volume }) => volume === key));
  const source = sourcesOf({ ...pod, volumes }).find((each) => changed.includes(objectKey(each.kind, each.name)));
  if (!source) return;
  const restart = `docker orchestrate rollout restart deployment/${workload.name} -n ${project}`;
  emit({
    type: "note",
    text: `The pods of ${workload.name} keep the old values of ${source.kind} ${source.name} until \`${restart}\`.`,
  });
}
