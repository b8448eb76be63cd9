// Compares the images of two engines. Their IDs cannot: the classic store's is the digest of the configuration, and the
// containerd store's is that of a manifest or an index.

import { type Image, volumePaths } from "#model";
import { same } from "#util";

const layersOf = (image: Image): readonly string[] => image.RootFS?.Layers ?? [];

/** What a container gets from the image. Engines spell an empty setting in several ways. */
function contentOf(image: Image): unknown[] {
  const { User, Env, Entrypoint, Cmd, WorkingDir, Labels, StopSignal, Healthcheck, Shell } = image.Config ?? {};
  const paths = [Object.keys(image.Config?.ExposedPorts ?? {}).sort(), volumePaths(image.Config).sort()];
  const settings = [User, Env, Entrypoint, Cmd, WorkingDir, Labels, StopSignal, Healthcheck, Shell];
  const stated = settings.map((setting) => (Object.keys(setting ?? {}).length > 0 ? setting : null));
  return [image.Architecture, layersOf(image), paths, stated];
}

export const sameContent = (a: Image, b: Image): boolean => same(contentOf(a), contentOf(b));

/** The one of the others that has most of its layers. An engine keeps a layer only on top of the same lower ones. */
export function closestBase(
  image: Image,
  others: readonly Image[],
): { readonly base: Image; readonly shared: number } | undefined {
  const layers = layersOf(image);
  const shared = (other: Image): number => {
    const first = layers.findIndex((layer, index) => layer !== layersOf(other)[index]);
    return first < 0 ? layers.length : first;
  };
  const bases = others.map((base) => ({ base, shared: shared(base) }));
  return bases.filter((one) => one.shared > 0).sort((a, b) => b.shared - a.shared)[0];
}

/** The containerd store gives every image a digest, but only a pull leaves other platforms behind. */
export const wasPulled = ({ Manifests, RepoDigests }: Image): boolean =>
  Manifests?.length
    ? Manifests.length > 1 && Manifests.some(({ Available }) => !Available)
    : Boolean(RepoDigests?.length);
