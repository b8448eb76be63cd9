// Where PostgreSQL keeps its files when only an image or a container says so.
import { findImage, type Image } from "../compose/images.ts";
import type { Goal } from "../model/goal.ts";
import { lastRun, type ServiceRecord } from "../model/history.ts";
import { dataFolderIn, holdsDatabase } from "../model/programs.ts";
import type { Stranger } from "../model/replica.ts";
import { declaredMounts, type Places, samePlace } from "../model/storage.ts";
import { inspect } from "./containers.ts";
import type { Host } from "./host.ts";

/** That of the image which last ran, if that is another and the engine still has it. */
export async function formerImageFolder(
  { engine }: Host,
  record: ServiceRecord | undefined,
  image: Image | undefined,
): Promise<string | undefined> {
  const folder = dataFolderIn(image?.Config?.Env);
  const former = lastRun(record)?.pinned.imageId;
  if (!folder || !former || former === image?.Id) return folder;
  const found = await findImage(engine, former);
  return found?.Config?.Env ? dataFolderIn(found.Config.Env) : folder;
}

/** A listing has no variables, so a database on one of the goals' volumes is looked at. */
export async function withDataFolder(
  { engine }: Host,
  stranger: Stranger,
  goals: readonly Goal[],
  places: Places,
): Promise<Stranger> {
  const near = stranger.mounts.some(
    ({ source, target }) =>
      holdsDatabase(stranger, target) &&
      goals.some(({ workload }) => declaredMounts(workload).some((own) => samePlace(places, own.source, source))),
  );
  if (!stranger.live || !near) return stranger;
  return { ...stranger, dataFolder: dataFolderIn((await inspect(engine, stranger.id))?.Config.Env) };
}
