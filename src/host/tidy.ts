// The end of a rollout: replicas that are no longer needed go, and the rest get their names.
import { allDone } from "../model/data.ts";
import type { ReplicaRef } from "../model/plan.ts";
import { isAnonymous, isLive, type Replica } from "../model/replica.ts";
import { type Namer, planRenames } from "../plan/names.ts";
import { rename, temporaryName } from "./clone.ts";
import { listReplicas } from "./containers.ts";
import { type Job, say } from "./job.ts";
import { removeReplica } from "./lifecycle.ts";

/** Removes stopped replicas. Anonymous volumes that no other replica holds are recorded first, for the next one. */
export async function discard(job: Job, leaving: readonly Replica[], all: readonly Replica[]): Promise<void> {
  const staying = all.filter((replica) => !leaving.some(({ id }) => id === replica.id));
  const held = new Set(staying.flatMap((replica) => replica.mounts.map((mount) => mount.source)));
  const detached = leaving.flatMap((replica) => {
    const volumes = replica.mounts.filter((mount) => isAnonymous(mount) && !held.has(mount.source));
    for (const { source, target } of volumes) {
      job.host.emit({
        type: "note",
        service: replica.service,
        text: `What ${replica.name} had at ${target} stays in volume ${source}.`,
      });
    }
    return volumes.length > 0 && !replica.members && replica.number > job.plan.to
      ? [[replica.number, volumes] as const]
      : [];
  });
  if (detached.length > 0) {
    await job.link.amend(job.plan.service, (record) => ({
      ...record,
      detached: { ...record.detached, ...Object.fromEntries(detached) },
    }));
  }
  await allDone(leaving.map((replica) => removeReplica(job.host, replica)));
  for (const replica of leaving) say(job, `removed ${replica.name}`);
}

/** `aside` are replicas that still exist but no longer count, and so give their names up. */
export async function renumber(job: Job, nameOf: Namer, aside: readonly string[]): Promise<void> {
  const all = await listReplicas(job.host, job.plan.service);
  // A pod keeps the name that it was born with.
  if (all.some(({ members }) => members)) return;
  const counted = all.filter(
    (replica) => !aside.includes(replica.id) && (isLive(replica) || !all.some(({ id }) => id === replica.replaces)),
  );
  const names = new Map<string, ReplicaRef>(all.map((replica) => [replica.name, replica]));
  const give = async (replica: ReplicaRef, name: string): Promise<void> => {
    await rename(job.host, replica.id, name);
    for (const [had, holder] of names) if (holder.id === replica.id) names.delete(had);
    names.set(name, replica);
  };
  for (const { replica, name } of planRenames(counted, nameOf)) {
    const holder = names.get(name);
    if (holder) await give(holder, temporaryName(name));
    await give(replica, name);
  }
}
