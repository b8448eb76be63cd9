import type { Image, ListedImage } from "#model";
import { type Call, type Engine, type Filters, tolerate } from "./engine.ts";

/** The first API version that lists an image's manifests, which only the containerd store has. */
const MANIFESTS_API = 48;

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
