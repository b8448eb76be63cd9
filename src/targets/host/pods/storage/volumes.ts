// The engine's volumes and mounts for those of a pod.

import { posix } from "node:path";
import { createVolume, listVolumes, removeVolume, tolerate } from "#docker";
import type { HostConfig, MountSpec, Pod, PodContainer, PodVolume, VolumeRequest } from "#model";
import { COMPOSE_LABEL, claimVolumeName, LABEL, projectLabel } from "#model";
import type { Host } from "#targets/shared/target";
import { projectionVolume } from "./projections.ts";
import { volumeHas, volumeMount, withVolume, writeVolume } from "./volume-files.ts";

/** Any user may write, as in a new emptyDir or a local claim. */
const OPEN = 0o777;

export async function createOpenVolume(host: Host, request: VolumeRequest, image: string): Promise<string> {
  const { Name } = await createVolume(host.engine, request);
  await withVolume(host, Name, image, (helper) => writeVolume(host, helper, [{ path: "", mode: OPEN }]));
  return Name;
}

export const inMemory = (volume: PodVolume | undefined): boolean => volume?.kind === "scratch" && volume.memory;

const memoryOptions = (volume: PodVolume | undefined): string =>
  `mode=1777${volume?.kind === "scratch" && volume.bytes ? `,size=${volume.bytes}` : ""}`;

/** The engine's volume for each of the pod's that needs one. */
export async function createVolumes(
  host: Host,
  pod: Pod,
  podName: string,
  image: string,
): Promise<Map<string, string>> {
  const mounts = pod.containers.flatMap((container) => container.mounts);
  const Labels = { [COMPOSE_LABEL.project]: host.project, [LABEL.emptyDir]: podName };
  const names = new Map<string, string>();
  for (const [key, volume] of Object.entries(pod.volumes)) {
    const uses = mounts.filter((mount) => mount.volume === key);
    // Memory that only one mount uses is a plain tmpfs.
    const tmpfs = inMemory(volume) && pod.containers.length === 1 && uses.length === 1;
    if (uses.length === 0 || volume.kind === "host" || tmpfs) continue;
    if (volume.kind === "files") names.set(key, projectionVolume(host.project, volume));
    else if (volume.kind === "claim") names.set(key, claimVolumeName(host.project, volume.claim));
    else {
      const DriverOpts = volume.memory ? { type: "tmpfs", device: "tmpfs", o: memoryOptions(volume) } : undefined;
      names.set(key, await createOpenVolume(host, { Labels, DriverOpts }, image));
    }
    // The engine mounts only a part that exists.
    const parts = volume.kind === "files" ? [] : uses.flatMap(({ subPath }) => subPath ?? []);
    if (parts.length === 0) continue;
    await withVolume(host, names.get(key) ?? "", image, async (helper) => {
      for (const path of parts)
        if (!(await volumeHas(host, helper, path))) await writeVolume(host, helper, [{ path, mode: OPEN }]);
    });
  }
  return names;
}

/** The emptyDirs and probes' volumes of pods that are gone. What an image declares as a volume may be data, and stays. */
export async function removeUnusedPodVolumes({ engine, project }: Host): Promise<void> {
  const unused = await listVolumes(engine, { label: [projectLabel(project)], dangling: ["true"] });
  const ours = unused.filter(({ Labels }) => LABEL.emptyDir in Labels || LABEL.probes in Labels);
  await Promise.all(ours.map(({ Name }) => removeVolume(engine, Name).catch(tolerate(404, 409))));
}

export function mountsFor(container: PodContainer, pod: Pod, names: ReadonlyMap<string, string>): Partial<HostConfig> {
  const [Mounts, Binds, Tmpfs]: [MountSpec[], string[], Record<string, string>] = [[], [], {}];
  for (const { volume: key, target: Target, readOnly: ReadOnly, subPath } of container.mounts) {
    const [volume, name] = [pod.volumes[key], names.get(key)];
    if (volume?.kind === "host") {
      const Source = posix.join(volume.path, subPath ?? "");
      // Only this older form creates a folder that is missing, on every engine.
      if (volume.create && !(Source + Target).includes(":"))
        Binds.push(`${Source}:${Target}:${ReadOnly ? "ro" : "rw"}`);
      else Mounts.push({ Type: "bind", Source, Target, ReadOnly });
    } else if (name) Mounts.push(volumeMount(name, Target, ReadOnly, subPath));
    else Tmpfs[Target] = `${ReadOnly ? "ro" : "rw"},exec,${memoryOptions(volume)}`;
  }
  return { Mounts, Binds, Tmpfs };
}

/** A volume in memory is emptied when its last container stops, so the sandbox holds it. */
export const heldMounts = (pod: Pod, names: ReadonlyMap<string, string>): MountSpec[] =>
  [...names]
    .filter(([key]) => inMemory(pod.volumes[key]))
    .map(([key, name]) => volumeMount(name, `/held/${key}`, true));
