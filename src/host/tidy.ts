// The end of a rollout: replicas that are no longer needed go, and the rest get their names.
import { allDone, mapValues } from "../model/data.ts";

import { isAnonymous, isLive, type Replica } from "../model/replica.ts";
import { type Namer, planRenames } from "../plan/names.ts";
import { rename, temporaryName } from "./clone.ts";
import { listReplicas } from "./containers.ts";
import { goalOf, type Job, say } from "./job.ts";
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
    // What a failed or stray container had must not take the place of the replica's real volume.
    const paths = staying
      .filter(({ number }) => number === replica.number)
      .flatMap(({ mounts }) => mounts.map(({ target }) => target));
    return volumes
      .filter(({ target }) => !replica.members && !paths.includes(target))
      .map((mount) => ({ number: replica.number, mount }));
  });
  const known = Object.values(job.link.history().services[job.plan.service]?.detached ?? {}).flat();
  if (detached.length > 0 || known.some(({ source }) => held.has(source))) {
    await job.link.amend(job.plan.service, (record) => {
      const all = mapValues(record.detached, (mounts) => mounts.filter(({ source }) => !held.has(source)));
      for (const { number, mount } of detached)
        all[number] = [...(all[number] ?? []).filter(({ target }) => target !== mount.target), mount];
      return { ...record, detached: all };
    });
  }
  await allDone(leaving.map((replica) => removeReplica(job.host, replica)));
  for (const replica of leaving) say(job, `removed ${replica.name}`);
}

/**
 * `aside` are replicas that still exist but no longer count, and so give their names up. After a success, so does a
 * replica of another service, which the plan has seen to be on its way out.
 */
export async function renumber(
  job: Job,
  nameOf: Namer,
  aside: readonly string[],
  succeeded: boolean = true,
): Promise<void> {
  const project = await listReplicas(
    job.host,
    goalOf(job, job.plan.service)?.workload.definition.container_name ? undefined : job.plan.service,
  );
  const all = project.filter(({ service }) => service === job.plan.service);
  // A pod keeps the name that it was born with.
  if (all.some(({ members }) => members)) return;
  const counted = all.filter(
    (replica) => !aside.includes(replica.id) && (isLive(replica) || !all.some(({ id }) => id === replica.replaces)),
  );
  const names = new Map(project.map((replica) => [replica.name, replica]));
  const give = async (replica: Replica, name: string): Promise<void> => {
    await rename(job.host, replica.id, name);
    for (const [had, holder] of names) if (holder.id === replica.id) names.delete(had);
    names.set(name, replica);
  };
  for (const { replica, name } of planRenames(counted, nameOf)) {
    const holder = names.get(name);
    if (holder && holder.service !== replica.service && !succeeded) continue;
    if (holder) await give(holder, temporaryName(name));
    await give(replica, name);
  }
}
