// Helm's hooks, which `helm template` prints along with the rest of a chart.

import {
  currentRevision,
  fileDigest,
  type Goal,
  goalOf,
  type History,
  lastRun,
  liveWorkload,
  type Objects,
  podOf,
  type Release,
} from "#model";
import { hasFinished } from "#plan/service";
import type { Located, Place } from "#sources/kubernetes/place";
import { canonical, same, unique } from "#util";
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
  /** The goals of the hooks that run both before and after the rest, for their second run. */
  repeated(goals: readonly Goal[]): Goal[];
  /** Records that the event has begun, or is done. */
  record(history: History, done: boolean): History;
}

/** An apply is an install if nothing of its release is there, an upgrade if anything in it has changed, and else neither. */
function releaseOf(
  objects: readonly Member[],
  before: Release | undefined,
  history: History,
  stored: Objects,
): Release {
  const digest = fileDigest(history.key, canonical(objects.map(({ manifest }) => manifest)));
  const exists = ({ service, key }: Member): boolean => Boolean(liveWorkload(history, service) ?? stored[key]);
  const ordinary = objects.filter((object) => object.service && !isHook(object));
  // Before a first install, its Secrets may have been made by hand.
  const present = before ? objects.some(exists) : ordinary.some(exists);
  const since = history.changes;
  if (!present && !(before?.event === "install" && !before.done)) return { event: "install", digest, since };
  if (before?.digest === digest) return before;
  const unfinished = before && !before.done && (before.event === "install" || before.owes);
  const served = ordinary.some(({ service }) => podOf(lastRun(history.services[service])?.workload));
  // An install that failed is carried on, so that no hook is lost and none is repeated.
  if (unfinished && before.event === "install" && !served) return { ...before, digest };
  return { event: "upgrade", digest, since, ...(unfinished && { owes: true }) };
}

/** An edit of one object is no event of its release. */
export const withoutHooks = <T>(due: readonly T[]): HookPlan<T> => ({
  due,
  idle: [],
  arrange: (goals) => [...goals],
  repeated: () => [],
  record: (stored) => stored,
});

const weightOf = ({ at }: Located): number => Number.parseInt(annotation(at, "helm.sh/hook-weight")[0] ?? "", 10) || 0;

const inOrder = <T extends Member>(hooks: readonly T[]): T[] =>
  hooks.toSorted((a, b) => weightOf(a) - weightOf(b) || (a.name < b.name ? -1 : 1));

export function planHooks<T extends Member>(objects: readonly T[], history: History, stored: Objects): HookPlan<T> {
  if (!objects.some(isHook)) return withoutHooks(objects);
  const labels = objects.map(({ manifest }) => manifest.metadata.labels ?? {});
  const name = labels.flatMap((one) => one["app.kubernetes.io/instance"] ?? one.release ?? [])[0] ?? "";
  const before = Object.hasOwn(history.releases ?? {}, name) ? history.releases?.[name] : undefined;
  const release = releaseOf(objects, before, history, stored);
  const hooksFor = (event: string): T[] =>
    inOrder(objects.filter(({ at }) => !release.done && hookEvents(at).includes(event)));
  const [pre, post] = [hooksFor(`pre-${release.event}`), hooksFor(`post-${release.event}`)];
  const owed = hooksFor("post-install").filter(
    ({ service, key }) => release.owes && !hasFinished(history.services[service]) && !stored[key],
  );
  const last = unique([...owed, ...post]).filter((hook) => !pre.includes(hook));
  const due = objects.filter((object) => !isHook(object) || pre.includes(object) || last.includes(object));
  const stages = [...pre.map((hook) => [hook]), due.filter((one) => !isHook(one)), ...last.map((hook) => [hook])]
    .map((stage) => stage.flatMap(({ service }) => service || []))
    .filter((stage) => stage.length > 0);
  const runsAgain = (phase: string): Partial<Goal> => ({
    force: `Helm's ${phase}-${release.event} hook`,
    pinned: undefined,
  });
  return {
    due,
    idle: objects.filter((object) => !due.includes(object)),
    arrange: (goals) =>
      goals.map((goal) => {
        const { name: service, oneShot } = goal.workload;
        const after = stages[stages.findIndex((stage) => stage.includes(service)) - 1];
        const [phase] =
          Object.entries({ pre, post }).find(([, all]) => all.some((one) => one.service === service)) ?? [];
        const earlier = (currentRevision(history.services[service])?.change ?? Infinity) <= release.since;
        return { ...goal, after, ...(phase && oneShot && earlier && runsAgain(phase)) };
      }),
    repeated(goals) {
      const both = post.filter((hook) => pre.includes(hook)).flatMap(({ service }) => goalOf({ goals }, service) ?? []);
      return both
        .filter(({ workload }) => workload.oneShot)
        .map((goal, index, all) => ({
          ...goal,
          ...runsAgain("post"),
          after: all.slice(0, index).map(({ workload }) => workload.name),
        }));
    },
    record(now, done) {
      const next = done ? { ...release, done } : release;
      return same(now.releases?.[name], next) ? now : { ...now, releases: { ...now.releases, [name]: next } };
    },
  };
}
