import type { Readable } from "node:stream";
import type { Image, ListedImage } from "#model";
import { parsePlatform } from "#model";
import { type Call, type Engine, EngineError, type Filters, tolerate, type Upload } from "./engine.ts";

/** The first API version that lists an image's manifests, which only the containerd store has. */
const MANIFESTS_API = 48;
/** The first that inspects one platform of an image that has several. */
const PLATFORM_API = 49;

export const listImages = (engine: Engine, filters?: Filters): Promise<ListedImage[]> =>
  engine.get("/images/json", { filters });

/** Never by force: the engine keeps an image that is in use, or that another was built on. */
export const removeImage = (engine: Engine, reference: string, noprune?: boolean): Promise<void> =>
  engine.delete(`/images/${reference}`, { noprune }).catch(tolerate(404, 409));

/** Pulls without credentials. An image that cannot be had is no error. */
export async function pullPublicImage(engine: Engine, image: string): Promise<void> {
  // With no tag, the engine pulls every one.
  const tag = /[:@][^/]*$/.test(image) ? undefined : "latest";
  await engine
    .bytes("POST", "/images/create", { query: { fromImage: image, tag } })
    .catch(tolerate(401, 403, 404, 500));
}

export const isInRegistryNow = (engine: Engine, reference: string, headers: Call["headers"]): Promise<boolean> =>
  engine.json("GET", `/distribution/${reference}/json`, { headers }).then(
    () => true,
    (error) => tolerate()(error) ?? false,
  );

export const findImage = (engine: Engine, reference: string): Promise<Image | undefined> =>
  engine
    .get<Image>(`/images/${reference}/json`, { manifests: engine.api >= MANIFESTS_API || undefined })
    .catch(tolerate(404));

export async function tagImage(engine: Engine, image: string, name: string): Promise<boolean> {
  const [, repo = name, tag = "latest"] = /^(.*):([^/]*)$/.exec(name) ?? [];
  return (await engine.post(`/images/${image}/tag`, { query: { repo, tag } }).then(() => true, tolerate(404))) ?? false;
}

export async function enginePlatform(engine: Engine): Promise<string> {
  const { Os, Arch } = await engine.get<{ Os: string; Arch: string }>("/version");
  return `${Os}/${Arch}`;
}

/** The image as a container of that platform would get it, if the engine has it for that platform. */
export async function findImageFor(engine: Engine, reference: string, platform: string): Promise<Image | undefined> {
  const wanted = parsePlatform(platform);
  const fits = (image: Image | undefined): boolean => image?.Architecture === wanted.architecture;
  const image = await findImage(engine, reference);
  if (fits(image)) return image;
  if (!image?.Manifests || engine.api < PLATFORM_API) return undefined;
  const other = await engine.get<Image>(`/images/${reference}/json`, { platform: wanted }).catch(tolerate(404));
  return other && fits(other) ? { ...other, Manifests: image.Manifests } : undefined;
}

/** The archive that `docker save` writes. */
export async function saveImage(engine: Engine, reference: string, platform?: string): Promise<Readable> {
  const image = platform ? await findImage(engine, reference) : undefined;
  const query = { platform: image?.Manifests?.length ? parsePlatform(platform) : undefined };
  // A name with no tag would stand for every tag.
  return engine.stream(`/images/${image?.Id ?? reference}/get`, query);
}

/** It can have both: the containerd store keeps an image that it could not unpack, and reports that as plain output. */
export interface Loaded {
  readonly id?: string;
  readonly error?: string;
}

/** Loads the archive of one image that has no name. */
export async function loadImage(engine: Engine, archive: Upload): Promise<Loaded> {
  try {
    const lines = (await engine.upload("POST", "/images/load", { quiet: true }, archive)).toString().split("\n");
    const messages = lines.filter((line) => line.trim()).map((line) => JSON.parse(line));
    const output = messages.map(({ stream = "" }) => stream).join("");
    const id = /^Loaded image ID: (\S+)/m.exec(output)?.[1];
    const error =
      messages.find(({ errorDetail }) => errorDetail)?.errorDetail.message ?? /^Error .*/m.exec(output)?.[0];
    return { id, error: error ?? (id ? undefined : output.trim() || "The engine named no image.") };
  } catch (error) {
    if (error instanceof EngineError) return { error: error.message };
    throw error;
  }
}
