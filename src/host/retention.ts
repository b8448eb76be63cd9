// Which images stay on the engine for the sake of history, and which can go.

import { findImage } from "../compose/images.ts";
import { tolerate } from "../docker/engine.ts";
import type { History } from "../model/history.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import { listContainers } from "./containers.ts";
import type { Host } from "./host.ts";

/** Of an image's tags, `image prune -a` spares the one that sorts last. This one never does. */
const REPOSITORY = "0-orchestrate-history";

interface Listed {
  readonly Id: string;
  readonly RepoTags: readonly string[] | null;
}

const shortId = (id: string): string => id.replace("sha256:", "").slice(0, 12);
const tagFor = (project: string, id: string): string => `${project.slice(-100)}.${shortId(id)}`;

const imagesOf = (history: History | undefined): Set<string> =>
  new Set(
    Object.values(history?.services ?? {}).flatMap((record) =>
      record.revisions
        .flatMap(({ pinned }) => [pinned, ...Object.values(pinned.others ?? {})])
        .map(({ imageId }) => imageId),
    ),
  );

/** Tags the images of kept revisions that no container holds, so that `docker image prune` leaves them. */
export async function retainImages({ engine, project }: Host, history: History | undefined): Promise<void> {
  const [containers, tagged] = await Promise.all([
    listContainers(engine),
    engine.get<Listed[]>("/images/json", { filters: { reference: [`${REPOSITORY}:${tagFor(project, "*")}`] } }),
  ]);
  const needed = imagesOf(history);
  const used = new Set(containers.map((container) => container.ImageID));
  for (const id of needed) {
    if (used.has(id) || tagged.some((image) => image.Id === id)) continue;
    await engine
      .post(`/images/${id}/tag`, { query: { repo: REPOSITORY, tag: tagFor(project, id) } })
      .catch(tolerate(404));
  }
  for (const { Id } of tagged) {
    // The engine refuses to take the last tag off an image in use; it goes another time.
    if (!needed.has(Id))
      await engine.delete(`/images/${REPOSITORY}:${tagFor(project, Id)}`, { noprune: true }).catch(tolerate(404, 409));
  }
}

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
    engine.get<Listed[]>("/images/json", { filters: { label: [`${COMPOSE_LABEL.project}=${project}`] } }),
    listContainers(engine),
    Promise.all(references.map((reference) => findImage(engine, reference))),
  ]);
  const needed = new Set([
    ...imagesOf(history),
    ...containers.map(({ ImageID }) => ImageID),
    ...current.map((image) => image?.Id),
  ]);
  const pruned: Pruned[] = [];
  for (const { Id, RepoTags } of built) {
    const tags = (RepoTags ?? []).filter((tag) => tag !== "<none>:<none>");
    const keptForAnother = tags.some(
      (tag) => tag.startsWith(`${REPOSITORY}:`) && !tag.endsWith(`:${tagFor(project, Id)}`),
    );
    if (needed.has(Id) || keptForAnother) continue;
    if (!dryRun) {
      // Never by force: the engine refuses an image that another was built on.
      for (const reference of [...tags, Id]) await engine.delete(`/images/${reference}`).catch(tolerate(404, 409));
      if (await findImage(engine, Id)) continue;
    }
    pruned.push({ id: shortId(Id), tags });
  }
  return pruned;
}
