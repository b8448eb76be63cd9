// The sequential test of a new version's responses against the old one's. Pure.

import type { Responses } from "#model";
import { type Counts, errorRate, NO_COUNTS, sumCounts } from "#util";

/**
 * The log-likelihood ratio at which the new version is blamed. The test looks after every few requests, so this is far
 * stricter than one look would need. A seeded simulation holds it to less than one false alarm in 1,000 rollouts.
 */
const BLAME = 11;
/** A smaller difference is not worth a rollback, however sure it is. */
const MARGIN = { factor: 1.25, points: 0.02 };
/** A replica passes once it is 200 times likelier to be as good than to fail this many more of its requests. */
const PASS = { points: 0.1, ratio: Math.log(200) };
/** What a faultless replica needs for that. */
const FEWEST_TO_PASS = Math.ceil(PASS.ratio / -Math.log(1 - PASS.points));
/** Only the new version's last requests count, so that a good start cannot hide a bad end. */
const WINDOW = 500;
/**
 * How many requests the old version's whole life counts for. If it had errors, nothing tells how recent they are. One
 * that has had only a few requests counts for the least all the same: most versions that serve, work.
 */
const LIFE = { least: 50, faultless: 200 };

/** While the old version serves, its past counts only after so many requests have shown that there is no outage. */
const WITNESSES = 5;
/** Beyond this many of the old version's requests for each of the new one's, chance hides what the new one adds. */
const IN_STEP = 4;

/** How much likelier the counts are at their own rate than at the given one, as a logarithm. */
function divergence({ requests, errors }: Counts, rate: number): number {
  const term = (seen: number, chance: number): number => (seen > 0 ? seen * Math.log(seen / (requests * chance)) : 0);
  return term(errors, rate) + term(requests - errors, 1 - rate);
}

/** Whether the counts show beyond doubt that the rate of errors is above the limit. */
export const exceeds = (counts: Counts, limit: number): boolean =>
  errorRate(counts) > limit && divergence(counts, limit) >= BLAME;

const isWorse = (rate: number, than: number): boolean => rate > MARGIN.factor * than + MARGIN.points;

/** Drops the oldest entries that the window can do without. */
function slide(entries: Responses[]): void {
  while (sumCounts(entries.slice(1).map((entry) => entry.new)).requests >= WINDOW) entries.shift();
}

export class Evidence {
  /** Stretches of time in which both versions answered. */
  private readonly matched: Responses[] = [];
  private open: Responses = { new: NO_COUNTS, old: NO_COUNTS };
  /** What the new version answered lately. */
  private readonly latest: Responses[] = [];
  /** What the old version answered during this rollout, before the new one had a request. */
  private earlier = NO_COUNTS;
  private alone = false;

  /** `life` is what the old version answered before this rollout. */
  constructor(private readonly life: Counts) {}

  /** Takes what each version has answered since the last call. `alone` says that the old one is given no requests. */
  add(responses: Responses, alone: boolean): void {
    this.alone = alone;
    if (this.latest.length + this.open.new.requests + responses.new.requests === 0) {
      this.earlier = sumCounts([this.earlier, responses.old]);
      return;
    }
    const open = { new: sumCounts([this.open.new, responses.new]), old: sumCounts([this.open.old, responses.old]) };
    // Until the old version has answered too, the errors may be those of an outage that has just begun.
    const closes = open.new.requests > 0 && (alone || open.old.requests > 0);
    this.open = closes ? { new: NO_COUNTS, old: NO_COUNTS } : open;
    if (!closes) return;
    for (const entries of open.old.requests > 0 ? [this.latest, this.matched] : [this.latest]) {
      entries.push(open);
      slide(entries);
    }
  }

  /** The counts that the verdict rests on, as they were counted. */
  get responses(): Responses {
    const old = sumCounts(this.matched.map(({ old }) => old));
    const recent = old.requests > 0 ? old : this.earlier;
    return { new: sumCounts(this.latest.map((entry) => entry.new)), old: recent.requests > 0 ? recent : this.life };
  }

  /** At the `last` look, fewer requests will do. */
  blames(last: boolean = false): boolean {
    const { new: own, old } = this.responses;
    const baseline = last || this.alone || old.requests >= WITNESSES ? this.baseline() : this.concurrent();
    const pooled = errorRate(sumCounts([own, baseline]));
    return (
      own.errors >= (last ? 2 : 3) &&
      this.addsErrors() &&
      isWorse(errorRate(own), errorRate(baseline)) &&
      divergence(own, pooled) + divergence(baseline, pooled) >= BLAME
    );
  }

  /** Whether replicas with these counts have done as well as the old version. */
  clears(own: Counts): boolean {
    const worse = errorRate(this.baseline()) + PASS.points;
    return (
      own.requests >= FEWEST_TO_PASS && (worse >= 1 || (errorRate(own) < worse && divergence(own, worse) >= PASS.ratio))
    );
  }

  /**
   * A client that takes turns between a good URL and a bad one can fall in step with the gateway's own turns. The new
   * version then gets the errors that the old one is spared, and the service has no more of them than it had.
   */
  private addsErrors(): boolean {
    const { new: own, old } = this.responses;
    const usual = errorRate(sumCounts([this.earlier, this.life]));
    const inStep = this.matched.length > 0 && old.requests <= IN_STEP * own.requests;
    return isWorse(errorRate(own), usual) && (!inStep || errorRate(sumCounts([own, old])) > MARGIN.factor * usual);
  }

  /** The old version's counts. Its past adds to them only while nothing more recent shows an error. */
  private baseline(): Counts {
    const known = this.responses.old.requests > 0 ? Math.max(LIFE.least, this.life.requests) : 0;
    const requests = Math.min(known, this.life.errors > 0 ? LIFE.least : LIFE.faultless);
    const past = [this.earlier, { requests, errors: requests * errorRate(this.life) }];
    return past.reduce((sum, part) => (sum.errors > 0 ? sum : sumCounts([sum, part])), this.concurrent());
  }

  /**
   * Each stretch counts by the new version's requests in it. Otherwise an outage that came as its share grew would be
   * held against it. The size is that of a plain sample which tells as much.
   */
  private concurrent(): Counts {
    const total = (term: (stretch: Responses) => number): number =>
      this.matched.reduce((sum, one) => sum + term(one), 0);
    const weight = total((one) => one.new.requests);
    if (weight === 0) return NO_COUNTS;
    const requests = weight ** 2 / total((one) => one.new.requests ** 2 / one.old.requests);
    return { requests, errors: (requests * total((one) => one.new.requests * errorRate(one.old))) / weight };
  }
}
