// How a service's record changes. Pure: times and users come in as arguments.
import type { FormerVolume, History, Origin, Revision, RolloutState, ServiceRecord, StandIns } from "#model";
import { currentRevision, currentWorkload, imageDigests, jobOf, sameConfiguration } from "#model";
import { mapValues } from "#util";

const EVENTS_KEPT = 40;

export const newRecord = (origin: Origin): ServiceRecord => ({
  revisions: [],
  current: 0,
  count: 0,
  state: "complete",
  origin,
  forced: {},
  detached: {},
  events: [],
});

export const withRecord = (history: History, service: string, record: ServiceRecord): History => ({
  ...history,
  services: { ...history.services, [service]: record },
});

export const withEvents = (record: ServiceRecord, events: ServiceRecord["events"]): ServiceRecord => ({
  ...record,
  events: [...record.events, ...events].slice(-EVENTS_KEPT),
});

export const amendRevisions = (
  record: ServiceRecord,
  change: (revision: Revision) => Partial<Revision> | false,
): ServiceRecord => ({
  ...record,
  revisions: record.revisions.map((revision) => ({ ...revision, ...change(revision) })),
});

/** Makes a revision the wanted one. Any other that was still under way becomes interrupted or superseded. */
export const withCurrent = (record: ServiceRecord, current: number): ServiceRecord =>
  amendRevisions({ ...record, current }, ({ number, outcome }) => {
    if (number === current) return false;
    return outcome === "rolling"
      ? { outcome: "interrupted" }
      : ["pending", "paused"].includes(outcome) && { outcome: "superseded" };
  });

export function withRevision(record: ServiceRecord, revision: Omit<Revision, "number">): ServiceRecord {
  const number = (record.revisions.at(-1)?.number ?? 0) + 1;
  return withCurrent({ ...record, revisions: [...record.revisions, { ...revision, number }] }, number);
}

/** A Job's pod that was stopped may have exited with status 0, and only its mark keeps it from passing for done. */
const keepsForced = (record: ServiceRecord, state: RolloutState): boolean =>
  state === "paused" || state === "interrupted" || (state === "failed" && Boolean(jobOf(currentWorkload(record))));

/** Ends a rollout. A revision that once worked keeps that outcome, whatever becomes of a later scaling or repair. */
export const withOutcome = (record: ServiceRecord, state: RolloutState): ServiceRecord =>
  amendRevisions(
    { ...record, state, forced: keepsForced(record, state) ? record.forced : {} },
    ({ number, outcome }) => number === record.current && outcome === "rolling" && { outcome: state },
  );

/** The revision that an undo goes back to: the last that worked, other than the configuration that works now. */
export function undoTarget(record: ServiceRecord): Revision | undefined {
  const current = currentRevision(record);
  if (!current || record.removed !== undefined)
    return current?.outcome === "complete" ? current : lastGood(record.revisions);
  const earlier = record.revisions.filter((revision) => revision.number < current.number);
  const works = current.outcome === "complete";
  return lastGood(works ? earlier.filter((revision) => !sameConfiguration(revision, current)) : earlier);
}

const lastGood = (revisions: readonly Revision[]): Revision | undefined =>
  revisions.findLast((revision) => revision.outcome === "complete");

/** Marks the revisions that an undo to `target` takes back, so that no later undo returns to them. */
export const withUndone = (record: ServiceRecord, target: Revision): ServiceRecord =>
  amendRevisions(record, (revision) => {
    const left = revision.number > target.number || revision.number === record.current;
    return left && revision.outcome === "complete" && !sameConfiguration(revision, target) && { outcome: "undone" };
  });

/** Drops the oldest revisions beyond the limit, but never the last good one, nor one that `inUse` says still runs. */
export function trimmed(record: ServiceRecord, inUse: readonly number[]): ServiceRecord {
  const limit = currentWorkload(record)?.historyLimit ?? 0;
  const good = limit > 0 ? undoTarget(record)?.number : undefined;
  const old = record.revisions
    .map(({ number }) => number)
    .filter((number) => number !== record.current && number !== good);
  const room = limit - (good === undefined || good === record.current ? 0 : 1);
  const kept = [record.current, good, record.heldRevision, ...inUse, ...old.slice(Math.max(0, old.length - room))];
  const revisions = record.revisions.filter(({ number }) => kept.includes(number));
  return {
    ...record,
    revisions,
    formerVolumes: record.formerVolumes?.filter(({ until }) => until > (revisions[0]?.number ?? 0)),
  };
}

export const withStandIns = (history: History, standIns: StandIns): History => ({
  ...history,
  services: mapValues(history.services, (record) =>
    amendRevisions(record, ({ pinned }) => {
      const imageId = standIns[pinned.imageId];
      return imageId !== undefined && { pinned: { ...pinned, imageId, imageAliases: imageDigests(pinned) } };
    }),
  ),
});

/** The anonymous volumes that the revision's replicas had, where later ones got others. */
export function formerVolumesOf({ formerVolumes = [] }: ServiceRecord, { number }: Revision): FormerVolume[] {
  const since = formerVolumes.filter(({ until }) => until > number);
  return since.filter(
    (one) => one === since.find((first) => first.number === one.number && first.mount.target === one.mount.target),
  );
}
