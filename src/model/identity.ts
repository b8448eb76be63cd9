import { createHmac } from "node:crypto";
import { digest, mapValues, same } from "#util";
import type { Revision, ServiceRecord } from "./history.ts";
import { sameImage } from "./images.ts";
import { POD_HASH_PREFIX } from "./pod.ts";
import type { Mount, Replica } from "./replica.ts";
import { declaredMounts, fileMounts, overlap, sentDigests } from "./storage.ts";
import type { Identity, Workload } from "./workload.ts";

/** Keyed, so that a short secret cannot be guessed from a label. */
export const fileDigest = (key: string, content: Uint8Array | string): string =>
  createHmac("sha256", key).update(content).digest("hex").slice(0, 32);

export const filesLabel = (files: Identity["files"]): string =>
  Object.keys(files).length > 0 ? digest(files).slice(0, 32) : "";

type Configuration = { readonly workload: Workload; readonly pinned: Identity };

export const sameIdentity = (a: Identity, b: Identity): boolean =>
  a.hashes.some((hash) => b.hashes.includes(hash)) && sameImage(a, b) && same(a.files, b.files);

/** Compose's hash does not cover which volume or file a name stands for, so that is compared too. */
export function sameConfiguration(a: Configuration, b: Configuration): boolean {
  const sources = ({ workload: { resources, sent } }: Configuration): unknown[] => [
    mapValues(resources.volumes, (volume) => volume.name),
    mapValues({ ...resources.configs, ...resources.secrets }, ({ file }) =>
      sent?.some(({ source }) => source === file) ? undefined : file,
    ),
  ];
  const partial = a.workload.reconstructed || b.workload.reconstructed;
  return sameIdentity(a.pinned, b.pinned) && (partial || same(sources(a), sources(b)));
}

export const runs = (replica: Replica, identity: Identity): boolean =>
  identity.hashes.includes(replica.hash) &&
  sameImage(replica, identity) &&
  (replica.files === undefined || replica.files === filesLabel(identity.files));

/** The revision that a replica runs: the wanted one if that fits, else the latest that does. */
export function revisionOf(replica: Replica, record: ServiceRecord | undefined): Revision | undefined {
  const fitting = record?.revisions.filter((revision) => runs(replica, revision.pinned)) ?? [];
  return fitting.find((revision) => revision.number === record?.current) ?? fitting.at(-1);
}

/** A replica set's name, such as `web-5f7c`. A Deployment's is as long as in Kubernetes. */
export const setName = (service: string, { hashes, imageId, files }: Identity): string =>
  `${service}-${digest([hashes[0], imageId, files]).slice(0, hashes[0]?.startsWith(POD_HASH_PREFIX) ? 10 : 4)}`;

export const setNameOf = (replica: Replica, record: ServiceRecord | undefined): string =>
  setName(
    replica.service,
    revisionOf(replica, record)?.pinned ?? { hashes: [replica.hash], imageId: replica.imageId, files: {} },
  );

/** Docker Desktop on WSL 2 gives a bind mount a source that tells nothing. The replica's revision has the real one. */
export function mountsOf(replica: Replica, record: ServiceRecord | undefined): readonly Mount[] {
  const rewritten = ({ source }: Mount): boolean => source.includes("/docker-desktop-bind-mounts/");
  const workload = replica.mounts.some(rewritten) ? revisionOf(replica, record)?.workload : undefined;
  if (!workload) return replica.mounts;
  const declared = [...declaredMounts(workload), ...fileMounts(workload)];
  return replica.mounts.map((mount) => ({
    ...mount,
    source: (rewritten(mount) && declared.find(({ target }) => target === mount.target)?.source) || mount.source,
  }));
}

/** The digests of what was sent for the replica, as its volumes show. */
export function sentDigestsOf({ mounts }: Replica, record: ServiceRecord | undefined): Identity["files"] {
  const sent = (record?.revisions ?? [])
    .flatMap(({ workload }) => workload.sent ?? [])
    .filter(({ volume, target }) => mounts.some((mount) => mount.source === volume && overlap(mount.target, target)));
  return sentDigests({ sent });
}
