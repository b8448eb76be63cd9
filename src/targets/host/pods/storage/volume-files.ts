// Reads and writes a volume through a container that is never started, so that its image needs no tools.

import type { TarEntry } from "modern-tar";
import {
  awaitExitStatus,
  findImage,
  hostHasPath,
  pathExists,
  readTar,
  runDocker,
  startContainer,
  withContainer,
  writeTar,
} from "#docker";
import { type HostConfig, LABEL, type MountSpec, volumePaths } from "#model";
import type { Host } from "#targets/shared/target";
import { failure } from "#util";

export const VOLUME_ROOT = "orchestrate-volume";

export interface VolumeEntry {
  /** Empty for the volume's own folder. */
  readonly path: string;
  readonly mode: number;
  readonly gid?: number;
  /** A folder has none. */
  readonly content?: Buffer;
}

/** `use` gets the ID of a stopped container that mounts the volume. `image` is any that the engine has. */
export const withVolume = <T>(
  host: Host,
  volume: string,
  image: string,
  use: (helper: string) => Promise<T>,
  command?: readonly string[],
): Promise<T> => withMount(host, { Mounts: [volumeMount(volume, `/${VOLUME_ROOT}`)] }, image, use, command);

/** The engine makes the missing folder of a bind mount as soon as anything is read through it. */
export async function makeFolder(host: Host, path: string, image: string): Promise<void> {
  if (await hostHasPath(host.engine, path)) return;
  await withMount(host, { Binds: [`${path}:/${VOLUME_ROOT}`] }, image, (helper) => volumeHas(host, helper, ""));
}

async function withMount<T>(
  { engine, project }: Host,
  mount: Pick<HostConfig, "Mounts" | "Binds">,
  image: string,
  use: (helper: string) => Promise<T>,
  command: readonly string[] = ["true"],
): Promise<T> {
  // A tmpfs takes the place of each of the image's own volumes, which would be left behind.
  const declared = volumePaths((await findImage(engine, image))?.Config);
  const Mounts = [...(mount.Mounts ?? []), ...declared.map((Target) => ({ Type: "tmpfs", Target }))];
  const config = { Image: image, Entrypoint: command, User: "0", Labels: { [LABEL.helper]: project } };
  return withContainer(engine, { ...config, HostConfig: { ...mount, NetworkMode: "none", Mounts } }, use);
}

export const volumeMount = (Source: string, Target: string, ReadOnly?: boolean, Subpath?: string): MountSpec => ({
  Type: "volume",
  Source,
  Target,
  ReadOnly,
  VolumeOptions: { NoCopy: true, Subpath },
});

export const volumeHas = ({ engine }: Host, helper: string, path: string): Promise<boolean> =>
  pathExists(engine, helper, `/${VOLUME_ROOT}/${path}`);

/** Every file, with its content. */
export async function readVolume({ engine }: Host, helper: string): Promise<VolumeEntry[]> {
  const files = (await readTar(engine, helper, `/${VOLUME_ROOT}`)).filter(({ header }) => header.type === "file");
  return files.map(({ header, data }) => ({
    path: header.name.slice(VOLUME_ROOT.length + 1),
    mode: (header.mode ?? 0) & 0o777,
    content: Buffer.from(data ?? []),
  }));
}

export async function writeVolume({ engine }: Host, helper: string, entries: readonly VolumeEntry[]): Promise<void> {
  if (entries.length > 0) await writeTar(engine, helper, entries.map(toTarEntry));
}

function toTarEntry({ path, mode, gid = 0, content }: VolumeEntry): TarEntry {
  const type = content ? "file" : "directory";
  return {
    header: { name: `${VOLUME_ROOT}/${path}`, type, size: content?.length ?? 0, mode, uid: 0, gid },
    body: content,
  };
}

/** The engine can only add files, so this takes an image that has `rm`. */
export async function removeFiles(host: Host, volume: string, image: string, paths: readonly string[]): Promise<void> {
  const { engine, cli } = host;
  if (paths.length === 0) return;
  if (!(await findImage(engine, image))) await runDocker(cli, ["pull", "--quiet", "--", image]);
  const run = async (helper: string): Promise<void> => {
    await startContainer(engine, helper);
    if ((await awaitExitStatus(engine, helper)) !== 0)
      throw failure(`Old files could not be removed from volume ${volume}.`);
  };
  await withVolume(host, volume, image, run, ["rm", "-f", ...paths.map((path) => `/${VOLUME_ROOT}/${path}`)]);
}
