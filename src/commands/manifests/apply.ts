// `apply` and `create`: manifests into goals.

import { converge } from "#converge/converge";
import { readObjects, writeObjects } from "#history/objects";
import { KINDS, withKinds, workloadKind } from "#kinds/all";
import { planHooks, withoutHooks } from "#kinds/helm";
import { type AppliedGoal, type ApplyOptions, appliedState, type ObjectRef, qualifiedName } from "#kinds/kind";
import { toStored } from "#kinds/stored/stored-object";
import {
  deploysVersion,
  goalOf,
  hasIngress,
  liveWorkload,
  liveWorkloads,
  manifestOf,
  type ObjectResult,
  type Objects,
  podOf,
  type Replica,
  type Summary,
  stepOf,
  templatedClaims,
  type Workload,
} from "#model";
import type { ChangeRequest, Session } from "#session";
import { type Fault, faultsIn, refuseAll } from "#sources/kubernetes/faults";
import type { Located } from "#sources/kubernetes/place";
import { podSpecAt } from "#sources/kubernetes/pod/template";
import { missingObjects, secretTexts } from "#sources/kubernetes/values";
import { same } from "#util";
import { idleSummary, joined } from "./namespaces.ts";

/** The namespace's stored objects as they will be, and the goals. Throws with every object that cannot be applied here. */
export async function wantedState(
  session: Session,
  all: readonly (Located & ObjectRef)[],
  stored: Objects,
  replicas: readonly Replica[],
): Promise<{ readonly objects: Objects; readonly goals: readonly AppliedGoal[] }> {
  const faults: Fault[] = [];
  const note = (error: unknown): void => void faults.push(...faultsIn(error));
  const objects = { ...stored };
  const usable = all.filter((object) => {
    try {
      const content = object.kind.manifest?.store?.(object);
      if (content) objects[object.key] = toStored(object, content, stored[object.key]);
      session.target.checkObject?.(object);
      return true;
    } catch (error) {
      return note(error);
    }
  });
  session.emit({ type: "mask", values: secretTexts(objects) });
  const complete = all.every((object) => object.service || objects[object.key]);
  const goals: AppliedGoal[] = [];
  for (const kind of KINDS) {
    const own = usable.filter((object) => object.kind === kind);
    try {
      if (own.length > 0)
        goals.push(...((await kind.manifest?.goals?.(own, { session, replicas, objects, goals })) ?? []));
    } catch (error) {
      note(error);
    }
  }
  const withClaims = { ...templatedClaims(goals, new Date().toISOString()), ...objects };
  for (const { at, service } of complete ? usable : []) {
    const pod = podOf(goalOf({ goals }, service)?.workload);
    for (const { trail, text } of pod ? missingObjects(pod, withClaims) : [])
      faults.push(podSpecAt(at).find(trail).fault(`needs ${text}.`));
  }
  refuseAll(faults);
  return { objects: withClaims, goals };
}

export async function applyObjects(
  session: Session,
  located: readonly Located[],
  options: ApplyOptions = {},
): Promise<Summary> {
  const { store, locking, target, flags } = session;
  const before = store.history;
  const [stored, replicas] = await Promise.all([readObjects(locking.records), target.replicas()]);
  const hooks = options.result ? withoutHooks(withKinds(located)) : planHooks(withKinds(located), before, stored);
  const all = hooks.due;
  const wanted = await wantedState(session, all, stored, replicas);
  const [objects, goals] = [wanted.objects, hooks.arrange(wanted.goals)];
  if (hooks.idle.length > 0) {
    const names = hooks.idle.map(({ kind, name }) => qualifiedName(kind, name)).join(", ");
    session.emit({ type: "note", text: `These hooks of Helm's are not due, and are left as they are: ${names}.` });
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
    questions: goals.flatMap(({ question }) => question ?? []),
    async commit() {
      await store.update((history) => hooks.record(history, false));
      await writeObjects(locking.records, objects);
      if (changed.length > 0) await target.updateFiles?.(objects, changed);
    },
    stamp: (name) => ({ cause: options.cause ?? goals.find(({ workload }) => workload.name === name)?.cause }),
  };
  const converges = goals.length > 0 || hasIngress(objects);
  if (!converges && !flags.dryRun) await request.commit?.();
  const first = converges ? await converge(session, request) : idleSummary(session);
  const again = first.result === "ok" ? hooks.repeated(goals) : [];
  const summary = again.length > 0 ? joined(first, await converge(session, { goals: again, removals: {} })) : first;
  for (const { workload, count } of goals.filter(({ startsPaused }) => startsPaused && !flags.dryRun))
    await store.amend(workload.name, (record) => ({ ...record, count, paused: true, state: "paused" }));
  if (summary.result === "ok") await store.update((history) => hooks.record(history, true));
  for (const workload of liveWorkloads(before))
    if (!deploysVersion(stepOf(summary.plan, workload.name)?.action)) mentionOldValues(session, workload, changed);
  return { ...summary, objects: results };
}

function mentionOldValues({ emit, project, target }: Session, workload: Workload, changed: readonly string[]): void {
  const source = workloadKind(workload).staleSource?.(workload, changed, target);
  if (!source) return;
  const name = manifestOf(workload)?.metadata.name;
  const restart = `docker orchestrate rollout restart ${workload.kind.toLowerCase()}/${name} -n ${project}`;
  emit({
    type: "note",
    text: `The pods of ${name} keep the old values of ${source.kind} ${source.name} until \`${restart}\`.`,
  });
}
