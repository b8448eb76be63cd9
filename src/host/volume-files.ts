// Reads and writes a volume through a container that is never started, so that its image needs no tools.
import { randomBytes } from "node:crypto";
import { packTar, type TarEntry, unpackTar } from "modern-tar";
import { findImage } from "../compose/images.ts";
import { runDocker } from "../docker/cli.ts";
import { tolerate } from "../docker/engine.ts";
import { failure } from "../model/errors.ts";
import { LABEL } from "../model/labels.ts";
import type { Host } from "./host.ts";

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
  host: Host,
  volume: string,
  image: string,
  command: readonly string[],
  use: (id: string) => Promise<T>,
): Promise<T> {
  const { engine, project } = host;
  // In place of the image's own volumes, which would be left behind.
  const declared = Object.keys((await findImage(engine, image))?.Config?.Volumes ?? {});
  const Mounts = [
    { Type: "volume", Source: volume, Target: `/${ROOT}`, VolumeOptions: { NoCopy: true } },
    ...declared.map((Target) => ({ Type: "tmpfs", Target })),
  ];
  const { Id } = await engine.post<{ Id: string }>("/containers/create", {
    query: { name: `${project}-volume-${randomBytes(4).toString("hex")}` },
    body: {
      Image: image,
      Entrypoint: command,
      User: "0",
      Labels: { [LABEL.helper]: project },
      HostConfig: { NetworkMode: "none", Mounts },
    },
  });
  try {
    return await use(Id);
  } finally {
    await engine.delete(`/containers/${Id}`, { force: true }).catch(tolerate(404, 409));
  }
}

/** `image` is any that the engine has. */
export function withVolume<T>(
  host: Host,
  volume: string,
  image: string,
  use: (files: VolumeFiles) => Promise<T>,
): Promise<T> {
  return withHelper(host, volume, image, ["true"], (id) => {
    const archive = (method: string, path: string, body?: Uint8Array): Promise<Buffer> =>
      host.engine.bytes(method, `/containers/${id}/archive`, { query: { path }, body });
    return use({
      has: async (path) => Boolean(await archive("HEAD", `/${ROOT}/${path}`).catch(tolerate(404))),
      read: async () =>
        (await unpackTar(await archive("GET", `/${ROOT}`)))
          .filter(({ header }) => header.type === "file")
          .map(({ header, data }) => ({
            path: header.name.slice(ROOT.length + 1),
            mode: (header.mode ?? 0) & 0o777,
            content: Buffer.from(data ?? []),
          })),
      async write(entries) {
        const packed = entries.map(
          ({ path, mode, gid = 0, content }): TarEntry => ({
            header: {
              name: `${ROOT}/${path}`,
              type: content ? "file" : "directory",
              size: content?.length ?? 0,
              mode,
              uid: 0,
              gid,
            },
            body: content,
          }),
        );
        if (packed.length > 0) await archive("PUT", "/", await packTar(packed));
      },
    });
  });
}

/** The engine can only add files, so this takes an image that has `rm`. */
export async function removeFiles(
  host: Host,
  volume: string,
  toolsImage: string,
  paths: readonly string[],
): Promise<void> {
  const { engine, cli } = host;
  if (paths.length === 0) return;
  if (!(await findImage(engine, toolsImage))) await runDocker(cli, ["pull", "--quiet", "--", toolsImage]);
  await withHelper(host, volume, toolsImage, ["rm", "-f", ...paths.map((path) => `/${ROOT}/${path}`)], async (id) => {
    await engine.post(`/containers/${id}/start`);
    const { StatusCode } = await engine.post<{ StatusCode: number }>(`/containers/${id}/wait`);
    if (StatusCode !== 0) throw failure(`Old files could not be removed from volume ${volume}.`);
  });
}
