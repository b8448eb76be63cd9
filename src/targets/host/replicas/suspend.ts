// Keeps a replica stopped while its successor is checked, and brings it back if that fails.

import { inspectContainer } from "#docker";
import { type History, isLive, type Replica, type Revision, revisionOf } from "#model";
import { isSettled } from "#plan/changes";
import type { ServiceFacts } from "#plan/service";
import type { Host } from "#targets/shared/target";
import { failure } from "#util";
import { readCopiedFiles } from "../containers/copied-files.ts";
import { lacksParent, recreate } from "../containers/reparent.ts";
import { restartPolicyOf } from "../containers/template.ts";
import { type HostRun, type ServiceRun, stopSettings } from "../context.ts";
import { fence, liftFence } from "./fence.ts";
import { removeReplica, restartReplica, setRestartPolicy, stopReplica } from "./lifecycle.ts";
import { listReplicas } from "./list.ts";
import { rememberVolumes } from "./retire.ts";

const STOP_ATTEMPTS = 5;

export async function suspend(run: ServiceRun, replica: Replica, fenced: boolean): Promise<void> {
  const { host } = run;
  await stopReplica(host, replica, { ...stopSettings(run, replica.service), interruptible: true });
  await setRestartPolicy(host, replica, { Name: "no" });
  for (let attempt = 0; attempt < STOP_ATTEMPTS; attempt++) {
    // An engine that restarted meanwhile has revived it, or the user has.
    await stopReplica(host, replica, stopSettings(run, replica.service));
    const result = fenced ? await fence(host, replica) : "fenced";
    if (result === "impossible") return removeForNow(run, replica);
    if (result === "fenced") return;
  }
  throw failure(`${replica.name} is started again each time that it is stopped.`);
}

/** A container that cannot be fenced is removed, so that nothing can start it. `revive` then makes a copy. */
async function removeForNow(run: ServiceRun, replica: Replica): Promise<void> {
  const workload = revisionOf(replica, run.history.current().services[replica.service])?.workload;
  run.removed.set(replica.id, workload ? await readCopiedFiles(run.host, workload, replica) : {});
  await rememberVolumes(run, [replica], await listReplicas(run.host, replica.service));
  await removeReplica(run.host, replica);
}

/** Starts a replica that was kept stopped, as its own revision has it. Resolves false if that took a new container. */
export async function revive(run: HostRun, replica: Replica, history: History): Promise<boolean> {
  const { host } = run;
  const revision = revisionOf(replica, history.services[replica.service]);
  // It needs its port back.
  for (const taker of run.evicted.get(replica.id)?.takers ?? []) {
    await stopReplica(host, taker, {});
    await removeReplica(host, taker);
    const text = `${taker.name} was removed again, to give ${replica.name} its port back.`;
    host.emit({ type: "warning", service: replica.service, text });
  }
  run.evicted.delete(replica.id);
  await release(host, replica, revision);
  const saved = run.removed.get(replica.id);
  const lost = revision && (saved || (await lacksParent(host, replica, revision.workload, history)));
  if (lost) await recreate(host, replica, revision, saved);
  else await restartReplica(host, replica, revision?.workload);
  return !lost;
}

/** Lets a replica that was kept stopped be started again. */
export async function release(host: Host, replica: Replica, revision: Revision | undefined): Promise<void> {
  if (revision) await setRestartPolicy(host, replica, restartPolicyOf(revision));
  await liftFence(host, replica);
}

/** A killed or failed run may have cleared the restart policy of a container that has been started since. */
export async function restorePolicies(host: Host, { replicas, record }: ServiceFacts): Promise<void> {
  if (isSettled(record)) return;
  for (const replica of replicas.filter(isLive)) {
    const revision = revisionOf(replica, record);
    const policy = (await inspectContainer(host.engine, replica.id))?.HostConfig.RestartPolicy;
    if (revision && !revision.workload.oneShot && policy?.Name !== restartPolicyOf(revision).Name)
      await release(host, replica, revision);
  }
}

/** Starts the replicas that gave a port up, if the run ended before their own service's step. */
export async function reviveEvicted(run: HostRun, history: History): Promise<void> {
  for (const { holder } of [...run.evicted.values()]) {
    const replicas = await listReplicas(run.host, holder.service);
    const exists = run.removed.has(holder.id) || replicas.some(({ id }) => id === holder.id);
    if (exists && !replicas.some(isLive)) await revive(run, holder, history);
  }
}
