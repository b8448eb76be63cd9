// Where data really is: which volumes and folders are the same place under another name, which folders are yet to be
// made, and where a database keeps its files when only an image or a container says so.

import { realpath } from "node:fs/promises";
import { findImage, inspectContainer, listVolumes, subpathOf } from "#docker";
import type { ForeignContainer, Goal, Image, ImageDefaults, Labels, Mount, Places, ServiceRecord } from "#model";
import { bySlot, containerTemplate, dataFolderIn, declaredMounts, isData, lastRun, locate, overlap } from "#model";
import type { Bindings } from "#plan/data/binding";
import type { Host } from "#targets/shared/target";
import { unique } from "#util";

const dataMounts = (goals: readonly Goal[]): Mount[] =>
  goals
    .flatMap(bySlot)
    .flatMap(({ workload }) => declaredMounts(workload))
    .filter(isData);

/** The folder or the NFS export that the local driver's options make a volume stand for. */
function deviceOf(options: Labels | null | undefined): string | undefined {
  const { o = "", type = "", device } = options ?? {};
  if (type.startsWith("nfs")) return `${/\baddr=[^,]*/.exec(o)?.[0] ?? ""}${device}`;
  return /\br?bind\b/.test(o) ? device : undefined;
}

/** `others` are the mounts of the engine's containers. Links are followed only where the folders are on this machine. */
export async function findPlaces(
  { engine }: Host,
  goals: readonly Goal[],
  others: readonly Mount[],
  bindings: Bindings = new Map(),
): Promise<Places> {
  const wanted = dataMounts(goals);
  if (wanted.length === 0) return {};
  const volumes = await listVolumes(engine);
  const folders = new Map([
    ...goals
      .flatMap(({ workload }) => Object.values(workload.resources.volumes ?? {}))
      .map(({ name, driver_opts }) => [name, deviceOf(driver_opts)] as const),
    ...[...bindings].map(([name, { path }]) => [name, path] as const),
    ...volumes
      .filter(({ Driver }) => Driver === "local")
      .map(({ Name, Options, Mountpoint }) => [Name, deviceOf(Options) ?? Mountpoint] as const),
  ]);
  const sources = unique([...wanted, ...others.filter(isData)].map(({ source }) => source));
  const entries = sources.map(async (source) => [source, await resolvePlace(folders.get(source) || source)] as const);
  return Object.fromEntries(await Promise.all(entries));
}

async function resolvePlace(path: string): Promise<Places[string]> {
  const real = path.startsWith("/") ? await realpath(path).catch((error: NodeJS.ErrnoException) => error) : path;
  return typeof real === "string"
    ? { path: real, absent: false }
    : { path, absent: real.code === "ENOENT" || undefined };
}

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

/** A listing has no variables and no subpaths, so a container on one of the goals' volumes is inspected. */
export async function withDataFolder(
  { engine }: Host,
  foreign: ForeignContainer,
  goals: readonly Goal[],
  places: Places,
): Promise<ForeignContainer> {
  const wanted = dataMounts(goals);
  const near = (mount: Mount): boolean =>
    isData(mount) && wanted.some((own) => overlap(locate(places, own), locate(places, mount)));
  const container = foreign.live && foreign.mounts.some(near) && (await inspectContainer(engine, foreign.id));
  if (!container) return foreign;
  return {
    ...foreign,
    dataFolder: dataFolderIn(container.Config.Env),
    mounts: foreign.mounts.map((mount) => ({ ...mount, subpath: subpathOf(container.HostConfig, mount.target) })),
  };
}
