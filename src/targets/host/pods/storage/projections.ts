// The files of a ConfigMap or Secret are in a volume that its pods share, so that a change reaches them in place.

import { type ContainerFile, createVolume, findImage, listImages, listVolumes, listVolumeUsers } from "#docker";
import { readObjects } from "#history/objects";
import { networkRecords } from "#history/record-store";
import { COMPOSE_LABEL, type Goal, LABEL, type Objects, objectKey, type Projection, podOf, projectLabel } from "#model";
import { projectedFiles } from "#sources/kubernetes/values";
import { chosenGatewayImage, type Host } from "#targets/shared/target";
import { digest } from "#util";
import { readVolume, removeFiles, withVolume, writeVolume } from "./volume-files.ts";

/** What the volume's label holds. */
interface ProjectionLabel {
  readonly projection: Projection;
  readonly toolsImage: string;
}

export const projectionVolume = (project: string, projection: Projection): string =>
  `${project}_${projection.source.kind.toLowerCase()}_${projection.source.name}_${digest(projection).slice(0, 8)}`;

/** Writes only what differs: a file is missing for a moment while it is replaced. */
async function syncFiles(
  host: Host,
  { projection, toolsImage }: ProjectionLabel,
  objects: Objects,
  image: string,
): Promise<void> {
  const volume = projectionVolume(host.project, projection);
  const wanted = projectedFiles(projection, objects);
  const stale = await withVolume(host, volume, image, async (helper) => {
    const present = await readVolume(host, helper);
    const isPresent = ({ path, content, mode }: ContainerFile): boolean =>
      present.some((file) => file.path === path && file.mode === mode && file.content?.equals(content));
    const changed = wanted.filter((file) => !isPresent(file)).map((file) => ({ ...file, gid: projection.group }));
    await writeVolume(host, helper, changed);
    return present.map(({ path }) => path).filter((path) => !wanted.some((file) => file.path === path));
  });
  await removeFiles(host, volume, toolsImage, stale);
}

/** One by one, and before any pod starts: deployments can share such a volume. */
export async function writeProjections(host: Host, goals: readonly Goal[]): Promise<void> {
  const { engine, project } = host;
  if (!goals.some(({ workload }) => podOf(workload))) return;
  const objects = await readObjects(networkRecords(engine, project));
  for (const { workload, pinned } of goals) {
    const pod = podOf(workload);
    if (!pod || !pinned) continue;
    for (const projection of Object.values(pod.volumes).filter((volume) => volume.kind === "files")) {
      const label = { projection, toolsImage: pod.toolsImage };
      const Labels = { [COMPOSE_LABEL.project]: project, [LABEL.projection]: JSON.stringify(label) };
      await createVolume(engine, { Name: projectionVolume(project, projection), Labels });
      await syncFiles(host, label, objects, pinned.imageId);
    }
  }
}

/** Brings the files of the given objects up to date. Those of a deleted one stay while a pod has them. */
export async function refreshProjections(host: Host, objects: Objects, keys: readonly string[]): Promise<void> {
  const { engine } = host;
  const label = [projectLabel(host.project), LABEL.projection];
  for (const { Name, Labels } of await listVolumes(engine, { label })) {
    const stored: ProjectionLabel = JSON.parse(Labels[LABEL.projection] ?? "");
    const { projection } = stored;
    const toolsImage = chosenGatewayImage(host) ?? stored.toolsImage;
    const key = objectKey(projection.source.kind, projection.source.name);
    if (objects[key] && !keys.includes(key)) continue;
    const [user] = await listVolumeUsers(engine, Name);
    if (user && !objects[key]) continue;
    // With no pod to read them, the files go. The next pod gets them anew.
    const image = user?.ImageID ?? (await findImage(engine, toolsImage))?.Id ?? (await listImages(engine))[0]?.Id;
    if (image) await syncFiles(host, { projection, toolsImage }, user ? objects : {}, image);
  }
}
