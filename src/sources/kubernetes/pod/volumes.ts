// A pod's volumes, and where its containers mount them.
import { posix } from "node:path";
import type { MountDefinition, Pod, PodMount, PodVolume } from "#model";
import { checkEach } from "../faults.ts";
import type { Place } from "../place.ts";
import { amountOf, choice, refuseTwice } from "../shape.ts";
import type { ContainerSpec, PodSpec, VolumeSpec } from "./schema.ts";
import { sourceOf } from "./variables.ts";

const tidy = (path: string): string => posix.normalize(path).replace(/(.)\/$/, "$1");

export function volumesOf({ volumes = [], securityContext }: PodSpec, at: Place): Pod["volumes"] {
  refuseTwice(volumes, "name", (index) => at.in(index, "name"));
  return Object.fromEntries(
    volumes.map((spec, index) => [spec.name, volumeOf(spec, securityContext?.fsGroup, at.in(index))]),
  );
}

function volumeOf(spec: VolumeSpec, group: number | undefined, at: Place): PodVolume {
  const { emptyDir, hostPath, configMap, secret, persistentVolumeClaim } = spec;
  // A volume that has only a name is an emptyDir.
  if (Object.keys(spec).length > 1)
    choice(spec, at, ["emptyDir", "hostPath", "configMap", "secret", "persistentVolumeClaim"]);
  if (hostPath)
    return { kind: "host", path: hostPath.path, create: !hostPath.type || hostPath.type === "DirectoryOrCreate" };
  if (persistentVolumeClaim) return { kind: "claim", claim: persistentVolumeClaim.claimName };
  const files = configMap ?? secret;
  if (files) {
    return {
      kind: "files",
      source: secret ? sourceOf("Secret", { ...secret, name: secret.secretName }) : sourceOf("ConfigMap", configMap),
      items: files.items?.length ? files.items.map((item) => ({ ...item, path: tidy(item.path) })) : undefined,
      mode: files.defaultMode ?? 0o644,
      group,
    };
  }
  const memory = emptyDir?.medium === "Memory";
  const size = emptyDir?.sizeLimit;
  if (size && !memory) at.in("emptyDir", "sizeLimit").ignore("the sizeLimit of an emptyDir on disk");
  return { kind: "scratch", memory, bytes: size && memory ? Math.ceil(amountOf(size)) : undefined };
}

export function podMounts({ volumeMounts = [] }: ContainerSpec, pod: PodSpec, at: Place): PodMount[] {
  const mounts = checkEach(volumeMounts, ({ name, mountPath, readOnly, subPath }, index): PodMount => {
    const volume =
      pod.volumes?.find((other) => other.name === name) ?? at.in(index, "name").refuse("names no volume of the pod.");
    if (subPath && volume.emptyDir?.medium === "Memory")
      at.in(index, "subPath").refuse("cannot be honoured: an emptyDir in memory is mounted only as a whole.");
    return {
      volume: name,
      target: tidy(`/${mountPath}`),
      readOnly: Boolean(readOnly || volume.configMap || volume.secret || volume.persistentVolumeClaim?.readOnly),
      subPath: subPath && tidy(subPath) !== "." ? tidy(subPath) : undefined,
    };
  });
  refuseTwice(mounts, "target", (index) => at.in(index, "mountPath"));
  return mounts;
}

/** The mount as Compose would have it. Compose cannot express the files of a ConfigMap or Secret. */
export function mountDefinition(mount: PodMount, volume: PodVolume | undefined): MountDefinition[] {
  const { target, readOnly: read_only, subPath: subpath } = mount;
  if (volume?.kind === "host") {
    const source = posix.join(volume.path, subpath ?? "");
    return [{ type: "bind", source, target, read_only, bind: { create_host_path: volume.create } }];
  }
  if (volume?.kind === "claim")
    return [{ type: "volume", source: volume.claim, target, read_only, volume: { nocopy: true, subpath } }];
  if (volume?.kind !== "scratch") return [];
  return [
    volume.memory
      ? { type: "tmpfs", target, tmpfs: { size: volume.bytes } }
      : { type: "volume", target, volume: { nocopy: true } },
  ];
}
