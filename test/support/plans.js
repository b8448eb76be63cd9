// Facts for the planner, without an engine.

import { manifestKind } from "../../src/kinds/all.ts";
import { toStored } from "../../src/kinds/stored/stored-object.ts";
import { sharedSources } from "../../src/plan/data/writers.ts";
import { namerFor } from "../../src/plan/names.ts";
import { declare } from "../../src/sources/compose/workloads.ts";
import { planOnHost } from "../../src/targets/host/plan.ts";

/** A ConfigMap, Secret or claim as `apply` stores it. */
export const stored = (object, before) => toStored(object, manifestKind(object.manifest.kind).store(object), before);

const origin = { directory: "/srv", files: [], envFiles: [] };

/** A running replica. Its hash is "new" if it is what the file wants. */
export const running = (service, number, hash, more) => ({
  id: `${service}${number}`,
  name: `p-${service}-${number}`,
  ...{ service, number, hash, state: "running", image: "app", imageId: "id", command: "", createdAt: 0 },
  ...{ labels: {}, mounts: [], ports: [], networks: {}, parents: [], ...more },
});

export function plan(services, replicas = [], more = {}) {
  const model = { name: "p", services };
  const world = { replicas, history: { services: {} }, ...more };
  const facts = Object.keys(services).map((name) => {
    const { workload } = declare(model, name);
    const count = services[name].deploy?.replicas ?? 1;
    return {
      goal: {
        workload,
        origin,
        count,
        secrets: {},
        hooks: {},
        shared: sharedSources({ workload }, world),
        imageDefaults: more.imageDefaults,
      },
      formerImageFolder: more.formerImageFolder,
      identity: { hashes: ["new"], imageId: "id", files: {} },
      replicas: replicas.filter((replica) => replica.service === name),
      ...{ forced: {}, project: replicas, imageVolumes: more.imageVolumes ?? [], nameOf: namerFor("p", workload) },
    };
  });
  return planOnHost({
    project: "p",
    goals: facts.map(({ goal }) => goal),
    services: facts,
    removals: {},
    foreignContainers: [],
    resources: [],
    ...world,
  });
}
