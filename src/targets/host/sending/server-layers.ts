// The containerd store knows a layer by the digest of its compressed form, which differs from engine to engine. An image
// that names another form still runs, but inspects as empty: no volumes, no health check, no command. So a sent image
// must name the server's own.

import { buffer } from "node:stream/consumers";
import { unpackTar } from "modern-tar";
import { packTar } from "modern-tar/fs";
import { loadImage, removeImage, saveImage, tolerate } from "#docker";
import type { Image } from "#model";
import type { Host } from "#targets/shared/target";
import { type Descriptor, layoutOf, pathOf } from "./image-archive.ts";

/**
 * The layers in the image's manifest. None on the classic store. No call returns a manifest, and saving the image would
 * bring every layer along, so this saves an artifact whose only content is that manifest.
 */
export async function storedLayers({ engine, signal }: Host, image: Image): Promise<readonly Descriptor[]> {
  const { digest, size } =
    image.Manifests?.find(
      ({ Available, ImageData }) => Available && ImageData?.Platform?.architecture === image.Architecture,
    )?.Descriptor ?? {};
  if (!digest || !size) return [];
  const manifest = { mediaType: "application/octet-stream", digest, size };
  const sources = layoutOf(Buffer.from("{}"), [manifest]);
  const { id } = await loadImage(engine, { signal, open: () => packTar(sources) });
  if (!id) return [];
  try {
    const saved = await saveImage(engine, id).then(buffer, tolerate());
    const found = saved && (await unpackTar(saved)).find(({ header }) => header.name === pathOf(manifest));
    return found?.data ? JSON.parse(Buffer.from(found.data).toString()).layers : [];
  } finally {
    await removeImage(engine, id);
  }
}
