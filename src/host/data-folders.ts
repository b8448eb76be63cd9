// Where a database keeps its files when only an image or a container says so.
import { findImage, type Image } from "../compose/images.ts";
import type { Goal } from "../model/goal.ts";
import { lastRun, type ServiceRecord } from "../model/history.ts";
import { dataFolderIn, type ImageDefaults } from "../model/programs.ts";
import type { Mount, Stranger } from "../model/replica.ts";
import { declaredMounts, isData, locate, overlap, type Places } from "../model/storage.ts";
import { inspect, subpathOf } from "./containers.ts";
import type { Host } from "./host.ts";
import { templateIn } from "./template.ts";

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
  const variables = templateIn(former).Config.Env ?? (await findImage(engine, former.imageId))?.Config?.Env;
  return variables ? dataFolderIn(variables) : dataFolder;
}

/** A listing has no variables and no subpaths, so a container on one of the goals' volumes is looked at. */
export async function withDataFolder(
  { engine }: Host,
  stranger: Stranger,
  goals: readonly Goal[],
  places: Places,
): Promise<Stranger> {
  const wanted = goals.flatMap(({ workload }) => declaredMounts(workload)).filter(isData);
  const near = (mount: Mount): boolean =>
    isData(mount) && wanted.some((own) => overlap(locate(places, own), locate(places, mount)));
  const container = stranger.live && stranger.mounts.some(near) && (await inspect(engine, stranger.id));
  if (!container) return stranger;
  return {
    ...stranger,
    dataFolder: dataFolderIn(container.Config.Env),
    mounts: stranger.mounts.map((mount) => ({ ...mount, subpath: subpathOf(container.HostConfig, mount.target) })),
  };
}
