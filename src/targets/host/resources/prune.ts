import { findImage, listContainers, listImages, removeImage } from "#docker";
import { imagesIn, isHeldByAnother, pinsOf } from "#history/images";
import { type History, projectLabel, shortId } from "#model";
import type { Host, Pruned } from "#targets/shared/target";

/** Removes the images that Compose built for the project, but for those that the files, history or a container need. */
export async function pruneBuiltImages(
  { engine, project }: Host,
  history: History,
  references: readonly string[],
  dryRun: boolean,
): Promise<Pruned[]> {
  const [built, containers, current] = await Promise.all([
    listImages(engine, { label: [projectLabel(project)] }),
    listContainers(engine),
    Promise.all(references.map((reference) => findImage(engine, reference))),
  ]);
  const needed = new Set([
    ...pinsOf(history).flatMap(imagesIn),
    ...containers.map(({ ImageID }) => ImageID),
    ...current.map((image) => image?.Id),
  ]);
  const pruned: Pruned[] = [];
  for (const image of built) {
    const { Id, RepoTags } = image;
    const tags = (RepoTags ?? []).filter((tag) => tag !== "<none>:<none>");
    if (needed.has(Id) || isHeldByAnother(project, image)) continue;
    if (!dryRun) {
      for (const reference of [...tags, Id]) await removeImage(engine, reference);
      if (await findImage(engine, Id)) continue;
    }
    pruned.push({ id: shortId(Id), tags });
  }
  return pruned;
}
