// Where a database keeps its files when only an image or a container says so.

import { inspectContainer, subpathOf } from "#docker/containers";
import { findImage } from "#docker/images";
import type { Image } from "#model/engine-api";
import type { Goal } from "#model/goal";
import { lastRun, type ServiceRecord } from "#model/history";
import { dataFolderIn, type ImageDefaults } from "#model/programs";
import type { ForeignContainer, Mount } from "#model/replica";
import { declaredMounts, isData, locate, overlap, type Places } from "#model/storage";
import { containerTemplate } from "#model/workload";
import type { Host } from "#targets/shared/target";

export const defaultsOf = (image: Image | undefined): ImageDefaults => ({
  command: [image?.Config?.Entrypoint ?? [], image?.Config?.Cmd ?? []].flat().join(" "),
  dataFolder: dataFolderIn(image?.Config?.Env),
});

/** `PGDATA` as the last containers had it. A pod's template has no variables, so its image is asked. */
export async function formerImageFolder(
  { engine }: Host,
  record: ServiceRecord | undefined,
  image: Image | undefined,
): Promise<string | undefined> {
  const { dataFolder } = defaultsOf(image);
  const former = lastRun(record)?.pinned;
  if (!dataFolder || !former || former.imageId === image?.Id) return dataFolder;
  const variables = containerTemplate(former).Config.Env ?? (await findImage(engine, former.imageId))?.Config?.Env;
  return variables ? dataFolderIn(variables) : dataFolder;
}

/** A listing has no variables and no subpaths, so a container on one of the goals' volumes is looked at. */
export async function withDataFolder(
  { engine }: Host,
  foreigner: ForeignContainer,
  goals: readonly Goal[],
  places: Places,
): Promise<ForeignContainer> {
  const wanted = goals.flatMap(({ workload }) => declaredMounts(workload)).filter(isData);
  const near = (mount: Mount): boolean =>
    isData(mount) && wanted.some((own) => overlap(locate(places, own), locate(places, mount)));
  const container = foreigner.live && foreigner.mounts.some(near) && (await inspectContainer(engine, foreigner.id));
  if (!container) return foreigner;
  return {
    ...foreigner,
    dataFolder: dataFolderIn(container.Config.Env),
    mounts: foreigner.mounts.map((mount) => ({ ...mount, subpath: subpathOf(container.HostConfig, mount.target) })),
  };
}
