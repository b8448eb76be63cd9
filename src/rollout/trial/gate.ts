// The trial: an old replica goes only once its successor has done as well on real requests.

import { DEFAULT_MONITOR_MS, type ReplicaRef, type Responses } from "#model";
import { type Counts, countsSince, formatDuration, plural, sumCounts } from "#util";
import { say } from "../progress.ts";
import type { Checkpoint, Decision, Fault, Gate, Reading, RolloutContext } from "../seams.ts";
import { Evidence } from "./evidence.ts";
import { countsText, totalIn } from "./readings.ts";

const POLL_MS = 10;
/** A service has traffic if it had a request this lately. One that had some during the rollout may be quiet for longer. */
const LATELY_MS = 2000;
/** A trial ends when its replicas have had no request for this long. */
const QUIET_MS = 3000;
/** What is waited for of a version that stops before its successor starts. */
const SAMPLE = { requests: 200, limitMs: 1000 };
/** Requests a second for a batch on trial: a few at first, and more for each that went well. */
const RAMP = { first: 15, perSuccess: 100 };
/** The old version must keep enough to be compared with: half, until so many requests have gone well. */
const SHARE = { first: 0.5, successes: 5, largest: 0.8 };
/** A batch hangs if it has had so many requests, the first so long ago, and has answered none. */
const HANG = { requests: 3, ms: 3000 };

export type TrialContext = Pick<RolloutContext, "plan" | "goal" | "clock" | "emit" | "signal" | "traffic">;

export function trialGate(context: TrialContext): Gate {
  let trial: Trial | undefined;
  return async (checkpoint) => {
    const before = context.traffic.before();
    if (!before || checkpoint.old.length === 0) return { verdict: "go" };
    trial ??= new Trial(context, checkpoint.old, (some) => sumCounts(some.flatMap(({ id }) => before.get(id) ?? [])));
    return trial.check(checkpoint);
  };
}

class Trial {
  private readonly began: number;
  private readonly monitorMs: number;
  private evidence: Evidence;
  /** The new replicas that have passed their checks, and those of them that are on trial. */
  private judged: readonly ReplicaRef[] = [];
  private trying: readonly ReplicaRef[] = [];
  private latest: Reading = { replicas: new Map(), idleMs: Infinity };
  /** Set once the new version has been blamed, and has lost its traffic. */
  private blamed?: Omit<Fault, "replica">;
  /** How long the batch under way was held up before its start, and how much longer it may be. */
  private sampledMs = 0;
  private leftMs = 0;

  /** `before` gives what replicas had answered before this rollout. */
  constructor(
    private readonly context: TrialContext,
    private readonly old: readonly ReplicaRef[],
    private readonly before: (replicas: readonly ReplicaRef[]) => Counts,
  ) {
    const { clock, goal, traffic } = context;
    this.began = traffic.openedAt ?? clock.now();
    this.monitorMs = goal.workload.strategy.update.monitorMs ?? DEFAULT_MONITOR_MS;
    this.evidence = new Evidence(before(old));
    // So a failure ends the new version's traffic at once, whatever the loop is waiting for.
    traffic.onReading((reading) => this.take(reading));
  }

  async check({ at, passed, batch }: Checkpoint): Promise<Decision> {
    this.judged = passed;
    if (at === "stopping") await this.sampleOld();
    else if (at === "ready") this.begin(batch);
    else if (at === "admitted") await this.tryOut(batch).finally(() => this.ramp([]));
    // Sticky sessions come only once their old replica has stopped, and that can still come back.
    else if (at === "stopped" && totalIn(this.latest, batch).requests === 0) await this.tryOut(batch);
    else await this.context.traffic.read();

    const { blamed } = this;
    if (!blamed) return { verdict: "go" };
    // Under `failure_action: continue`, the next batch gets a trial of its own.
    [this.blamed, this.judged, this.evidence] = [undefined, [], new Evidence(this.before(this.old))];
    // The first is shown with its logs.
    const worst = passed.toSorted((a, b) => totalIn(this.latest, [b]).errors - totalIn(this.latest, [a]).errors);
    return { verdict: "abort", faults: worst.map((replica) => ({ replica, ...blamed })) };
  }

  /** A paused canary, or a replica that a killed run had admitted, has served beside the old version since. */
  private begin(batch: readonly ReplicaRef[]): void {
    [this.leftMs, this.sampledMs] = [this.monitorMs - this.sampledMs, 0];
    const served = this.before(batch);
    if (served.requests > 0) this.weigh({ new: served, old: this.before(this.old) }, false);
    this.ramp(batch);
  }

  private take(reading: Reading): void {
    const added = (some: readonly ReplicaRef[]): Counts =>
      countsSince(totalIn(this.latest, some), totalIn(reading, some));
    this.weigh({ new: added(this.judged), old: added(this.old) }, !isOffered(reading, this.old));
    this.latest = reading;
    if (this.trying.length > 0) this.ramp(this.trying);
  }

  private weigh(responses: Responses, alone: boolean): void {
    this.evidence.add(responses, alone);
    if (this.evidence.blames()) this.blame();
  }

  /** A batch gets no more than it will have once its predecessors are gone. */
  private ramp(batch: readonly ReplicaRef[]): void {
    const { clock, traffic, goal } = this.context;
    this.trying = batch;
    const { requests, errors } = totalIn(this.latest, batch);
    const perSecond = (1000 * this.answered()) / Math.max(1, clock.now() - this.began);
    const earned = (RAMP.first + RAMP.perSuccess * (requests - errors)) / perSecond;
    const most = requests - errors < SHARE.successes ? SHARE.first : SHARE.largest;
    traffic.throttle(batch, Math.min(earned, batch.length / goal.count, most));
  }

  private blame(fault?: Omit<Fault, "replica">): void {
    const { responses } = this.evidence;
    const reason = `the new version failed ${countsText(responses.new)}, and the old one ${countsText(responses.old)}`;
    this.blamed ??= fault ?? { reason, responses };
    this.context.traffic.withdraw(this.judged);
  }

  private answered(): number {
    return sumCounts([...this.latest.replicas.values()]).requests;
  }

  private async sampleOld(): Promise<void> {
    const { clock, traffic, signal } = this.context;
    const began = clock.now();
    for (; ; await clock.sleep(POLL_MS, signal)) {
      const reading = await traffic.read();
      const spentMs = clock.now() - began;
      this.sampledMs = spentMs;
      const enough = totalIn(reading, this.old).requests >= SAMPLE.requests;
      if (enough || reading.idleMs >= LATELY_MS || spentMs >= Math.min(SAMPLE.limitMs, this.monitorMs / 2)) return;
    }
  }

  private async tryOut(batch: readonly ReplicaRef[]): Promise<void> {
    const { clock, traffic, signal } = this.context;
    const end = clock.now() + this.leftMs;
    let heard = { requests: 0, at: clock.now() };
    let firstAt: number | undefined;
    for (; ; await clock.sleep(POLL_MS, signal)) {
      const reading = await traffic.read();
      const [now, own] = [clock.now(), totalIn(reading, batch)];
      this.leftMs = end - now;
      const busy = own.taken > 0 || reading.idleMs < (this.answered() > 0 ? QUIET_MS : LATELY_MS);
      const comparable = this.evidence.responses.old.requests > 0 || isOffered(reading, this.old);
      if (this.blamed || !busy || !comparable || !isOffered(reading, batch)) return;
      if (this.evidence.clears(own))
        return say(this.context, `${namesOf(batch)} failed ${countsText(own)}: no worse than the old version`);
      if (own.requests > heard.requests) heard = { requests: own.requests, at: now };
      if (own.taken > 0) firstAt ??= now;
      const silent = own.requests === 0 && own.taken >= HANG.requests;
      if (now >= end || (now - heard.at >= QUIET_MS && !silent))
        return this.endUndecided(batch, silent ? now - (firstAt ?? now) : 0);
    }
  }

  /** `silentMs` is how long the batch has had requests and answered none. */
  private endUndecided(batch: readonly ReplicaRef[], silentMs: number): void {
    const { emit, plan } = this.context;
    const [own, old] = [totalIn(this.latest, batch), totalIn(this.latest, this.old)];
    // The requests of some services are meant to wait, and those of all wait in some outages.
    if (silentMs >= HANG.ms && old.requests >= Math.max(HANG.requests, 0.75 * old.taken))
      this.blame({
        reason: `the new version answered none of ${plural(own.taken, "request")} in ${formatDuration(silentMs)}, and the old one ${old.requests} of ${old.taken}`,
        hint: "If it only needs longer for its first requests, raise deploy.update_config.monitor, or add --no-trial.",
        responses: {
          new: { requests: own.taken, errors: own.taken },
          old: { requests: old.requests, errors: old.errors },
        },
      });
    else if (this.evidence.blames(true)) this.blame();
    else if (own.requests > 0) {
      const text = `${namesOf(batch)} failed ${countsText(own)}: too few to tell it from the old version`;
      emit({ type: own.errors > 0 ? "warning" : "progress", service: plan.service, text });
    }
  }
}

const isOffered = ({ replicas }: Reading, some: readonly ReplicaRef[]): boolean =>
  some.some(({ id }) => replicas.get(id)?.offered);

const namesOf = (replicas: readonly ReplicaRef[]): string => replicas.map(({ name }) => name).join(", ");
