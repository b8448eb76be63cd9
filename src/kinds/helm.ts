// Helm's hooks, which `helm template` prints along with the rest of a chart.

import { currentRevision, fileDigest, type Goal, type History, type Release } from "#model";
import { liveWorkload } from "#session";
import type { Located, Place } from "#sources/kubernetes/place";
import { canonical, same } from "#util";
import type { ObjectRef } from "./kind.ts";

const RUN_BY_APPLY = /^(pre|post)-(install|upgrade)$/;

const annotation = (at: Place, key: string): string[] =>
  String(at.in("metadata", "annotations", key).value ?? "")
    .split(",")
    .flatMap((word) => word.trim().toLowerCase() || []);

export const hookEvents = (at: Place): string[] => annotation(at, "helm.sh/hook");

/** It is for `helm test`, `helm rollback` or `helm uninstall`. */
export const isLeftOutHook = (at: Place): boolean =>
  hookEvents(at).length > 0 && !hookEvents(at).some((event) => RUN_BY_APPLY.test(event));

type Member = Located & ObjectRef;

const isHook = ({ at }: Located): boolean => hookEvents(at).length > 0;

/** What an apply has to do about the hooks among its objects. */
export interface HookPlan<T> {
  /** All but the hooks that are not due. */
  readonly due: readonly T[];
  readonly idle: readonly T[];
  /** Puts the goals in the hooks' order, and has those run again that last ran for an earlier event. */
  arrange<G extends Goal>(goals: readonly G[]): G[];
  /** Records that the event has begun, or is done. */
  record(history: History, done: boolean): History;
}

/** An apply is an install if none of its workloads exists, an upgrade if anything in it has changed, and else neither. */
function releaseOf(objects: readonly Member[], before: Release | undefined, history: History): Release {
  const digest = fileDigest(history.key, canonical(objects.map(({ manifest }) => manifest)));
  const services = objects.flatMap((object) => (isHook(object) ? [] : object.service || []));
  const absent = services.length > 0 ? !services.some((name) => liveWorkload(history, name)) : !before;
  // One that failed is carried on, so that no hook is lost and none is repeated.
  if (before?.event === "install" && !before.done) return { ...before, digest };
  if (before?.digest === digest && !absent) return before;
  return { event: absent ? "install" : "upgrade", digest, since: history.changes };
}

/** An edit of one object is no event of its release. */
export const withoutHooks = <T>(due: readonly T[]): HookPlan<T> => ({
  due,
  idle: [],
  arrange: (goals) => [...goals],
  record: (stored) => stored,
});

export function planHooks<T extends Member>(objects: readonly T[], history: History): HookPlan<T> {
  if (!objects.some(isHook)) return withoutHooks(objects);
  const labels = objects.map(({ manifest }) => manifest.metadata.labels ?? {});
  const name = labels.flatMap((one) => one["app.kubernetes.io/instance"] ?? one.release ?? [])[0] ?? "";
  const release = releaseOf(
    objects,
    Object.hasOwn(history.releases ?? {}, name) ? history.releases?.[name] : undefined,
    history,
  );
  const weight = ({ at }: Located): number => Number.parseInt(annotation(at, "helm.sh/hook-weight")[0] ?? "", 10) || 0;
  const hooksOf = (phase: string): T[] =>
    objects
      .filter(({ at }) => !release.done && hookEvents(at).includes(`${phase}-${release.event}`))
      .sort((a, b) => weight(a) - weight(b) || (a.name < b.name ? -1 : 1));
  const pre = hooksOf("pre");
  const post = hooksOf("post").filter((hook) => !pre.includes(hook));
  const due = objects.filter((object) => !isHook(object) || pre.includes(object) || post.includes(object));
  const stages = [...pre.map((hook) => [hook]), due.filter((one) => !isHook(one)), ...post.map((hook) => [hook])]
    .map((stage) => stage.flatMap(({ service }) => service || []))
    .filter((stage) => stage.length > 0);
  return {
    due,
    idle: objects.filter((object) => !due.includes(object)),
    arrange: (goals) =>
      goals.map((goal) => {
        const { name: service, oneShot } = goal.workload;
        const after = stages[stages.findIndex((stage) => stage.includes(service)) - 1];
        const phase = pre.some((hook) => hook.service === service)
          ? "pre"
          : post.some((hook) => hook.service === service) && "post";
        const last = currentRevision(history.services[service]);
        const again = phase && oneShot && last && last.change <= release.since;
        return { ...goal, after, ...(again && { force: `Helm's ${phase}-${release.event} hook`, pinned: undefined }) };
      }),
    record(stored, done) {
      const next = done ? { ...release, done } : release;
      return same(stored.releases?.[name], next)
        ? stored
        : { ...stored, releases: { ...stored.releases, [name]: next } };
    },
  };
}
