// The steps of one move: a replica comes, one goes, and either can be put back.

import { allDone } from "../model/data.ts";
import { messageOf } from "../model/errors.ts";
import type { ReplicaFailure } from "../model/events.ts";
import type { History } from "../model/history.ts";
import { revisionOf } from "../model/identity.ts";
import type { Move, ReplicaRef } from "../model/plan.ts";
import { isLive, type Replica } from "../model/replica.ts";
import { parentsOf } from "../model/traits.ts";
import { settled } from "../plan/changes.ts";
import { inspect } from "./containers.ts";
import { type Job, type Run, say, stopSettings } from "./job.ts";
import { graceOf, removeReplica, restartReplica, setRestartPolicy, stopReplica } from "./lifecycle.ts";
import { awaitReady } from "./readiness.ts";
import { lacksParent, recreate } from "./reparent.ts";
import { templateIn } from "./template.ts";
import type { Traffic } from "./traffic.ts";

const ACCEPT_AGAIN_MS = 60_000;

/** A move under way. */
export interface Swap {
  readonly move: Move;
  readonly outgoing?: Replica;
  incoming?: ReplicaRef;
  /** Set once the incoming replica has passed: when it started, and how many events it had had. */
  passed?: { readonly startedAt: string; seen: number; readonly at?: number };
  /** It exited with status 0, and that is all it was meant to do. */
  finished?: boolean;
  failure?: ReplicaFailure;
  /** The outgoing replica has been removed, or the move has been put back. */
  closed?: boolean;
}

/** Takes a replica out of service and stops it, in a way that it can come back from. */
export async function withdraw(
  job: Job,
  traffic: Traffic,
  replica: ReplicaRef,
  service: string,
  interruptible: boolean = false,
): Promise<void> {
  const settings = stopSettings(job, service);
  await traffic.drain(replica, graceOf(settings.workload));
  await stopReplica(job.host, replica, { ...settings, interruptible });
}

export async function keepStopped(job: Job, traffic: Traffic, replica: Replica): Promise<void> {
  if (isLive(replica)) say(job, `stopping ${replica.name}`);
  await withdraw(job, traffic, replica, replica.service, true);
  await keepDown(job, replica, replica.service);
}

/** An engine that restarted since the replica stopped has revived it, so it is stopped again once it has no policy. */
async function keepDown(job: Job, replica: ReplicaRef, service: string): Promise<void> {
  await setRestartPolicy(job.host, replica, { Name: "no" });
  await stopReplica(job.host, replica, stopSettings(job, service));
}

/** Whether a stopped replica is one that we stopped, in this run or in one that did not end well. */
function wasServing({ serving, link }: Job, replica: Replica): boolean {
  if (serving.has(replica.id)) return true;
  const outcome = revisionOf(replica, link.before)?.outcome;
  return !settled(link.before) && (outcome === "complete" || outcome === "undone");
}

export const canPutBack = (job: Job, swap: Swap): boolean =>
  Boolean(swap.outgoing && !swap.closed && wasServing(job, swap.outgoing));

/** Starts a replica that was kept stopped, as its own revision has it. Resolves false if that took a new container. */
export async function revive(run: Run, replica: Replica, history: History): Promise<boolean> {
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
  if (revision) await setRestartPolicy(host, replica, templateIn(revision.pinned).HostConfig.RestartPolicy);
  const orphaned =
    revision &&
    parentsOf(revision.workload.definition).length > 0 &&
    (await lacksParent(host, replica, revision.workload, history.key));
  if (orphaned) await recreate(host, replica, revision);
  else await restartReplica(host, replica, revision?.workload);
  return !orphaned;
}

export interface Retreat {
  /** The incoming replica stops before the outgoing one starts again. */
  readonly stopFirst: boolean;
  /** A failed replica stays, stopped, for inspection. */
  readonly keepFailed: boolean;
  readonly monitorMs?: number;
}

/** Undoes moves: the outgoing replicas serve again and the incoming ones go. It does not heed Ctrl-C. */
export async function putBack(job: Job, traffic: Traffic, swaps: readonly Swap[], retreat: Retreat): Promise<void> {
  const { host, plan } = job;
  const dismiss = async ({ incoming, failure }: Swap): Promise<void> => {
    if (!incoming) return;
    await withdraw(job, traffic, incoming, plan.service);
    if (failure && retreat.keepFailed) await keepDown(job, incoming, plan.service);
    else await removeReplica(host, incoming);
  };
  const restore = async (swap: Swap): Promise<void> => {
    const { outgoing } = swap;
    if (!outgoing || !canPutBack(job, swap)) return;
    const own = outgoing.service === plan.service;
    try {
      const container = await inspect(host.engine, outgoing.id);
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
  const present = await Promise.all(swaps.map(({ outgoing }) => !outgoing || inspect(host.engine, outgoing.id)));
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
