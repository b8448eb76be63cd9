// Keeps each Service's gateway aimed at the deployments that its selector picks.
import { serviceWorkload } from "../gateway/kubernetes-service.ts";
import { Place } from "../kubernetes/place.ts";
import type { Service } from "../kubernetes/schema.ts";
import { same } from "../model/data.ts";
import type { Goal } from "../model/goal.ts";
import { currentRevision, type History } from "../model/history.ts";
import type { Workload } from "../model/workload.ts";
import type { Request } from "./request.ts";
import type { Session } from "./session.ts";
import { servingRevision } from "./stored.ts";

/** Manifests may come from anywhere, and nothing of theirs depends on a folder. */
export const manifestGoal = (workload: Workload, count: number): Goal => ({
  workload,
  count,
  origin: { directory: "", files: [], envFiles: [] },
  secrets: {},
  hooks: {},
});

export function liveWorkload({ services }: History, name: string): Workload | undefined {
  const record = Object.hasOwn(services, name) ? services[name] : undefined;
  return record?.removed === undefined ? currentRevision(record)?.workload : undefined;
}

export const liveWorkloads = (history: History): Workload[] =>
  Object.keys(history.services).flatMap((name) => liveWorkload(history, name) ?? []);

/** The namespace's deployments as they will run once the request is met. */
export function deploymentsAfter(history: History, { goals, removals, unpauses }: Request): Workload[] {
  const wanted = goals
    .map(({ workload }) => workload)
    .filter(({ name }) => unpauses || !history.services[name]?.paused);
  const others = Object.entries(history.services)
    .filter(([name, { removed }]) => removed === undefined && !wanted.some((workload) => workload.name === name))
    .flatMap(([, record]) => servingRevision(record, [])?.workload ?? []);
  return [...wanted, ...others].filter(({ name, pod }) => pod && !Object.hasOwn(removals, name));
}

/** Adds the Services that the request bears on without naming them. */
export function withServices({ journal, project }: Session, request: Request): Request {
  const deployments = deploymentsAfter(journal.history, request);
  const named = (name: string): boolean => request.goals.some(({ workload }) => workload.name === name);
  const added = liveWorkloads(journal.history).flatMap((stored) => {
    if (!stored.fronts || named(stored.name) || Object.hasOwn(request.removals, stored.name)) return [];
    const manifest = stored.manifest as Service;
    const at = Place.of(manifest, `service/${manifest.metadata.name}`);
    const { fronts = [], resources } = serviceWorkload({ manifest, at }, project, deployments, stored.image);
    // An unchanged one is in the plan only to have the deployments that share it take turns.
    const idle = same(resources, stored.resources) && fronts.filter(named).length < 2;
    return idle ? [] : manifestGoal({ ...stored, fronts, resources }, 1);
  });
  return {
    ...request,
    goals: [...request.goals, ...added],
    stamp: (name) => (named(name) && request.stamp?.(name)) || {},
  };
}
