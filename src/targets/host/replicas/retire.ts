// The end of a rollout: replicas that are no longer needed go, and the rest get their names.

import { listVolumes, renameContainer } from "#docker";
import { goalOf, isAnonymous, isCanary, isLive, LABEL, ofService, projectLabel, type Replica } from "#model";
import { type Namer, planRenames } from "#plan/names";
import { say } from "#rollout/progress";
import { allDone, mapValues } from "#util";
import { temporaryName } from "../containers/clone.ts";
import type { ServiceRun } from "../context.ts";
import { removeReplica } from "./lifecycle.ts";
import { listReplicas } from "./list.ts";

/** Records the anonymous volumes that no other replica holds: for the next replica of that number, or for an undo. */
export async function rememberVolumes(
  { history }: ServiceRun,
  leaving: readonly Replica[],
  all: readonly Replica[],
): Promise<void> {
  const staying = all.filter((replica) => !leaving.some(({ id }) => id === replica.id));
  const held = new Set(staying.flatMap((replica) => replica.mounts.map((mount) => mount.source)));
  const unheld = leaving.flatMap(({ id, number, mounts, members }) =>
    (members ? [] : mounts)
      .filter((mount) => isAnonymous(mount) && !held.has(mount.source))
      .map((mount) => {
        const sameSlot = staying.filter(
          (other) => other.number === number && other.mounts.some(({ target }) => target === mount.target),
        );
        return {
          number,
          mount,
          free: sameSlot.length === 0,
          succeeded: sameSlot.some(({ replaces }) => replaces === id),
        };
      }),
  );
  const service = leaving[0]?.service ?? "";
  const known = Object.values(history.current().services[service]?.detached ?? {}).flat();
  if (unheld.length === 0 && !known.some(({ source }) => held.has(source))) return;
  await history.amend(service, (record) => {
    const detached = mapValues(record.detached, (mounts) => mounts.filter(({ source }) => !held.has(source)));
    // What a failed or leftover container had must not take the place of the replica's real volume.
    for (const { number, mount } of unheld.filter(({ free }) => free))
      detached[number] = [...(detached[number] ?? []).filter(({ target }) => target !== mount.target), mount];
    const former = unheld
      .filter(({ succeeded }) => succeeded)
      .map(({ number, mount }) => ({ number, mount, until: record.current }));
    return {
      ...record,
      detached,
      formerVolumes: former.length > 0 ? [...(record.formerVolumes ?? []), ...former] : record.formerVolumes,
    };
  });
}

/** Removes stopped replicas of one service, and says where their anonymous volumes are left. */
export async function removeReplicas(run: ServiceRun, leaving: readonly Replica[]): Promise<void> {
  if (leaving.length === 0) return;
  const all = await listReplicas(run.host, run.plan.service);
  await rememberVolumes(run, leaving, all);
  await allDone(leaving.map((replica) => removeReplica(run.host, replica)));
  const staying = all.filter((replica) => !leaving.some(({ id }) => id === replica.id)).flatMap(({ mounts }) => mounts);
  const emptyDirs = leaving.some(({ members, mounts }) => members && mounts.some(isAnonymous))
    ? await listVolumes(run.host.engine, { label: [projectLabel(run.host.project), LABEL.emptyDir] })
    : [];
  for (const { name, service, mounts } of leaving) {
    for (const { source, target } of mounts.filter(isAnonymous)) {
      if (!staying.some((mount) => mount.source === source) && !emptyDirs.some(({ Name }) => Name === source))
        run.host.emit({ type: "note", service, text: `What ${name} had at ${target} stays in volume ${source}.` });
    }
    const succeeded = all.some((other) => other.name === name && !leaving.some(({ id }) => id === other.id));
    say(run, `removed ${succeeded ? "the former " : ""}${name}`);
  }
}

/**
 * `aside` are replicas that still exist but no longer count, and so give their names up. After a success, so does a
 * replica of another service, which the plan is going to remove or replace.
 */
export async function renameReplicas(
  run: ServiceRun,
  nameOf: Namer,
  aside: readonly string[],
  succeeded: boolean,
): Promise<void> {
  const { service } = run.plan;
  const fixedName = goalOf(run.desired, service)?.workload.definition.container_name;
  const project = await listReplicas(run.host, fixedName ? undefined : service);
  const all = ofService(project, service);
  const counted = all.filter(
    (replica) =>
      !aside.includes(replica.id) &&
      !isCanary(replica) &&
      (isLive(replica) || !all.some(({ id }) => id === replica.replaces)),
  );
  const names = new Map(project.map((replica) => [replica.name, replica]));
  const give = async (replica: Replica, name: string): Promise<void> => {
    await renameContainer(run.host.engine, replica.id, name);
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
