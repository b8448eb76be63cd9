// The files of a ConfigMap or Secret are in a volume that its pods share, so that a change reaches them in place.

import { listVolumeUsers } from "#docker/containers";
import { findImage, listImages } from "#docker/images";
import { createVolume, listVolumes } from "#docker/volumes";
import { COMPOSE_LABEL, LABEL, projectLabel } from "#model/labels";
import { type Objects, objectKey, type Projection } from "#model/pod";
import { projectedFiles } from "#sources/kubernetes/values";
import type { Host } from "#targets/shared/target";
import { digest } from "#util/data";
import { removeFiles, withVolume } from "./volume-files.ts";

export const projectionVolume = (project: string, projection: Projection): string =>
  `${project}_${projection.source.kind.toLowerCase()}_${projection.source.name}_${digest(projection).slice(0, 8)}`;

/** Writes only what differs: a file is missing for a moment while it is replaced. */
async function fill(
  host: Host,
  projection: Projection,
  objects: Objects,
  image: string,
  toolsImage: string,
): Promise<void> {
  const volume = projectionVolume(host.project, projection);
  const wanted = projectedFiles(projection, objects);
  const stale = await withVolume(host, volume, image, async (files) => {
    const present = await files.read();
    const changed = wanted.filter(
      ({ path, content, mode }) =>
        !present.some((file) => file.path === path && file.mode === mode && file.content?.equals(content)),
    );
    await files.write(changed.map((file) => ({ ...file, gid: projection.group })));
    return present.map(({ path }) => path).filter((path) => !wanted.some((file) => file.path === path));
  });
  await removeFiles(host, volume, toolsImage, stale);
}

export async function writeProjection(
  host: Host,
  projection: Projection,
  objects: Objects,
  image: string,
  toolsImage: string,
): Promise<void> {
  const Labels = {
    [COMPOSE_LABEL.project]: host.project,
    [LABEL.projection]: JSON.stringify({ projection, toolsImage }),
  };
  await createVolume(host.engine, { Name: projectionVolume(host.project, projection), Labels });
  await fill(host, projection, objects, image, toolsImage);
}

/** Brings the files of the given objects up to date. Those of a deleted one stay while a pod has them. */
export async function refreshProjections(
  host: Host,
  objects: Objects,
  keys: readonly string[],
  tools?: string,
): Promise<void> {
  const { engine } = host;
  const label = [projectLabel(host.project), LABEL.projection];
  for (const { Name, Labels } of await listVolumes(engine, { label })) {
    const made: { projection: Projection; toolsImage: string } = JSON.parse(Labels[LABEL.projection] ?? "");
    const { projection } = made;
    const toolsImage = tools ?? made.toolsImage;
    const key = objectKey(projection.source.kind, projection.source.name);
    if (objects[key] && !keys.includes(key)) continue;
    const [user] = await listVolumeUsers(engine, Name);
    if (user && !objects[key]) continue;
    // With no pod to read them, the files go. The next pod gets them anew.
    const image = user?.ImageID ?? (await findImage(engine, toolsImage))?.Id ?? (await listImages(engine))[0]?.Id;
    if (image) await fill(host, projection, user ? objects : {}, image, toolsImage);
  }
}
