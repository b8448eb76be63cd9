/** An image's repository, without registry, `library/`, tag or digest. */
export const repositoryOf = (image: string): string =>
  image
    .replace(/@.*/, "")
    .replace(/:[^/]*$/, "")
    .replace(/^(localhost|[^/]*[.:][^/]*)\//, "")
    .replace(/^library\//, "");

export interface ImageIdentity {
  /** Unknown until the image is pulled or built. */
  readonly imageId?: string;
  /** Other digests of the same content. On the containerd store each build has a new ID, for its attestation. */
  readonly imageAliases?: readonly string[];
}

export const imageDigests = ({ imageId, imageAliases = [] }: ImageIdentity): string[] =>
  imageId === undefined ? [] : [imageId, ...imageAliases];

export const sameImage = (a: ImageIdentity, b: ImageIdentity): boolean =>
  a.imageId === b.imageId || imageDigests(a).some((digest) => imageDigests(b).includes(digest));

export const shortId = (id: string): string => id.replace("sha256:", "").slice(0, 12);

/** Where history's images are tagged. Of an image's tags, `image prune -a` spares the last, which this never is. */
export const HELD_REPOSITORY = "0-orchestrate-history";

const HOST = String.raw`(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?`;

const PART = String.raw`[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*`;

const REFERENCE = new RegExp(
  String.raw`^(?![.-])(?:${HOST}/)?${PART}(?:/${PART})*(?::\w[\w.-]{0,127})?(?:@[\w+.-]+:[\da-fA-F]{32,})?$`,
);

/** By the grammar that Docker has for `[HOST/]NAME[:TAG][@DIGEST]`. */
export const isImageReference = (text: string): boolean => REFERENCE.test(text);

/** The image in an argument of `set image`, which may begin with `CONTAINER=`. */
export const imageIn = (argument: string): string => argument.replace(/^[^=]*=/, "");

const ARCHITECTURES: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64" };

export interface Platform {
  readonly os?: string;
  readonly architecture?: string;
  readonly variant?: string;
}

/** `OS/ARCHITECTURE[/VARIANT]`, with the engine's name for the architecture. */
export function parsePlatform(platform: string | undefined): Platform {
  const [os, architecture, variant] = platform?.split("/") ?? [];
  return { os, architecture: architecture && (ARCHITECTURES[architecture] ?? architecture), variant };
}
