// `apply` and `create`: manifests into goals.

import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { KINDS, withKinds, workloadKind } from "#kinds/all";
import { type AppliedGoal, type ApplyOptions, appliedState, qualifiedName } from "#kinds/kind";
import { toStored } from "#kinds/stored/stored-object";
import { deploysVersion, goalOf, hasIngress, type ObjectResult, type Summary, stepOf, type Workload } from "#model";
import { type ChangeRequest, liveWorkload, liveWorkloads, type Session } from "#session";
import type { Located } from "#sources/kubernetes/place";
import { secretTexts } from "#sources/kubernetes/values";
import { same } from "#util";
import { idleSummary } from "./namespaces.ts";

export async function applyObjects(
  session: Session,
  located: readonly Located[],
  options: ApplyOptions = {},
): Promise<Summary> {
  const { store, locking, target, flags } = session;
  const before = store.history;
  const all = withKinds(located);
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const objects = { ...stored };
  for (const object of all) {
    const content = object.kind.manifest?.store?.(object);
    if (content) objects[object.key] = toStored(object, content, stored[object.key]);
  }
  session.emit({ type: "mask", values: secretTexts(objects) });
  const goals: AppliedGoal[] = [];
  for (const kind of KINDS) {
    const own = all.filter((object) => object.kind === kind);
    if (own.length > 0)
      goals.push(...((await kind.manifest?.goals?.(own, { session, replicas, objects, goals })) ?? []));
  }

  const results = all.map(({ kind, name, key, service, at }): ObjectResult => {
    const goal = goalOf({ goals }, service);
    const had = goal ? appliedState(before, liveWorkload(before, service)) : stored[key];
    const has = goal ? appliedState(store.history, goal.workload, goal.count) : objects[key];
    if (had && options.creates)
      at.in("metadata", "name").refuse(
        `is taken: ${kind.name} ${name} already exists in namespace ${session.project}.`,
        "`docker orchestrate apply` updates it.",
      );
    const result = had && same(had, has) ? "unchanged" : (options.result ?? (had ? "configured" : "created"));
    return { object: qualifiedName(kind, name), result };
  });

  const changed = Object.keys(objects).filter((key) => stored[key] && !same(stored[key]?.values, objects[key]?.values));
  const request: ChangeRequest = {
    goals: goals.map((goal) => (goal.startsPaused ? { ...goal, count: 0 } : goal)),
    removals: {},
    objects,
    applied: Object.fromEntries(all.map(({ key, at }) => [key, at])),
    async commit() {
      await writeObjects(locking.records, objects);
      if (changed.length > 0) await target.updateFiles?.(objects, changed);
    },
    stamp: (name) => ({ cause: options.cause ?? goals.find(({ workload }) => workload.name === name)?.cause }),
  };
  const converges = goals.length > 0 || hasIngress(objects);
  if (!converges && !flags.dryRun) await request.commit?.();
  const summary = converges ? await converge(session, request) : idleSummary(session);
  for (const { workload, count } of goals.filter(({ startsPaused }) => startsPaused && !flags.dryRun))
    await store.amend(workload.name, (record) => ({ ...record, count, paused: true, state: "paused" }));
  for (const workload of liveWorkloads(before))
    if (!deploysVersion(stepOf(summary.plan, workload.name)?.action)) mentionOldValues(session, workload, changed);
  return { ...summary, objects: results };
}

function mentionOldValues({ emit, project, target }: Session, workload: Workload, changed: readonly string[]): void {
  const source = workloadKind(workload).staleSource?.(workload, changed, target);
  if (!source) return;
  const restart = `docker orchestrate rollout restart deployment/${workload.name} -n ${project}`;
  emit({
    type: "note",
    text: `The pods of ${workload.name} keep the old values of ${source.kind} ${source.name} until \`${restart}\`.`,
  });
}
