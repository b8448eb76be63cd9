// Holds the images of revisions with tags of ours. On the containerd store, a build that moves an image's only tag
// deletes that image, even while containers run it.
import { type Engine, listImages, removeImage, tagImage } from "#docker";
import { HELD_REPOSITORY, type History, type ListedImage, type Pinned, shortId } from "#model";
import { allDone, unique } from "#util";

interface Scope {
  readonly engine: Engine;
  readonly project: string;
}

const prefixOf = (project: string): string => `${HELD_REPOSITORY}:${project.slice(-100)}.`;

export const heldName = (project: string, id: string): string => prefixOf(project) + shortId(id);

export const isHeldByAnother = (project: string, { RepoTags }: ListedImage): boolean =>
  Boolean(RepoTags?.some((tag) => tag.startsWith(`${HELD_REPOSITORY}:`) && !tag.startsWith(prefixOf(project))));

export const imagesIn = (pinned: Pinned): string[] =>
  [pinned, ...Object.values(pinned.others ?? {})].map(({ imageId }) => imageId);

export const pinsOf = (history: History | undefined): Pinned[] =>
  Object.values(history?.services ?? {}).flatMap(({ revisions }) => revisions.map(({ pinned }) => pinned));

export const heldImages = ({ engine, project }: Scope): Promise<ListedImage[]> =>
  listImages(engine, { reference: [`${prefixOf(project)}*`] });

/** Resolves with those that the engine no longer has. */
export async function holdImages(
  scope: Scope,
  ids: readonly string[],
  held: readonly ListedImage[],
): Promise<string[]> {
  const unheld = unique(ids).filter((id) => !held.some(({ Id }) => Id === id));
  const found = await allDone(unheld.map((id) => tagImage(scope.engine, id, heldName(scope.project, id))));
  return unheld.filter((_, index) => !found[index]);
}

/** Holds these images and releases all others. One that has no other tag is deleted. */
export async function holdOnly(scope: Scope, ids: readonly string[]): Promise<void> {
  const held = await heldImages(scope);
  await holdImages(scope, ids, held);
  const tags = held.flatMap(({ Id, RepoTags }) => (ids.includes(Id) ? [] : (RepoTags ?? [])));
  // The engine refuses to take the last tag off an image in use; it goes another time.
  for (const tag of tags.filter((tag) => tag.startsWith(prefixOf(scope.project))))
    await removeImage(scope.engine, tag, true);
}
