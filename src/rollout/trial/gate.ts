// The trial: an old replica goes only once its successor has done as well on real requests.

import { DEFAULT_MONITOR_MS, type ReplicaRef, type Responses } from "#model";
import { type Counts, countsSince, plural, sumCounts } from "#util";
import { say } from "../progress.ts";
import type { Checkpoint, Decision, Gate, Reading, RolloutContext, Traffic } from "../seams.ts";
import { Evidence } from "./evidence.ts";

const POLL_MS = 10;
/** A service has traffic if it had a request this lately. One that had some during the rollout may be quiet for longer. */
const LATELY_MS = 2000;
/** A trial ends when its replicas have had no request for this long. */
const QUIET_MS = 3000;
/** What is waited for of a version that stops before its successor starts. */
const SAMPLE = { requests: 200, limitMs: 1000 };
/** Requests a second for a batch on trial: a few at first, and more for each that went well. */
const RAMP = { first: 60, perSuccess: 40 };
/** The old version must keep enough to be compared with. */
const LARGEST_SHARE = 0.8;

export type TrialContext = Pick<RolloutContext, "plan" | "goal" | "clock" | "emit" | "signal"> & {
  readonly traffic: Traffic;
};

const countsIn = (counts: ReadonlyMap<string, Counts>, replicas: readonly ReplicaRef[]): Counts =>
  sumCounts(replicas.flatMap(({ id }) => counts.get(id) ?? []));

export const countsText = ({ errors, requests }: Counts): string => `${errors} of ${plural(requests, "request")}`;

export function trialGate(context: TrialContext): Gate {
  let trial: Trial | undefined;
  return async (checkpoint) => {
    const life = context.traffic.before();
    if (!life || checkpoint.old.length === 0) return { verdict: "go" };
    trial ??= new Trial(context, checkpoint.old, countsIn(life, checkpoint.old));
    return trial.check(checkpoint);
  };
}

class Trial {
  private readonly began: number;
  private readonly monitorMs: number;
  private evidence: Evidence;
  /** The new replicas that have passed their checks. */
  private judged: readonly ReplicaRef[] = [];
  /** Those of them that are on trial. */
  private trying: readonly ReplicaRef[] = [];
  private previous: Reading["replicas"] = new Map();
  /** Set once the new version has been blamed, and has lost its traffic. */
  private blamed?: Responses;
  /** How long the batch under way has been held up already. */
  private spentMs = 0;

  constructor(
    private readonly context: TrialContext,
    private readonly old: readonly ReplicaRef[],
    private readonly life: Counts,
  ) {
    const { clock, goal, traffic } = context;
    this.began = traffic.openedAt ?? clock.now();
    this.monitorMs = goal.workload.strategy.update.monitorMs ?? DEFAULT_MONITOR_MS;
    this.evidence = new Evidence(life);
    // So a failure ends the new version's traffic at once, whatever the loop is waiting for.
    traffic.onReading((reading) => this.take(reading));
  }

  async check({ at, passed, batch }: Checkpoint): Promise<Decision> {
    const { traffic } = this.context;
    this.judged = passed;
    if (at === "stopping") await this.sampleOld();
    else if (at === "ready") this.ramp(batch);
    else if (at === "admitted") await this.tryOut(batch).finally(() => this.ramp([]));
    else await traffic.read();
    const responses = this.blamed;
    if (!responses) return { verdict: "go" };
    // Under `failure_action: continue`, the next batch gets a trial of its own.
    [this.blamed, this.judged, this.evidence] = [undefined, [], new Evidence(this.life)];
    const reason = `the new version failed ${countsText(responses.new)}, and the old one ${countsText(responses.old)}`;
    // The first is shown with its logs.
    const worst = passed.toSorted((a, b) => countsIn(this.previous, [b]).errors - countsIn(this.previous, [a]).errors);
    return { verdict: "abort", faults: worst.map((replica) => ({ replica, reason, responses })) };
  }

  private take({ replicas }: Reading): void {
    const added = (some: readonly ReplicaRef[]): Counts =>
      countsSince(countsIn(this.previous, some), countsIn(replicas, some));
    const alone = !this.old.some(({ id }) => replicas.get(id)?.offered);
    this.evidence.add({ new: added(this.judged), old: added(this.old) }, alone);
    this.previous = replicas;
    if (this.evidence.blames()) this.blame();
    if (this.trying.length > 0) this.ramp(this.trying);
  }

  /** A batch gets no more than it will have once its predecessors are gone. */
  private ramp(batch: readonly ReplicaRef[]): void {
    const { clock, traffic, goal } = this.context;
    this.trying = batch;
    const { requests, errors } = countsIn(this.previous, batch);
    const perSecond = (1000 * sumCounts([...this.previous.values()]).requests) / Math.max(1, clock.now() - this.began);
    const earned = (RAMP.first + RAMP.perSuccess * (requests - errors)) / perSecond;
    traffic.throttle(batch, Math.min(earned, batch.length / goal.count, LARGEST_SHARE));
  }

  private blame(): void {
    this.blamed ??= this.evidence.responses;
    this.context.traffic.withdraw(this.judged);
  }

  private hasTraffic({ replicas, idleMs }: Reading): boolean {
    return idleMs < (sumCounts([...replicas.values()]).requests > 0 ? QUIET_MS : LATELY_MS);
  }

  private async sampleOld(): Promise<void> {
    const { clock, traffic, signal } = this.context;
    const began = clock.now();
    for (; ; await clock.sleep(POLL_MS, signal)) {
      const reading = await traffic.read();
      this.spentMs = clock.now() - began;
      const enough = countsIn(reading.replicas, this.old).requests >= SAMPLE.requests;
      if (enough || reading.idleMs >= LATELY_MS || this.spentMs >= Math.min(SAMPLE.limitMs, this.monitorMs / 2)) return;
    }
  }

  private async tryOut(batch: readonly ReplicaRef[]): Promise<void> {
    const { clock, traffic, signal } = this.context;
    const end = clock.now() + this.monitorMs - this.spentMs;
    this.spentMs = 0;
    let heard = { requests: 0, at: clock.now() };
    for (; ; await clock.sleep(POLL_MS, signal)) {
      const reading = await traffic.read();
      const [now, own] = [clock.now(), countsIn(reading.replicas, batch)];
      const exposed = batch.some(({ id }) => reading.replicas.get(id)?.offered);
      if (this.blamed || !exposed || (!this.hasTraffic(reading) && own.requests === 0)) return;
      if (this.evidence.clears(own))
        return say(this.context, `${namesOf(batch)} failed ${countsText(own)}: no worse than the old version`);
      if (own.requests > heard.requests) heard = { requests: own.requests, at: now };
      if (now >= end || now - heard.at >= QUIET_MS) return this.endUndecided(batch, own);
    }
  }

  private endUndecided(batch: readonly ReplicaRef[], own: Counts): void {
    const { emit, plan } = this.context;
    const text = `${namesOf(batch)} failed ${countsText(own)}: too few to tell it from the old version`;
    if (this.evidence.blames(true)) this.blame();
    else emit({ type: own.errors > 0 ? "warning" : "progress", service: plan.service, text });
  }
}

const namesOf = (replicas: readonly ReplicaRef[]): string => replicas.map(({ name }) => name).join(", ");
