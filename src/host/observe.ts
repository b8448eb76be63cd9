import { mapValues } from "../model/data.ts";
import { fileDigest, filesLabel } from "../model/identity.ts";
import { isLive, type Replica } from "../model/replica.ts";
import { copiedFiles, parentsOf } from "../model/traits.ts";
import type { Workload } from "../model/workload.ts";
import { containerIn, inspect, listReplicas } from "./containers.ts";
import { readCopiedFiles } from "./copied-files.ts";
import type { Host } from "./host.ts";

/** Adds what a listing does not show, where the workload makes it matter: copied files, and shared containers. */
export async function closerLook(
  host: Host,
  replica: Replica,
  workload: Workload | undefined,
  key: string,
): Promise<Replica> {
  if (!workload || replica.service !== workload.name || (!isLive(replica) && !workload.oneShot)) return replica;
  let seen = replica;
  if (replica.files === undefined && copiedFiles(workload).length > 0) {
    const contents = await readCopiedFiles(host, workload, replica);
    seen = { ...seen, files: filesLabel(mapValues(contents, (content) => fileDigest(key, content))) };
  }
  if (parentsOf(workload.definition).length > 0) {
    const { IpcMode, PidMode, VolumesFrom } = (await inspect(host.engine, replica.id))?.HostConfig ?? {};
    seen = {
      ...seen,
      parents: [...replica.parents, ...containerIn(IpcMode), ...containerIn(PidMode), ...(VolumesFrom ?? [])],
    };
  }
  return seen;
}

/** The workload's replicas, and those of the rest of the project if it is tied to any. */
export async function observe(host: Host, workload: Workload, key: string): Promise<Replica[]> {
  const replicas = await listReplicas(host, parentsOf(workload.definition).length > 0 ? undefined : workload.name);
  return Promise.all(replicas.map((replica) => closerLook(host, replica, workload, key)));
}
