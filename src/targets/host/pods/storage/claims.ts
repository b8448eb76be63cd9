// A claim's volume. One on a PersistentVolume is a name for that folder, so the engine itself keeps the binding.

import { createVolume, hostHasPath, listVolumes } from "#docker";
import { readAllObjects, readObjects, writeObjects } from "#history/objects";
import { networkRecords } from "#history/record-store";
import type { Goal, Objects, ResourceStep, VolumeRequest } from "#model";
import { bySlot, claimVolumeName, hasClaimTemplates, LABEL, objectKey, podOf, templatedClaims } from "#model";
import { type Bindings, chooseVolumes, type VolumeOffer } from "#plan/data/binding";
import { claimRequest, volumeOffer } from "#sources/kubernetes/storage";
import type { Host } from "#targets/shared/target";
import { refusal, unique } from "#util";
import { makeFolder } from "./volume-files.ts";
import { createOpenVolume } from "./volumes.ts";

/** A PersistentVolume belongs to no namespace. */
export async function bindClaims(
  { engine, project }: Host,
  goals: readonly Goal[],
  objects: Objects,
): Promise<Bindings> {
  const names = goals
    .flatMap(bySlot)
    .flatMap(({ workload }) => Object.values(podOf(workload)?.volumes ?? {}))
    .flatMap((volume) => (volume.kind === "claim" ? volume.claim : []));
  if (names.length === 0) return new Map();
  const [everywhere, volumes] = await Promise.all([readAllObjects(engine), listVolumes(engine)]);
  const offers = [...everywhere.set(project, objects)].flatMap(([namespace, stored]) =>
    Object.values(stored)
      .filter(({ kind }) => kind === "PersistentVolume")
      .map((manifest) => ({
        ...volumeOffer(manifest, namespace),
        near: namespace === project,
        taken: volumes.some(({ Labels }) => Labels?.[LABEL.persistentVolume] === manifest.metadata.name),
      })),
  );
  const known = { ...templatedClaims(goals, ""), ...objects };
  const claims = unique(names).flatMap((name) => {
    const claim = known[objectKey("PersistentVolumeClaim", name)];
    const found = volumes.find(({ Name }) => Name === claimVolumeName(project, name));
    const existing = found && { volume: found.Labels?.[LABEL.persistentVolume], path: found.Options?.device };
    return claim ? { ...claimRequest(claim), existing } : [];
  });
  const bindings = chooseVolumes(project, claims, offers);
  for (const { name, path, create } of bindings.values())
    if (!create && !(await hostHasPath(engine, path)))
      throw refusal(`The folder ${path} of PersistentVolume ${name} does not exist. Nothing was changed.`);
  return bindings;
}

export function withBinding(step: ResourceStep, bindings: Bindings): ResourceStep {
  const offer = step.kind === "volume" && bindings.get(step.name);
  return offer ? { ...step, cause: `it stands for ${offer.path}, of PersistentVolume ${offer.name}` } : step;
}

/** `image` is any that the engine has. A PersistentVolume's folder keeps its owner and mode. */
export async function createClaimVolume(
  host: Host,
  request: VolumeRequest,
  offer: VolumeOffer | undefined,
  image: string,
): Promise<void> {
  if (!offer) return void (await createOpenVolume(host, request, image));
  await makeFolder(host, offer.path, image);
  await createVolume(host.engine, {
    ...request,
    Labels: { ...request.Labels, [LABEL.persistentVolume]: offer.name },
    DriverOpts: { type: "none", o: "bind", device: offer.path },
  });
}

/** The claims of a StatefulSet's pods are objects like any other, and outlast it. */
export async function recordClaims({ engine, project }: Host, goals: readonly Goal[]): Promise<void> {
  if (!goals.some(({ workload }) => hasClaimTemplates(workload))) return;
  const records = networkRecords(engine, project);
  await writeObjects(records, { ...templatedClaims(goals, new Date().toISOString()), ...(await readObjects(records)) });
}
