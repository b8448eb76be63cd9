// Reads and writes a volume through a container that is never started, so that its image needs no tools.

import type { TarEntry } from "modern-tar";
import { pathExists, readTar, writeTar } from "#docker/archive";
import { runDocker } from "#docker/cli";
import { awaitExitStatus, startContainer, withContainer } from "#docker/containers";
import { findImage } from "#docker/images";
import { LABEL } from "#model/labels";
import type { Host } from "#targets/shared/target";
import { failure } from "#util/errors";

const ROOT = "orchestrate-volume";

export interface VolumeEntry {
  /** Empty for the volume's own folder. */
  readonly path: string;
  readonly mode: number;
  readonly gid?: number;
  /** A folder has none. */
  readonly content?: Buffer;
}

export interface VolumeFiles {
  has(path: string): Promise<boolean>;
  /** Every file, with its content. */
  read(): Promise<VolumeEntry[]>;
  write(entries: readonly VolumeEntry[]): Promise<void>;
}

async function withHelper<T>(
  { engine, project }: Host,
  volume: string,
  image: string,
  command: readonly string[],
  use: (id: string) => Promise<T>,
): Promise<T> {
  // In place of the image's own volumes, which would be left behind.
  const declared = Object.keys((await findImage(engine, image))?.Config?.Volumes ?? {});
  const Mounts = [
    { Type: "volume", Source: volume, Target: `/${ROOT}`, VolumeOptions: { NoCopy: true } },
    ...declared.map((Target) => ({ Type: "tmpfs", Target })),
  ];
  const config = { Image: image, Entrypoint: command, User: "0", Labels: { [LABEL.helper]: project } };
  return withContainer(engine, { ...config, HostConfig: { NetworkMode: "none", Mounts } }, use);
}

const toTarEntry = ({ path, mode, gid = 0, content }: VolumeEntry): TarEntry => ({
  header: {
    name: `${ROOT}/${path}`,
    type: content ? "file" : "directory",
    size: content?.length ?? 0,
    mode,
    uid: 0,
    gid,
  },
  body: content,
});

/** `image` is any that the engine has. */
export const withVolume = <T>(
  host: Host,
  volume: string,
  image: string,
  use: (files: VolumeFiles) => Promise<T>,
): Promise<T> =>
  withHelper(host, volume, image, ["true"], (id) =>
    use({
      has: (path) => pathExists(host.engine, id, `/${ROOT}/${path}`),
      read: async () =>
        (await readTar(host.engine, id, `/${ROOT}`))
          .filter(({ header }) => header.type === "file")
          .map(({ header, data }) => ({
            path: header.name.slice(ROOT.length + 1),
            mode: (header.mode ?? 0) & 0o777,
            content: Buffer.from(data ?? []),
          })),
      async write(entries) {
        if (entries.length > 0) await writeTar(host.engine, id, entries.map(toTarEntry));
      },
    }),
  );

/** The engine can only add files, so this takes an image that has `rm`. */
export async function removeFiles(host: Host, volume: string, image: string, paths: readonly string[]): Promise<void> {
  const { engine, cli } = host;
  if (paths.length === 0) return;
  if (!(await findImage(engine, image))) await runDocker(cli, ["pull", "--quiet", "--", image]);
  await withHelper(host, volume, image, ["rm", "-f", ...paths.map((path) => `/${ROOT}/${path}`)], async (id) => {
    await startContainer(engine, id);
    if ((await awaitExitStatus(engine, id)) !== 0)
      throw failure(`Old files could not be removed from volume ${volume}.`);
  });
}
