// Turns what `docker save` writes into an archive that lacks the lower layers, and that either image store can load.

import { createHash } from "node:crypto";
import { mkdtemp, open, readFile, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type TarSource, unpackTar } from "modern-tar/fs";
import { type Engine, saveImage } from "#docker";
import { messageOf, refusal } from "#util";

const MEDIA = "application/vnd.oci.image";
const MAGIC_NUMBERS = { gzip: "1f8b", zstd: "28b52ffd" };

export interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

interface Layer extends Descriptor {
  readonly file: string;
}

export interface SavedImage {
  readonly config: Buffer;
  readonly layers: readonly Layer[];
}

export interface Archive {
  readonly sources: readonly TarSource[];
  readonly bytes: number;
  /** Every layer in it is compressed already. */
  readonly compressed: boolean;
}

async function readLayer(path: string, diffId: string): Promise<Layer> {
  const file = await realpath(path);
  const handle = await open(file);
  const [{ size }, { buffer }] = await Promise.all([handle.stat(), handle.read(Buffer.alloc(4), 0, 4, 0)]).finally(() =>
    handle.close(),
  );
  const [compression] = Object.entries(MAGIC_NUMBERS).find(([, hex]) => buffer.toString("hex").startsWith(hex)) ?? [];
  // Only the containerd store saves compressed layers, and it names each by its digest.
  return compression
    ? { file, size, mediaType: `${MEDIA}.layer.v1.tar+${compression}`, digest: `sha256:${basename(file)}` }
    : { file, size, mediaType: `${MEDIA}.layer.v1.tar`, digest: diffId };
}

async function readSaved(folder: string): Promise<SavedImage> {
  const manifest = await readFile(join(folder, "manifest.json"), "utf8");
  const [{ Config, Layers }]: [{ Config: string; Layers: string[] | null }] = JSON.parse(manifest);
  const config = await readFile(join(folder, Config));
  const diffIds: string[] = JSON.parse(config.toString()).rootfs.diff_ids ?? [];
  const layers = diffIds.map((diffId, index) => readLayer(join(folder, Layers?.[index] ?? diffId), diffId));
  return { config, layers: await Promise.all(layers) };
}

/** The image is on disk for as long as `use` takes, since the list of its layers comes last in the engine's archive. */
export async function withSavedImage<T>(
  local: Engine,
  { name, platform }: { readonly name: string; readonly platform: string },
  signal: AbortSignal,
  use: (saved: SavedImage) => Promise<T>,
): Promise<T> {
  const refuse = (error: unknown): never => {
    signal.throwIfAborted();
    throw refusal(
      `Image ${name} could not be saved from the local engine. Nothing was changed.\n${messageOf(error)}`,
      `It needs room in ${tmpdir()} while it is sent. TMPDIR picks another folder.`,
    );
  };
  const folder = await mkdtemp(join(tmpdir(), "orchestrate-send-")).catch(refuse);
  const save = async (): Promise<SavedImage> => {
    await pipeline(await saveImage(local, name, platform), unpackTar(folder), { signal });
    return readSaved(folder);
  };
  try {
    return await use(await save().catch(refuse));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

const describe = (kind: string, content: Buffer): Descriptor => ({
  mediaType: `${MEDIA}.${kind}.v1+json`,
  digest: `sha256:${createHash("sha256").update(content).digest("hex")}`,
  size: content.length,
});

export const pathOf = ({ digest }: Descriptor): string => `blobs/${digest.replace(":", "/")}`;
const json = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));
const entry = (target: string, content: Buffer): TarSource => ({ type: "content", target, content });

/** The classic store reads manifest.json, and the containerd store index.json. Neither gives the image a name. */
export function layoutOf(configuration: Buffer, blobs: readonly Descriptor[]): TarSource[] {
  const config = describe("config", configuration);
  const layers = blobs.map(({ mediaType, digest, size }) => ({ mediaType, digest, size }));
  const manifest = json({ schemaVersion: 2, mediaType: `${MEDIA}.manifest.v1+json`, config, layers });
  const root = describe("manifest", manifest);
  return [
    entry(pathOf(config), configuration),
    entry(pathOf(root), manifest),
    entry("oci-layout", json({ imageLayoutVersion: "1.0.0" })),
    entry("index.json", json({ schemaVersion: 2, manifests: [root] })),
    entry("manifest.json", json([{ Config: pathOf(config), Layers: layers.map(pathOf) }])),
  ];
}

/** `lower` are the layers that the server has, which are left out. The layout comes last, so that a cut archive is no image. */
export function archiveOf(saved: SavedImage, lower: readonly Descriptor[]): Archive {
  const upper = saved.layers.slice(lower.length);
  const sent = [...new Map(upper.map((layer) => [layer.digest, layer])).values()];
  // A manifest of the OCI kind takes the OCI names for Docker's layers.
  const kept = lower.map((layer) => ({
    ...layer,
    mediaType: layer.mediaType
      .replace(/^.*docker\.image\.rootfs\.diff\.tar/, `${MEDIA}.layer.v1.tar`)
      .replace(/tar\./, "tar+"),
  }));
  return {
    bytes: sent.reduce((sum, { size }) => sum + size, 0),
    compressed: sent.length > 0 && sent.every(({ mediaType }) => mediaType.includes("+")),
    sources: [
      ...sent.map((layer): TarSource => ({ type: "file", source: layer.file, target: pathOf(layer), uid: 0, gid: 0 })),
      ...layoutOf(saved.config, [...kept, ...upper]),
    ],
  };
}
