// The tag of a service with `build` names the image that serves. Otherwise the next `docker compose run` or plain deploy
// would bring a failed or undone build back.

import { findImage, tagImage } from "#docker";
import { pinsOf } from "#history/images";
import { amendRevisions, withRecord } from "#history/revisions";
import type { Goal, History, Pinned, Replica, Revision } from "#model";
import { currentRevision, isBuilt, isLive, LABEL, ofService, sameImage } from "#model";
import { type Session, servingRevision } from "#session";
import { identityOf } from "#sources/compose/images";
import { unique } from "#util";

/** An image that history does not know is the user's next version, and keeps its tag unless this run `built` it. */
async function pointTag(
  { engine, store, emit }: Session,
  { workload, pinned }: Revision,
  built: boolean,
): Promise<boolean> {
  const [tagged, target] = await Promise.all([findImage(engine, workload.image), findImage(engine, pinned.imageId)]);
  const now = tagged && identityOf(tagged, workload.definition.platform);
  const ours = (image: Pinned): boolean =>
    Boolean(now && sameImage(image, now)) ||
    Boolean(tagged?.RepoDigests?.some((digest) => digest.endsWith(`@${image.imageId}`)));
  if (ours(pinned) || (tagged && !built && !pinsOf(store.history).some(ours))) return false;
  // It has no command, user or variables, so only its own revision can run it.
  if (target?.Config?.Labels?.[LABEL.standIn]) {
    const text = `The tag ${workload.image} stays on the newer image, since a build has deleted the older. Build that again before the next deploy.`;
    emit({ type: "warning", service: workload.name, text });
    return false;
  }
  return (
    (await tagImage(engine, pinned.imageId, workload.image)) ||
    (pinned.imageDigest !== undefined && tagImage(engine, pinned.imageDigest, workload.image))
  );
}

const latestOf = (image: string, revisions: readonly Revision[]): Revision | undefined =>
  revisions.filter(({ workload }) => workload.image === image).sort((a, b) => b.change - a.change)[0];

/** The serving revision of each service that has a live replica and is no one-shot, and of each that is `behind`. */
const servingOf = ({ services }: History, replicas: readonly Replica[], behind: readonly string[] = []): Revision[] =>
  Object.entries(services).flatMap(([name, record]) => {
    const own = ofService(replicas, name);
    const serving = servingRevision(record, own);
    const counts = behind.includes(name) || (own.some(isLive) && !serving?.workload.oneShot);
    return serving?.outcome === "complete" && counts ? serving : [];
  });

/** An undo runs no one-shot. But the next deploy does, and must not run the migrations of the build that was undone. */
function oneShotsBuiltWith(target: Revision, { services }: History): Revision[] {
  const contextOf = ({ workload }: Revision): unknown => Object(workload.definition.build).context;
  const leaving = currentRevision(services[target.workload.name]);
  if (!leaving || sameImage(leaving.pinned, target.pinned)) return [];
  const alike = (other: Revision): boolean =>
    other.workload.image === target.workload.image ||
    (Boolean(contextOf(other)) && contextOf(other) === contextOf(target));
  return Object.values(services).flatMap(({ revisions }) => {
    const before = revisions.findLast(({ change, outcome }) => change <= target.change && outcome === "complete");
    return before?.workload.oneShot && alike(before) ? before : [];
  });
}

/** So that no later failure takes a one-shot's tag back to the build that was undone. */
const withLaterUndone = (history: History, { workload: { name }, number }: Revision): History => {
  const record = history.services[name];
  const later = (revision: Revision): Partial<Revision> | false =>
    revision.number > number && revision.outcome === "complete" && { outcome: "undone" };
  return record ? withRecord(history, name, amendRevisions(record, later)) : history;
};

/** Before an undo, so that it holds if the undo is killed. A tag that a service shares stays with the later image. */
export async function tagUndone(session: Session, goals: readonly Goal[]): Promise<void> {
  const { history } = session.store;
  const targets = goals.flatMap(({ workload, pinned, goesBack }) => {
    const revision = history.services[workload.name]?.revisions.findLast(
      (one) => pinned && sameImage(one.pinned, pinned),
    );
    return goesBack && revision && isBuilt(workload.image, goals) ? { ...revision, workload } : [];
  });
  if (targets.length === 0) return;
  const oneShots = targets.flatMap((target) => oneShotsBuiltWith(target, history));
  if (oneShots.length > 0) await session.store.update((stored) => oneShots.reduce(withLaterUndone, stored));
  const going = [...targets, ...oneShots];
  const staying = servingOf(history, await session.target.replicas()).filter(
    ({ workload }) => !targets.some((target) => target.workload.name === workload.name),
  );
  for (const image of unique(going.map(({ workload }) => workload.image))) {
    const latest = latestOf(image, [...going, ...staying]);
    if (latest) await pointTag(session, latest, false);
  }
}

/** After a run that did not get the given services to their goals. `built` are the images that it built. */
export async function tagServing(
  session: Session,
  goals: readonly Goal[],
  services: readonly string[],
  built: ReadonlySet<string>,
): Promise<void> {
  const { store, target, emit } = session;
  const behind = goals.filter(
    ({ workload: { name, image }, scaleOnly, follower }) =>
      services.includes(name) &&
      isBuilt(image, goals) &&
      !scaleOnly &&
      !follower &&
      !store.history.services[name]?.paused,
  );
  if (behind.length === 0) return;
  const names = behind.map(({ workload }) => workload.name);
  const serving = servingOf(store.history, await target.replicas(), names);
  for (const image of unique(behind.map(({ workload }) => workload.image))) {
    // Going further back would make the next deploy downgrade a service that works.
    const latest = latestOf(image, serving);
    if (latest && (await pointTag(session, latest, built.has(image))) && !behind.some(({ goesBack }) => goesBack))
      emit({
        type: "note",
        service: latest.workload.name,
        text: `The tag ${image} names the image of revision ${latest.number} again. To retry the new one, build it again.`,
      });
  }
}
