// Gives the server the local engine's images, with only the layers that it lacks.

import { packTar } from "modern-tar/fs";
import type { Engine, Loaded } from "#docker";
import { findImage, findImageFor, listImages, loadImage, removeImage, tagImage, withLocalEngine } from "#docker";
import { holdImages } from "#history/images";
import type { DesiredState, Image } from "#model";
import { fetchImages, type ImageTask } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { formatBytes, plural, refusal } from "#util";
import { archiveOf, type Descriptor, type SavedImage, withSavedImage } from "./image-archive.ts";
import { closestBase, sameContent } from "./image-content.ts";
import { platformsOn } from "./image-tasks.ts";
import { storedLayers } from "./server-layers.ts";
import { transfer } from "./transfer.ts";

interface Wanted {
  readonly name: string;
  readonly platform: string;
}

/** Carries the tasks out: pulls, builds, and with `--send` sends what was built and what only the local engine has. */
export async function provideImages(host: Host, tasks: readonly ImageTask[], desired: DesiredState): Promise<void> {
  const mayMention = desired.build && !desired.send;
  const built = await fetchImages(host, tasks, desired, mayMention ? (task) => mentionSend(host, task) : undefined);
  const due = tasks.filter(({ action, name }) => action === "send" || built.includes(name));
  if (!desired.send || due.length === 0) return;
  const platformOf = await platformsOn(host);
  const wanted = new Map(due.map(({ name, goal }) => [name, { name, platform: platformOf(goal.workload) }]));
  await withLocalEngine(host.cli, (local) => sendImages(host, local, [...wanted.values()]));
}

async function mentionSend(host: Host, { name, goal }: ImageTask): Promise<string | undefined> {
  const platform = (await platformsOn(host))(goal.workload);
  const found = await withLocalEngine(host.cli, (local) => findImageFor(local, name, platform)).catch(() => undefined);
  return found && "The local engine has that image. Add --send to bring it over.";
}

/** No tag moves until every image is whole on the server. */
async function sendImages(host: Host, local: Engine, wanted: readonly Wanted[]): Promise<void> {
  const ids = new Map<string, string>();
  for (const one of wanted) ids.set(one.name, await sendImage(host, local, one));
  for (const [name, id] of ids) await tagImage(host.engine, id, name);
}

/** One with no tag may be what a broken transfer left, and so does not count. */
async function taggedImages(engine: Engine): Promise<Image[]> {
  const tagged = (await listImages(engine)).filter(({ RepoTags }) => RepoTags?.some((tag) => !tag.startsWith("<")));
  return (await Promise.all(tagged.map(({ Id }) => findImage(engine, Id)))).filter((image) => image !== undefined);
}

/** Resolves with the image's ID on the server. */
async function sendImage(host: Host, local: Engine, wanted: Wanted): Promise<string> {
  const { engine, signal } = host;
  const { name, platform } = wanted;
  const [image, present] = await Promise.all([findImageFor(local, name, platform), findImage(engine, name)]);
  if (!image) throw refusal(`The local engine has no image ${name} for ${platform}. Nothing was changed.`);
  if (present && sameContent(image, present)) return present.Id;
  const others = await taggedImages(engine);
  const twin = others.find((other) => sameContent(image, other));
  if (twin) return twin.Id;

  const { base, shared = 0 } = closestBase(image, others) ?? {};
  const stored = base ? await storedLayers(host, base) : [];
  const attempt = async (saved: SavedImage, leftOut: number): Promise<Loaded> => {
    const lower = saved.layers.slice(0, leftOut).map((layer, index) => stored[index] ?? layer);
    const loaded = await load(host, name, saved, lower);
    if (loaded.id && loaded.error && !others.some(({ Id }) => Id === loaded.id)) await removeImage(engine, loaded.id);
    return loaded;
  };
  const { id, error } = await withSavedImage(local, wanted, signal, async (saved) => {
    const partial = await attempt(saved, shared);
    // The server may list a layer that it cannot use, or have lost it meanwhile.
    return partial.error && shared > 0 ? attempt(saved, 0) : partial;
  });
  if (!id || error) throw refusal(`The server could not load image ${name}. Nothing was changed.\n${error}`);
  // So that it outlasts a prune, and is not sent again if a later image fails.
  await holdImages(host, [id], []);
  return id;
}

async function load(host: Host, name: string, saved: SavedImage, lower: readonly Descriptor[]): Promise<Loaded> {
  const { sources, ...size } = archiveOf(saved, lower);
  const payload = { ...size, title: `image ${name}`, pack: () => packTar(sources) };
  const { result, sent } = await transfer(host, payload, (upload) => loadImage(host.engine, upload));
  if (!result.id || result.error) return result;
  const total = saved.layers.length;
  if (((await findImage(host.engine, result.id))?.RootFS?.Layers?.length ?? 0) !== total)
    return { ...result, error: "Some of its layers are missing there." };
  const text = `Sent image ${name}: ${total - lower.length} of ${plural(total, "layer")}, ${formatBytes(sent)}.`;
  host.emit({ type: "note", text });
  return result;
}
