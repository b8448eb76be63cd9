// What to put back when an update fails. Pure. Swarm's PreviousSpec will not do: it may be the last failure.

import type { ServiceSpec } from "#model/engine-api";
import { hasWorked, type ServiceRecord } from "#model/history";
import { swarmTemplate } from "#model/workload";
import type { Observed } from "../cluster.ts";
import { SWARM_LABEL } from "../labels.ts";
import { localData } from "../resources/placement.ts";
import { sameGeneration } from "../tasks.ts";
import { type Release, runningGeneration, specOf } from "./spec.ts";

/** The last revision that worked, at the pace of `rollback_config`, such that its tasks which still run are left alone. */
export function fallbackOf(
  observed: Observed,
  record: ServiceRecord | undefined,
  release: Release,
  wanted: ServiceSpec,
): ServiceSpec | undefined {
  const worked = record?.revisions.filter(hasWorked) ?? [];
  const others = worked.flatMap(({ workload, pinned }) => {
    const { Spec } = observed.service;
    const origin = record?.origin ?? release.origin;
    const running = runningGeneration(observed, pinned);
    const bound = localData(swarmTemplate(pinned).spec, origin.directory).length > 0;
    const dataNode = bound ? (Spec.Labels[SWARM_LABEL.node] ?? release.dataNode) : undefined;
    const count = Spec.Mode.Replicated?.Replicas ?? release.count;
    const spec = specOf({ workload, pinned, origin, count, dataNode }, running ?? Spec.TaskTemplate.ForceUpdate ?? 0);
    return sameGeneration(spec.TaskTemplate, wanted.TaskTemplate) ? [] : { spec, pinned, runs: running !== undefined };
  });
  // With none of them running, only the last can be trusted with the data, and it may be the wanted one itself.
  const last = worked.findLast(({ outcome }) => outcome === "complete");
  const chosen = others.findLast(({ runs }) => runs) ?? others.find(({ pinned }) => pinned === last?.pinned);
  if (!chosen) return undefined;
  const pace = wanted.RollbackConfig;
  const order = [pace, chosen.spec.UpdateConfig].some((one) => one?.Order !== "start-first")
    ? "stop-first"
    : "start-first";
  return { ...chosen.spec, UpdateConfig: pace ? { ...pace, Order: order } : chosen.spec.UpdateConfig };
}
