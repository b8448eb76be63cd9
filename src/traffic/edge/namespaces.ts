// Reads the Ingresses of all namespaces from the engine, so that any project's command can write the whole table.

import type { Engine } from "#docker";
import { readObjects, writeObjects } from "#history/objects";
import { listNetworkRecords, networkRecords } from "#history/record-store";
import { HistoryStore } from "#history/store";
import { hasIngress, liveWorkload, type Objects } from "#model";
import { filterEntries, isProblem, unique } from "#util";
import { ingressSites, type WorkloadLookup } from "./ingress.ts";
import type { Site } from "./sites.ts";

/** What a command knows better of its own namespace than the engine does. */
export interface OwnNamespace {
  readonly project: string;
  readonly objects?: Objects;
  readonly workloadOf?: WorkloadLookup;
}

/** One namespace's history, if it cannot be read, must not stop the deploys of all others. */
async function readLookup(engine: Engine, project: string): Promise<WorkloadLookup | undefined> {
  const history = await new HistoryStore(networkRecords(engine, project), project).read().catch((error) => {
    if (!isProblem(error, "refused")) throw error;
  });
  return history ? (name) => liveWorkload(history, name) : undefined;
}

export async function readIngressSites(engine: Engine, own?: OwnNamespace): Promise<Site[]> {
  const stored = (await listNetworkRecords(engine, "objects")).map(({ project }) => project);
  const found = unique([...stored, ...(own ? [own.project] : [])])
    .sort()
    .map(async (project) => {
      const known = project === own?.project ? own : undefined;
      const objects = known?.objects ?? (await readObjects(networkRecords(engine, project)));
      if (!hasIngress(objects)) return [];
      return ingressSites(project, objects, known?.workloadOf ?? (await readLookup(engine, project)));
    });
  return (await Promise.all(found)).flat();
}

/** Deletes the stored Ingresses that `kept` lacks. The caller holds the project's lock. */
export async function forgetIngresses(engine: Engine, project: string, kept: Objects): Promise<void> {
  const records = networkRecords(engine, project);
  const stored = await readObjects(records);
  const rest = filterEntries(stored, (key, { routes }) => !routes || Object.hasOwn(kept, key));
  if (Object.keys(rest).length < Object.keys(stored).length) await writeObjects(records, rest);
}
