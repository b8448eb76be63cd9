// One batch, step by step. Until its last step it can be reverted.

import { setMaxListeners } from "node:events";
import { isLive, keepsServing, type Move, type Replica, type ReplicaRef } from "#model";
import { allDone, isProblem, Problem } from "#util";
import { consultGates } from "./checkpoints.ts";
import { type Rollout, say } from "./progress.ts";
import { incomingOf, outgoingOf, Replacement } from "./replacement.ts";
import { isExclusive, revertFailed } from "./revert.ts";
import type { ReplicaDriver } from "./seams.ts";

export async function runBatch(rollout: Rollout, moves: readonly Move[], replicas: readonly Replica[]): Promise<void> {
  const { driver, progress, policy, plan, signal } = rollout;
  const holders = moves.some((move) => move.incoming) ? await driver.holders() : [];
  const outgoing = (move: Move): Replica | undefined => replicas.find(({ id }) => id === move.outgoing?.id);
  progress.batch = [
    ...moves.map((move) => new Replacement(move, outgoing(move))),
    ...holders.map((holder) => new Replacement({ number: 0, stopFirst: true }, holder)),
  ];
  progress.replacements.push(...progress.batch);

  const create = (): Promise<void> => createIncoming(rollout, replicas);
  const exclusive = isExclusive(rollout);
  const steps = [
    // Creating can fail, and would lengthen a gap. But a container that exists can be started by anyone.
    exclusive ? () => driver.prepare() : create,
    async () => {
      signal.throwIfAborted();
      if (stopsFirst(rollout).some(isLive)) await consultGates(rollout, "stopping");
    },
    async () => {
      await suspend(rollout, stopsFirst(rollout), replicas);
      if (exclusive) await create();
    },
    () => startIncoming(rollout),
    () => consultGates(rollout, "ready"),
    () => admitIncoming(rollout),
    ...(keepsServing(policy) ? [] : [() => stopOutgoing(rollout)]),
  ];
  for (const step of steps) {
    await step();
    await revertFailed(rollout);
    if (progress.halted) return;
  }

  const done = policy.keepOld ? [] : retiring(rollout);
  await driver.remove(outgoingOf(done));
  for (const replacement of done) replacement.close();
  for (const { outgoing, open } of progress.batch)
    if (open && outgoing && outgoing.service !== plan.service)
      await driver.handOver(outgoing, incomingOf(progress.batch));
  progress.batch = [];
}

/** The batch's replacements that have neither failed nor been reverted. */
const underWay = ({ progress }: Rollout): Replacement[] =>
  progress.batch.filter((one) => one.open && !one.is("failed"));

/** Those whose outgoing replica is the service's own, and is not left for another service to evict. */
const retiring = (rollout: Rollout): Replacement[] =>
  underWay(rollout).filter(
    ({ outgoing }) => outgoing?.service === rollout.plan.service && !rollout.plan.yields.includes(outgoing.id),
  );

/** Runs a step of each replacement. A step that fails fails its replacement, and no other. */
async function forEach(
  { progress }: Rollout,
  replacements: readonly Replacement[],
  step: (replacement: Replacement) => Promise<unknown>,
): Promise<void> {
  const attempt = (replacement: Replacement): Promise<unknown> =>
    step(replacement).catch((error) => {
      if (!isProblem(error, "failed", "refused")) throw error;
      return progress.fail(replacement, { reason: error.message, hint: error.hint });
    });
  await allDone(replacements.map(attempt));
}

function createIncoming(rollout: Rollout, others: readonly Replica[]): Promise<void> {
  const fresh = rollout.progress.batch.filter(({ move }) => move.incoming === "new");
  return forEach(rollout, fresh, async (one) => {
    const { number, canary } = one.move;
    const request = { number, canary, predecessor: one.outgoing, others, together: fresh.length };
    one.created(await rollout.driver.create(request));
  });
}

const stopsFirst = (rollout: Rollout): Replica[] => outgoingOf(underWay(rollout).filter(({ move }) => move.stopFirst));

/** Stops replicas so that they can come back, but not by themselves. `all` are the service's, where it may have no other. */
async function suspend(rollout: Rollout, first: readonly Replica[], all?: readonly Replica[]): Promise<void> {
  const { driver, router, scaleEvents } = rollout;
  await allDone(
    first.map(async (replica) => {
      if (isLive(replica)) say(rollout, `stopping ${replica.name}`);
      await router.drain(replica);
      // Started by hand, one that is kept while its successor is verified would serve beside it.
      await driver.suspend(replica, isExclusive(rollout) || Boolean(rollout.policy.verifyMs));
    }),
  );
  scaleEvents.stopped(first);
  if (first.some(isLive) && (all?.some((replica) => isLive(replica) && !first.includes(replica)) ?? true))
    await router.refresh();
}

/** Left running without its start hook, a replica would pass the next run's check. */
export const startOrStop = (driver: ReplicaDriver, replica: ReplicaRef): Promise<void> =>
  driver.start(replica).catch(async (error) => {
    await driver.stop(replica);
    throw error;
  });

async function startIncoming(rollout: Rollout): Promise<void> {
  const { driver, progress, scaleEvents, signal } = rollout;
  const fresh = (): Replacement[] => underWay(rollout).filter(({ move }) => move.incoming === "new");
  await forEach(rollout, fresh(), async ({ state: { incoming } }) => {
    signal.throwIfAborted();
    if (incoming) await startOrStop(driver, incoming);
  });
  scaleEvents.started(incomingOf(fresh()));
  const wait = awaitIncoming(rollout);
  if (!rollout.deferred) return wait;
  wait.catch(() => {});
  progress.waits.push(wait);
}

async function awaitIncoming(rollout: Rollout): Promise<void> {
  const { driver, progress, plan } = rollout;
  // Once an update has failed there is no point in waiting for the rest of its batch.
  const lost = new AbortController();
  const signal = AbortSignal.any([rollout.signal, lost.signal]);
  setMaxListeners(0, signal);
  const stopIfHalted = (): void => {
    if (progress.halted && plan.action === "update") lost.abort(new Problem("interrupted", "The batch has failed."));
  };
  const awaitOne = async (replacement: Replacement): Promise<void> => {
    const { incoming } = replacement.state;
    if (!incoming) return;
    if (rollout.deferred) replacement.passed(incoming, { finished: false });
    const readiness = await driver.awaitReady(incoming, replacement.move.incoming !== "new", signal);
    replacement.passed(incoming, readiness);
    say(
      rollout,
      `${incoming.name} ${readiness.finished ? "exited with status 0, and is taken to be done" : "is ready"}`,
    );
  };
  stopIfHalted();
  await allDone(underWay(rollout).map((one) => forEach(rollout, [one], awaitOne).then(stopIfHalted))).catch((error) => {
    if (error !== lost.signal.reason) throw error;
    rollout.signal.throwIfAborted();
  });
}

async function admitIncoming(rollout: Rollout): Promise<void> {
  const { router, clock, goal, signal } = rollout;
  const ready = underWay(rollout).filter((one) => one.is("ready"));
  await forEach(rollout, ready, async ({ state, move }) => state.incoming && router.admit(state.incoming, move.canary));
  await router.refresh();
  const noticeMs = router.noticeMs(outgoingOf(ready.filter(({ move }) => !move.stopFirst)));
  const end = clock.now() + (ready.length > 0 ? Math.max(goal.workload.strategy.afterReadyMs ?? 0, noticeMs) : 0);
  await consultGates(rollout, "admitted");
  if (clock.now() >= end || !ready.some((one) => one.is("ready"))) return;
  await clock.sleep(end - clock.now(), signal);
  await consultGates(rollout, "waited");
}

async function stopOutgoing(rollout: Rollout): Promise<void> {
  const leaving = retiring(rollout);
  if (rollout.policy.keepOld) await suspend(rollout, outgoingOf(leaving.filter(({ move }) => !move.stopFirst)));
  else await stopReplicas(rollout, outgoingOf(leaving));
  // Until it is removed, an old replica can still come back.
  await consultGates(rollout, "stopped");
}

export async function stopReplicas(
  { driver, router, scaleEvents, plan }: Rollout,
  replicas: readonly Replica[],
): Promise<void> {
  const live = replicas.filter(isLive);
  await allDone(live.map((replica) => router.drain(replica).then(() => driver.stop(replica))));
  scaleEvents.stopped(live);
  if (live.length > 0 && plan.to > 0) await router.refresh();
}
