// Keeps each Service's gateway aimed at the deployments that its selector picks.

import type { ChangeRequest } from "#converge/request";
import type { Goal } from "#model/goal";
import { currentRevision, type History } from "#model/history";
import { type DeploymentWorkload, manifestOf, type Workload } from "#model/workload";
import type { Session } from "#session/session";
import { servingRevision } from "#session/stored";
import { Place } from "#sources/kubernetes/place";
import type { ServiceManifest } from "#sources/kubernetes/schema";
import { serviceWorkload } from "#traffic/gateway/kubernetes-service";
import { same } from "#util/data";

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
export function deploymentsAfter(history: History, { goals, removals, unpauses }: ChangeRequest): DeploymentWorkload[] {
  const wanted = goals
    .map(({ workload }) => workload)
    .filter(({ name }) => unpauses || !history.services[name]?.paused);
  const others = Object.entries(history.services)
    .filter(([name, { removed }]) => removed === undefined && !wanted.some((workload) => workload.name === name))
    .flatMap(([, record]) => servingRevision(record, [])?.workload ?? []);
  return [...wanted, ...others]
    .filter((workload) => workload.kind === "Deployment")
    .filter(({ name }) => !Object.hasOwn(removals, name));
}

/** Adds the Services that the request bears on without naming them. */
export function withServices({ store, project }: Session, request: ChangeRequest): ChangeRequest {
  const deployments = deploymentsAfter(store.history, request);
  const named = (name: string): boolean => request.goals.some(({ workload }) => workload.name === name);
  const added = liveWorkloads(store.history).flatMap((stored) => {
    if (stored.kind !== "Service" || named(stored.name) || Object.hasOwn(request.removals, stored.name)) return [];
    const manifest = manifestOf(stored) as ServiceManifest;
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
