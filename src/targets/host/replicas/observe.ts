import { containerIn, inspectContainer } from "#docker/containers";
import type { History, ServiceRecord } from "#model/history";
import { fileDigest, filesLabel, revisionOf } from "#model/identity";
import { isLive, type Replica } from "#model/replica";
import { copiedFiles, networkNames, parentsOf } from "#model/traits";
import type { Workload } from "#model/workload";
import type { Host } from "#targets/shared/target";
import { mapValues } from "#util/data";
import { readCopiedFiles } from "../containers/copied-files.ts";
import { networkHolder } from "../pods/members.ts";
import { withFinished } from "./finished.ts";
import { joinedByHand } from "./joined-networks.ts";

/** Adds what a listing does not show, where it matters: copied files, shared containers, other networks, its end. */
export async function withDetails(
  host: Host,
  replica: Replica,
  workload: Workload | undefined,
  history: History,
): Promise<Replica> {
  if (!workload || replica.service !== workload.name) return replica;
  const { key, services } = history;
  let seen = await withJoined(host, replica, workload, services[replica.service]);
  if (!isLive(replica) && !workload.oneShot) return withFinished(host, seen);
  if (replica.files === undefined && copiedFiles(workload).length > 0) {
    const contents = await readCopiedFiles(host, workload, replica);
    seen = { ...seen, files: filesLabel(mapValues(contents, (content) => fileDigest(key, content))) };
  }
  if (parentsOf(workload.definition).length > 0) {
    const { IpcMode, PidMode, VolumesFrom } = (await inspectContainer(host.engine, replica.id))?.HostConfig ?? {};
    seen = {
      ...seen,
      parents: [...replica.parents, ...containerIn(IpcMode), ...containerIn(PidMode), ...(VolumesFrom ?? [])],
    };
  }
  return seen;
}

async function withJoined(
  host: Host,
  replica: Replica,
  wanted: Workload,
  record: ServiceRecord | undefined,
): Promise<Replica> {
  const revision = revisionOf(replica, record);
  const declared = revision && networkNames(revision.workload);
  const expected = [...networkNames(wanted), ...(declared ?? [])];
  const names = Object.keys(replica.networks);
  const holder =
    names.length > 1 && names.some((name) => !expected.includes(name)) && (await networkHolder(host, replica.id));
  if (!holder) return replica;
  return { ...replica, joined: joinedByHand(holder, declared).filter(({ name }) => !expected.includes(name)) };
}
