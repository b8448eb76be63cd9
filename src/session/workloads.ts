// Which workloads history has, and which of them came from manifests.
import {
  currentWorkload,
  type History,
  liveWorkloads,
  manifestOf,
  ofService,
  type Replica,
  type Workload,
} from "#model";

/** Those of removed services too. */
export const currentWorkloads = ({ services }: History): Workload[] =>
  Object.values(services).flatMap((record) => currentWorkload(record) ?? []);

/** The services that `apply` made, which no Compose file has a say over. */
export const appliedNames = (history: History): string[] =>
  liveWorkloads(history)
    .filter(manifestOf)
    .map(({ name }) => name);

/** A delete that was cut short leaves containers of a workload that history has as removed. */
export const hasAppliedReplicas = ({ services }: History, replicas: readonly Replica[], name: string): boolean =>
  ofService(replicas, name).some(({ members }) => members || manifestOf(currentWorkload(services[name])));

/** Every service came from a manifest, and has been deleted. */
export const hasOnlyDeleted = ({ services }: History): boolean =>
  Object.values(services).every(
    ({ removed, revisions }) => removed !== undefined && revisions.every(({ workload }) => manifestOf(workload)),
  );
