import { findImage } from "../compose/images.ts";
import { tolerate } from "../docker/engine.ts";
import { imagesIn, isHeldByAnother, type ListedImage, pinsOf } from "../history/images.ts";
import type { History } from "../model/history.ts";
import { shortId } from "../model/images.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import { listContainers } from "./containers.ts";
import type { Host } from "./host.ts";

export interface Pruned {
  readonly id: string;
  readonly tags: readonly string[];
}

/** Removes the images that Compose built for the project, but for those that the files, history or a container need. */
export async function pruneImages(
  { engine, project }: Host,
  history: History,
  references: readonly string[],
  dryRun: boolean,
): Promise<Pruned[]> {
  const [built, containers, current] = await Promise.all([
    engine.get<ListedImage[]>("/images/json", { filters: { label: [`${COMPOSE_LABEL.project}=${project}`] } }),
    listContainers(engine),
    Promise.all(references.map((reference) => findImage(engine, reference))),
  ]);
  const needed = new Set([
    ...pinsOf(history).flatMap(imagesIn),
    ...containers.map(({ ImageID }) => ImageID),
    ...current.map((image) => image?.Id),
  ]);
  const pruned: Pruned[] = [];
  for (const { Id, RepoTags } of built) {
    const tags = (RepoTags ?? []).filter((tag) => tag !== "<none>:<none>");
    if (needed.has(Id) || isHeldByAnother(project, { Id, RepoTags })) continue;
    if (!dryRun) {
      // Never by force: the engine refuses an image that another was built on.
      for (const reference of [...tags, Id]) await engine.delete(`/images/${reference}`).catch(tolerate(404, 409));
      if (await findImage(engine, Id)) continue;
    }
    pruned.push({ id: shortId(Id), tags });
  }
  return pruned;
}
