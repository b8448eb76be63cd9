// Which PersistentVolume a claim gets. One that gets none has a volume of the engine's own.

import { claimVolumeName, type Labels } from "#model";
import { refusal } from "#util";

export interface ClaimRequest {
  readonly name: string;
  readonly volumeName?: string;
  readonly storageClass?: string;
  readonly selects?: (labels: Labels) => boolean;
  readonly accessModes: readonly string[];
  readonly bytes: number;
  /** Its volume on the engine, if that exists, with the PersistentVolume and the folder that it was made for. */
  readonly existing?: { readonly volume?: string; readonly path?: string };
}

export interface VolumeOffer {
  readonly name: string;
  readonly path: string;
  /** The folder is made if it is missing. */
  readonly create: boolean;
  readonly labels: Labels;
  readonly storageClass: string;
  readonly accessModes: readonly string[];
  readonly bytes: number;
  /** The engine's volume of the claim that it is reserved for. */
  readonly reservedFor?: string;
  /** Some claim has had it, and it may hold that one's data. */
  readonly taken: boolean;
  /** It was applied with this namespace. */
  readonly near: boolean;
}

/** For each volume that is yet to be made on a PersistentVolume, by its name on the engine. */
export type Bindings = ReadonlyMap<string, VolumeOffer>;

const fits = (claim: ClaimRequest, offer: VolumeOffer): boolean =>
  !offer.reservedFor &&
  offer.storageClass === (claim.storageClass ?? "") &&
  offer.bytes >= claim.bytes &&
  claim.accessModes.every((mode) => offer.accessModes.includes(mode)) &&
  (claim.selects?.(offer.labels) ?? true);

/** A claim stays on the volume that it has, so asking for another must not pass in silence. */
function checkExisting({ name, existing }: ClaimRequest, volume: string, wanted: VolumeOffer | undefined): void {
  if (!wanted || existing?.path === wanted.path) return;
  throw refusal(
    `Claim ${name} has its data in ${existing?.path ?? `volume ${volume}`}, and cannot move to ${wanted.path} of PersistentVolume ${wanted.name}. Nothing was changed.`,
    `Give the claim another name. Or delete what uses it, copy the data over, and run \`docker volume rm ${volume}\`.`,
  );
}

export function chooseVolumes(
  namespace: string,
  claims: readonly ClaimRequest[],
  all: readonly VolumeOffer[],
): Bindings {
  const offers = all.toSorted(
    (a, b) =>
      Number(b.near) - Number(a.near) || a.bytes - b.bytes || a.name.localeCompare(b.name, "en", { numeric: true }),
  );
  const given = new Set(claims.map(({ volumeName }) => volumeName));
  const bindings = new Map<string, VolumeOffer>();
  for (const claim of claims) {
    const { name, volumeName, storageClass, existing } = claim;
    const volume = claimVolumeName(namespace, name);
    const had = volumeName ?? existing?.volume;
    const named = offers.find((offer) => (had ? offer.name === had : offer.reservedFor === volume));
    const free = offers.find((offer) => !offer.taken && !given.has(offer.name) && fits(claim, offer));
    if (existing) {
      checkExisting(claim, volume, named ?? (!had && storageClass && free?.near ? free : undefined));
      continue;
    }
    const chosen = named ?? (volumeName ? undefined : free);
    const hasClass = storageClass !== undefined && offers.some((one) => one.near && one.storageClass === storageClass);
    if (chosen) {
      given.add(chosen.name);
      bindings.set(volume, chosen);
    } else if (volumeName)
      throw refusal(`Claim ${name} names PersistentVolume ${volumeName}, which does not exist. Nothing was changed.`);
    else if (claim.selects || hasClass)
      throw refusal(
        `No free PersistentVolume fits claim ${name}: its class, size, access modes and selector. Nothing was changed.`,
        "Apply one, or name one in the claim's volumeName.",
      );
  }
  return bindings;
}
