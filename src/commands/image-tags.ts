// The tag of a service with `build` names the image that serves. Otherwise the next `docker compose run` or plain deploy
// would bring a failed or undone build back.
import { findImage, identityOf, tagImage } from "../compose/images.ts";
import { pinsOf } from "../history/images.ts";
import type { Goal } from "../model/goal.ts";
import { sameImage } from "../model/images.ts";
import type { Pinned } from "../model/workload.ts";
import type { Session } from "./session.ts";
import { servingRevision } from "./stored.ts";

/** An image that history does not know is the user's next version, and keeps its tag unless this run `built` it. */
async function pointTag(
  { engine, journal }: Session,
  { workload }: Goal,
  pinned: Pinned,
  built: boolean,
): Promise<boolean> {
  const tagged = await findImage(engine, workload.image);
  const now = tagged && identityOf(tagged, workload.definition.platform);
  const ours = (image: Pinned): boolean =>
    Boolean(now && sameImage(image, now)) ||
    Boolean(tagged?.RepoDigests?.some((digest) => digest.endsWith(`@${image.imageId}`)));
  if (ours(pinned) || (tagged && !built && !pinsOf(journal.history).some(ours))) return false;
  return (
    (await tagImage(engine, pinned.imageId, workload.image)) ||
    (pinned.imageDigest !== undefined && tagImage(engine, pinned.imageDigest, workload.image))
  );
}

/** Services without `build` may run what another builds. */
const withBuiltImage = (goals: readonly Goal[]): Goal[] =>
  goals.filter(({ workload: { image } }) =>
    goals.some(({ workload }) => workload.image === image && workload.definition.build),
  );

/** Before an undo, so that it holds if the undo is killed. */
export async function tagUndone(session: Session, goals: readonly Goal[]): Promise<void> {
  for (const goal of withBuiltImage(goals))
    if (goal.goesBack && goal.pinned) await pointTag(session, goal, goal.pinned, false);
}

/** After a run that did not get the given services to their goals. `built` are the images that it built. */
export async function tagServing(
  session: Session,
  goals: readonly Goal[],
  services: readonly string[],
  built: ReadonlySet<string>,
): Promise<void> {
  const { journal, target, emit } = session;
  const behind = withBuiltImage(goals).filter(
    (goal) => services.includes(goal.workload.name) && !goal.scaleOnly && !goal.follower,
  );
  const replicas = behind.length > 0 ? await target.replicas() : [];
  for (const goal of behind) {
    const { name, image } = goal.workload;
    const record = journal.history.services[name];
    if (!record || record.paused) continue;
    const serving = servingRevision(
      record,
      replicas.filter(({ service }) => service === name),
    );
    if (serving?.outcome !== "complete" || serving.workload.image !== image) continue;
    if ((await pointTag(session, goal, serving.pinned, built.has(image))) && !goal.goesBack)
      emit({
        type: "note",
        service: name,
        text: `The tag ${image} names the image of revision ${serving.number} again. To retry the new one, build it again.`,
      });
  }
}
