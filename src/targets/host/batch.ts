// Carries out a rollout's batches, and remembers how each move went.

import { setMaxListeners } from "node:events";
import { inspectContainer } from "#docker/containers";
import type { Outcome, ReplicaFailure } from "#model/events";
import type { Move, Policy } from "#model/plan";
import { isLive, type Replica } from "#model/replica";
import type { PrivateData } from "#model/storage";
import { traefikLabels } from "#model/traits";
import { podOf } from "#model/workload";
import { allDone } from "#util/data";
import { messageOf, Problem } from "#util/errors";
import { sleep } from "#util/sleep";
import type { Census } from "./census.ts";
import type { Arrivals, PinnedGoal } from "./containers/driver.ts";
import { goalOf, type ServiceRun, say } from "./context.ts";
import { troubleInPod } from "./pods/containers.ts";
import { removeReplica } from "./replicas/lifecycle.ts";
import { listReplicas } from "./replicas/list.ts";
import { postMortem, timeToHealthy, troubleWith } from "./replicas/readiness.ts";
import { canPutBack, keepStopped, putBack, type Swap, withdraw } from "./replicas/suspend.ts";
import { discard } from "./replicas/tidy.ts";
import type { Traffic } from "./routers.ts";

/** Traefik applies changes at most every 2 s. */
const TRAEFIK_MS = 2500;
/** Events can be lost, so replicas of earlier batches are also looked at in turn, this many at a time. */
const CHECKED_IN_TURN = 8;

export interface Means {
  readonly policy: Policy;
  readonly traffic: Traffic;
  readonly arrivals: Arrivals;
  readonly census: Census;
  /** New replicas are taken for ready at once, and judged later. */
  readonly deferred: boolean;
}

export class Batches {
  readonly swaps: Swap[] = [];
  /** The batch under way. */
  private current: readonly Swap[] = [];
  private readonly judged = new Set<Swap>();
  private readonly watched: Promise<void>[] = [];

  constructor(
    private readonly job: ServiceRun,
    private readonly goal: PinnedGoal,
    private readonly means: Means,
  ) {}

  get failures(): ReplicaFailure[] {
    return this.swaps.flatMap((swap) => swap.failure ?? []);
  }

  get finished(): true | undefined {
    return this.swaps.some((swap) => swap.finished) || undefined;
  }

  get data(): PrivateData | undefined {
    return this.means.arrivals.data;
  }

  get readyMs(): number | undefined {
    const times = this.swaps.flatMap(({ passed }) => passed?.readyMs ?? []);
    return times.length > 0 ? Math.max(...times) : undefined;
  }

  private get exclusive(): boolean {
    return Boolean(this.means.policy.exclusive) || this.job.plan.evicts.some(({ forData }) => forData);
  }

  /** More replicas have failed than the service tolerates. */
  get halted(): boolean {
    const { onFailure, maxFailureRatio } = this.goal.workload.strategy;
    if (this.goal.goesBack) return this.failures.length > 0;
    // Compose keeps the ratio as a 32-bit float.
    return onFailure !== "continue" && this.failures.length > this.goal.count * maxFailureRatio + 1e-6;
  }

  async run(moves: readonly Move[], replicas: readonly Replica[]): Promise<void> {
    const { job, means } = this;
    const evicted = moves.some((move) => move.incoming) ? await this.evictions() : [];
    const batch: Swap[] = [
      ...moves.map((move) => ({
        move,
        outgoing: replicas.find(({ id }) => id === move.outgoing?.id),
        incoming: move.incoming === "new" ? undefined : move.incoming,
      })),
      ...evicted.map((outgoing) => ({ move: { number: 0, stopFirst: true }, outgoing })),
    ];
    this.current = batch;
    this.swaps.push(...batch);
    const going = (): Swap[] => batch.filter((swap) => !swap.failure && !swap.closed);
    const fresh = batch.filter((swap) => swap.move.incoming === "new");

    const create = (): Promise<void> =>
      this.each(fresh, async (swap) => {
        swap.incoming = await means.arrivals.create(swap.move.number, swap.outgoing, replicas, fresh.length);
      });

    // Creating can fail, and would lengthen a gap. But a container that exists can be started by anyone.
    await (this.exclusive ? means.arrivals.prepare() : create());
    if (await this.judge()) return;
    job.host.signal.throwIfAborted();
    const first = going().flatMap((swap) => (swap.move.stopFirst ? (swap.outgoing ?? []) : []));
    await allDone(first.map((replica) => keepStopped(job, means.traffic, replica, this.exclusive)));
    means.census.stopped(first.map(({ id }) => id));
    if (first.some(isLive) && replicas.some((replica) => isLive(replica) && !first.includes(replica)))
      await means.traffic.reloadProxies();
    if (this.exclusive) await create();
    if (await this.judge()) return;

    await this.bringUp(going().filter((swap) => swap.incoming));
    if (await this.judge()) return;
    const arrived = going().filter((swap) => swap.passed && !swap.finished);
    await this.each(arrived, async ({ incoming }) => incoming && means.traffic.admit(incoming));
    await means.traffic.reloadProxies();
    await sleep(this.settleMs(arrived), job.host.signal);
    await this.recheck(false);
    if (this.halted) return;

    if (!means.policy.keepOld) {
      const own = (): Swap[] =>
        going().filter(
          ({ outgoing }) => outgoing?.service === job.plan.service && !job.plan.yields.includes(outgoing.id),
        );
      await this.stop(own().flatMap((swap) => swap.outgoing ?? []));
      // Until it is removed, an old replica can still come back.
      await this.recheck(false);
      if (this.halted) return;
      const done = own();
      await discard(
        job,
        done.flatMap((swap) => swap.outgoing ?? []),
        await listReplicas(job.host, job.plan.service),
      );
      for (const swap of done) swap.closed = true;
    }
    await this.releaseEvicted(evicted, batch);
    this.current = [];
  }

  /** Stops replicas for good. */
  async stop(replicas: readonly Replica[]): Promise<void> {
    const { job, means } = this;
    const live = replicas.filter(isLive);
    await allDone(live.map((replica) => withdraw(job, means.traffic, replica, replica.service)));
    means.census.stopped(live.map(({ id }) => id));
    if (live.length > 0 && job.plan.to > 0) await means.traffic.reloadProxies();
  }

  /** A replica that passed has failed after all if it is in trouble before the rollout ends. */
  async recheck(all: boolean): Promise<void> {
    const { host, watch } = this.job;
    const passed = this.means.deferred ? [] : this.swaps.filter((swap) => !swap.failure && !swap.finished);
    const earlier = passed.filter((swap) => swap.passed && !this.current.includes(swap));
    const overdue = earlier
      .sort((a, b) => (a.passed?.checkedAt ?? 0) - (b.passed?.checkedAt ?? 0))
      .slice(0, CHECKED_IN_TURN);
    await allDone(
      passed.map(async (swap) => {
        const { incoming, passed } = swap;
        if (!incoming || !passed) return;
        const due = all || this.current.includes(swap) || overdue.includes(swap);
        if (!due && passed.seen === watch.seen(incoming.id)) return;
        passed.seen = watch.seen(incoming.id);
        passed.checkedAt = Date.now();
        const trouble =
          troubleWith(await inspectContainer(host.engine, incoming.id), passed.startedAt) ??
          (podOf(this.goal.workload) && (await troubleInPod(host, incoming, passed.at)));
        if (trouble) await this.fail(swap, `${trouble} after it was ready`);
      }),
    );
    await this.judge();
  }

  /** After Ctrl-C, or an error, the batch under way is put back unless it is all that the service has. */
  async abandon(): Promise<void> {
    const open = this.current.filter((swap) => !swap.closed);
    await this.putBack(open.filter((swap) => this.job.plan.from > 0 || canPutBack(this.job, swap)));
  }

  putBack(
    swaps: readonly Swap[],
    stopFirst: boolean = swaps.some((swap) => swap.move.stopFirst && swap.outgoing),
  ): Promise<void> {
    // `docker compose start` would run a kept container beside the old one, on the same data.
    const keepFailed = !((this.data || this.exclusive) && swaps.some((swap) => swap.outgoing && !swap.closed));
    return putBack(this.job, this.means.traffic, swaps, {
      stopFirst,
      keepFailed,
      monitorMs: this.goal.workload.strategy.rollback.monitorMs,
    });
  }

  /** The verdict on replicas that were taken for ready. */
  later(): Promise<Outcome> | undefined {
    if (this.watched.length === 0) return undefined;
    const verdict = (state: Outcome["state"]): Outcome => ({
      state: this.failures.length > 0 ? "failed" : state,
      failures: this.failures,
      finished: this.finished,
    });
    return allDone(this.watched).then(
      () => verdict("complete"),
      () => verdict("interrupted"),
    );
  }

  private async bringUp(swaps: readonly Swap[]): Promise<void> {
    const { job, means } = this;
    // Once the batch is lost there is no point in waiting for the rest of it.
    const lost = new AbortController();
    const signal = AbortSignal.any([job.host.signal, lost.signal]);
    setMaxListeners(0, signal);
    await this.each(swaps, async ({ move, incoming }) => {
      job.host.signal.throwIfAborted();
      if (incoming && move.incoming === "new") await means.arrivals.start(incoming);
    });
    const started = swaps.filter((swap) => !swap.failure);
    means.census.started(
      started.flatMap(({ move, incoming }) => (move.incoming === "new" ? (incoming?.id ?? []) : [])),
    );
    const loseIfHalted = (): void => {
      if (this.halted && job.plan.action === "update") lost.abort(new Problem("interrupted", "The batch has failed."));
    };
    loseIfHalted();
    const waiting = allDone(
      started.map(async (swap) => {
        const { incoming, move } = swap;
        if (!incoming) return;
        const seen = job.watch.seen(incoming.id);
        if (means.deferred) swap.passed = { startedAt: "", seen, checkedAt: 0 };
        await this.each([swap], async () => {
          const container = await means.arrivals.ready(incoming, move.incoming !== "new", signal);
          const { State } = container;
          const readyMs = move.incoming === "new" ? timeToHealthy(container) : undefined;
          Object.assign(swap, {
            passed: { startedAt: State.StartedAt, seen, checkedAt: Date.now(), at: job.host.engine.now(), readyMs },
            finished: !State.Running,
          });
          say(job, `${incoming.name} ${State.Running ? "is ready" : "exited with status 0, and is taken to be done"}`);
        });
        loseIfHalted();
      }),
    ).then(() => {});
    if (means.deferred) {
      waiting.catch(() => {});
      this.watched.push(waiting);
    } else
      await waiting.catch((error) =>
        error === lost.signal.reason ? job.host.signal.throwIfAborted() : Promise.reject(error),
      );
  }

  /** Runs a step of each move. A step that fails fails its move, and no other. */
  private async each(swaps: readonly Swap[], step: (swap: Swap) => Promise<unknown>): Promise<void> {
    await allDone(
      swaps.map((swap) =>
        step(swap).catch((error) => {
          if (!(error instanceof Problem) || error.kind === "interrupted" || error.kind === "locked") throw error;
          return this.fail(swap, messageOf(error), error.hint);
        }),
      ),
    );
  }

  private async fail(swap: Swap, reason: string, hint?: string): Promise<void> {
    const { host, plan, link } = this.job;
    const replica = swap.incoming ?? { id: "-", name: `replica ${swap.move.number} of ${plan.service}` };
    swap.failure = { ...(await postMortem(host, replica, reason)), hint };
    say(this.job, `${replica.name} failed: ${reason}`);
    link.note(`${replica.name} failed: ${reason}`);
  }

  /** Puts back the moves that failed, or the whole batch if the rollout is over. Resolves true in that case. */
  private async judge(): Promise<boolean> {
    const { job } = this;
    if (this.means.deferred) return this.halted;
    const failed = this.swaps.filter((swap) => swap.failure && !this.judged.has(swap));
    if (failed.length === 0) return this.halted;
    for (const swap of failed) this.judged.add(swap);
    const needless = this.halted || this.current.every((swap) => swap.failure || !swap.move.incoming);
    // Added replicas that work are kept, since they are of the version that runs anyway.
    const sunk = this.current.filter(
      (swap) => needless && !swap.closed && (job.plan.action === "update" || !swap.passed),
    );
    const undone = [...new Set([...failed, ...sunk])];
    const others = (await listReplicas(job.host, job.plan.service)).some(
      (replica) => isLive(replica) && !undone.some((swap) => swap.incoming?.id === replica.id),
    );
    // With nothing else to serve, a failed replica is left running: it may yet come good.
    if (others || undone.some((swap) => canPutBack(job, swap))) await this.putBack(undone);
    return this.halted;
  }

  private settleMs(arrived: readonly Swap[]): number {
    const { strategy, definition } = this.goal.workload;
    // The old replica's labels count too: they may just have moved to a gateway, which Traefik has yet to see.
    const routed = [definition, ...arrived.map((swap) => swap.outgoing)].some(
      (owner) => Object.keys(traefikLabels(owner?.labels)).length > 0,
    );
    const overlap = arrived.some((swap) => swap.outgoing && !swap.move.stopFirst);
    return arrived.length === 0 ? 0 : Math.max(strategy.afterReadyMs ?? 0, routed && overlap ? TRAEFIK_MS : 0);
  }

  private async evictions(): Promise<Replica[]> {
    const { host, plan } = this.job;
    if (plan.evicts.length === 0) return [];
    return (await listReplicas(host)).filter((replica) =>
      plan.evicts.some(({ id, forData }) => id === replica.id && (forData || isLive(replica))),
    );
  }

  /** An evicted replica goes if it has a successor. Otherwise its own service's turn is still to come. */
  private async releaseEvicted(evicted: readonly Replica[], batch: readonly Swap[]): Promise<void> {
    const { job } = this;
    for (const holder of evicted) {
      if (batch.some((swap) => swap.outgoing === holder && swap.closed)) continue;
      const succeeded = (await listReplicas(job.host, holder.service)).some(
        (replica) => isLive(replica) && replica.replaces === holder.id,
      );
      if (succeeded) await removeReplica(job.host, holder);
      else if (isLive(holder) && goalOf(job, holder.service))
        job.evicted.set(holder.id, { holder, takers: batch.flatMap((swap) => swap.incoming ?? []) });
    }
  }
}
