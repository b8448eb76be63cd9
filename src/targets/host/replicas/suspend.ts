// The steps of one move: a replica comes, one goes, and either can be put back.

import { inspectContainer } from "#docker/containers";
import type { ReplicaFailure } from "#model/events";
import type { History, Revision } from "#model/history";
import { revisionOf } from "#model/identity";
import type { Move, ReplicaRef } from "#model/plan";
import { isLive, type Replica } from "#model/replica";
import { parentsOf } from "#model/traits";
import { containerTemplate } from "#model/workload";
import { isSettled } from "#plan/changes";
import type { ServiceFacts } from "#plan/service";
import { allDone } from "#util/data";
import { failure, messageOf } from "#util/errors";
import { readCopiedFiles } from "../containers/copied-files.ts";
import { lacksParent, recreate } from "../containers/reparent.ts";
import { type HostRun, type ServiceRun, say, stopSettings } from "../context.ts";
import type { Host } from "../host.ts";
import type { Traffic } from "../routers.ts";
import { fence, liftFence } from "./fence.ts";
import { graceOf, removeReplica, restartReplica, setRestartPolicy, stopReplica } from "./lifecycle.ts";
import { listReplicas } from "./list.ts";
import { awaitReady } from "./readiness.ts";
import { rememberVolumes } from "./tidy.ts";

const ACCEPT_AGAIN_MS = 60_000;
const STOP_ATTEMPTS = 5;

/** A move under way. */
export interface Swap {
  readonly move: Move;
  readonly outgoing?: Replica;
  incoming?: ReplicaRef;
  /** Set once the incoming replica has passed: when it started, how many events it had had, and when it was last checked. */
  passed?: {
    readonly startedAt: string;
    seen: number;
    checkedAt: number;
    readonly at?: number;
    readonly readyMs?: number;
  };
  /** It exited with status 0, and that is all it was meant to do. */
  finished?: boolean;
  failure?: ReplicaFailure;
  /** The outgoing replica has been removed, or the move has been put back. */
  closed?: boolean;
}

/** Takes a replica out of service and stops it, in a way that it can come back from. */
export async function withdraw(
  job: ServiceRun,
  traffic: Traffic,
  replica: ReplicaRef,
  service: string,
  interruptible: boolean = false,
): Promise<void> {
  const settings = stopSettings(job, service);
  await traffic.drain(replica, graceOf(settings.workload));
  await stopReplica(job.host, replica, { ...settings, interruptible });
}

export async function keepStopped(
  job: ServiceRun,
  traffic: Traffic,
  replica: Replica,
  exclusive: boolean,
): Promise<void> {
  const { host } = job;
  if (isLive(replica)) say(job, `stopping ${replica.name}`);
  await withdraw(job, traffic, replica, replica.service, true);
  await setRestartPolicy(host, replica, { Name: "no" });
  for (let attempt = 0; attempt < STOP_ATTEMPTS; attempt++) {
    // An engine that restarted meanwhile has revived it, or the user has.
    await stopReplica(host, replica, stopSettings(job, replica.service));
    const result = exclusive ? await fence(host, replica) : "fenced";
    if (result === "impossible") return removeForNow(job, replica);
    if (result === "fenced") return;
  }
  throw failure(`${replica.name} is started again each time that it is stopped.`);
}

/** Only its absence keeps such a container from being started. Putting it back makes a copy. */
async function removeForNow(job: ServiceRun, replica: Replica): Promise<void> {
  const workload = revisionOf(replica, job.link.history().services[replica.service])?.workload;
  job.removed.set(replica.id, workload ? await readCopiedFiles(job.host, workload, replica) : {});
  await rememberVolumes(job, [replica], await listReplicas(job.host, replica.service));
  await removeReplica(job.host, replica);
}

/** Whether a stopped replica is one that we stopped, in this run or in one that did not end well. */
function wasServing({ serving, link }: ServiceRun, replica: Replica): boolean {
  if (serving.has(replica.id)) return true;
  const outcome = revisionOf(replica, link.before)?.outcome;
  return !isSettled(link.before) && (outcome === "complete" || outcome === "undone");
}

export const canPutBack = (job: ServiceRun, swap: Swap): boolean =>
  Boolean(swap.outgoing && !swap.closed && wasServing(job, swap.outgoing));

/** Starts a replica that was kept stopped, as its own revision has it. Resolves false if that took a new container. */
export async function revive(run: HostRun, replica: Replica, history: History): Promise<boolean> {
  const { host } = run;
  const revision = revisionOf(replica, history.services[replica.service]);
  // It needs its port back.
  for (const taker of run.evicted.get(replica.id)?.takers ?? []) {
    await stopReplica(host, taker, {});
    await removeReplica(host, taker);
    host.emit({
      type: "warning",
      service: replica.service,
      text: `${taker.name} was removed again, to give ${replica.name} its port back.`,
    });
  }
  run.evicted.delete(replica.id);
  await release(host, replica, revision);
  const saved = run.removed.get(replica.id);
  const lost =
    revision &&
    (saved ||
      (parentsOf(revision.workload.definition).length > 0 &&
        (await lacksParent(host, replica, revision.workload, history))));
  if (lost) await recreate(host, replica, revision, saved);
  else await restartReplica(host, replica, revision?.workload);
  return !lost;
}

/** Lets a replica that was kept stopped be started again. */
async function release(host: Host, replica: Replica, revision: Revision | undefined): Promise<void> {
  if (revision) await setRestartPolicy(host, replica, containerTemplate(revision.pinned).HostConfig.RestartPolicy);
  await liftFence(host, replica);
}

/** A killed or failed run may have cleared the restart policy of a container that has been started since. */
export async function restorePolicies(host: Host, { replicas, record }: ServiceFacts): Promise<void> {
  for (const replica of isSettled(record) ? [] : replicas.filter(isLive)) {
    const revision = revisionOf(replica, record);
    const policy = (await inspectContainer(host.engine, replica.id))?.HostConfig.RestartPolicy;
    if (
      revision &&
      !revision.workload.oneShot &&
      policy?.Name !== containerTemplate(revision.pinned).HostConfig.RestartPolicy.Name
    )
      await release(host, replica, revision);
  }
}

export interface Retreat {
  /** The incoming replica stops before the outgoing one starts again. */
  readonly stopFirst: boolean;
  /** A failed replica stays, stopped, for inspection. */
  readonly keepFailed: boolean;
  readonly monitorMs?: number;
}

/** Undoes moves: the outgoing replicas serve again and the incoming ones go. It does not heed Ctrl-C. */
export async function putBack(
  job: ServiceRun,
  traffic: Traffic,
  swaps: readonly Swap[],
  retreat: Retreat,
): Promise<void> {
  const { host, plan } = job;
  const dismiss = async ({ incoming, failure }: Swap): Promise<void> => {
    if (!incoming) return;
    // First, since a kill after the stop would leave a container that the next reboot revives.
    await setRestartPolicy(host, incoming, { Name: "no" });
    await withdraw(job, traffic, incoming, plan.service);
    if (!failure || !retreat.keepFailed) await removeReplica(host, incoming);
    // Something may have started it again while its stop hook ran.
    else await stopReplica(host, incoming, {});
  };
  const restore = async (swap: Swap): Promise<void> => {
    const { outgoing } = swap;
    if (!outgoing || swap.closed) return;
    if (!canPutBack(job, swap))
      return release(host, outgoing, revisionOf(outgoing, job.link.history().services[outgoing.service]));
    const own = outgoing.service === plan.service;
    try {
      const container = await inspectContainer(host.engine, outgoing.id);
      if (!container?.State.Running) {
        say(job, `starting ${outgoing.name} again`);
        if (!(await revive(job, outgoing, job.link.history()))) return;
        // It has served before, so behind a gateway it need not wait for a slow probe.
        const expected = {
          check: container?.Config.Healthcheck,
          monitorMs: retreat.monitorMs,
          upForMs: 0,
          keepsData: true,
          fast: false,
        };
        if (own && traffic.gated) await traffic.awaitAccepting(outgoing, ACCEPT_AGAIN_MS);
        else if (!host.signal.aborted) {
          await awaitReady(
            host,
            job.watch,
            outgoing.id,
            { ...expected, mayRestart: false, mayFinish: false, startedEarlier: true },
            host.signal,
          );
        }
      }
      if (own) await traffic.admit(outgoing);
    } catch (error) {
      if (error === host.signal.reason) return;
      host.emit({
        type: "warning",
        service: plan.service,
        text: `${outgoing.name} did not come back: ${messageOf(error)}`,
      });
    }
  };

  // The engine's own shutdown may be what the replicas died of.
  await host.engine.outlastShutdown();
  // A replica that works is better than none, so it stays if the one that it replaced has been removed by hand.
  const present = await Promise.all(
    swaps.map(
      ({ outgoing }) => !outgoing || job.removed.has(outgoing.id) || inspectContainer(host.engine, outgoing.id),
    ),
  );
  const open = swaps.filter((swap, index) => present[index] || swap.failure || !swap.passed);
  const early = open.filter((swap) => retreat.stopFirst || !swap.passed || swap.failure);
  await allDone(early.map(dismiss));
  await allDone(open.map(restore));
  const late = open.filter((swap) => !early.includes(swap));
  if (late.length > 0) await traffic.reloadProxies();
  await allDone(late.map(dismiss));
  for (const swap of swaps) swap.closed = true;
  for (const swap of open) swap.passed = undefined;
  if (open.length > 0) await traffic.reloadProxies();
}
