// The fields of claims and PersistentVolumes, and what binding reads of them.

import { claimVolumeName, type Manifest } from "#model";
import type { ClaimRequest, VolumeOffer } from "#plan/data/binding";
import { absolutePath, objectName } from "./pod/schema.ts";
import { labelSelector, matches } from "./pod/template.ts";
import {
  amountOf,
  choice,
  clusterOnly,
  generated,
  ignored,
  list,
  object,
  oneOf,
  quantity,
  refused,
  type Shape,
  text,
} from "./shape.ts";

const storage = object({ storage: quantity });
const accessModes = list(
  oneOf(["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"], {
    ReadWriteOncePod: "the engine lets any container mount a volume",
  }),
);
const volumeMode = oneOf(["Filesystem"], { Block: "a claim is a folder, not a block device" });

const resources = object({ requests: storage, limits: storage });
const claimResources: typeof resources = (at) => {
  at.ignore("a claim's size: a volume may fill the host's disk");
  return resources(at);
};

export const claimSpec = object({
  accessModes,
  resources: claimResources,
  volumeMode,
  volumeName: text,
  selector: labelSelector,
  storageClassName: text,
  dataSource: refused("the claim would start empty"),
  dataSourceRef: refused("the claim would start empty"),
  ...clusterOnly("volumeAttributesClassName"),
});

const OTHER_SOURCES = `csi nfs iscsi fc rbd cephfs glusterfs cinder flexVolume flocker quobyte scaleIO storageos
  portworxVolume photonPersistentDisk vsphereVolume azureDisk azureFile awsElasticBlockStore gcePersistentDisk`.split(
  /\s+/,
);
const otherSources: object = Object.fromEntries(
  OTHER_SOURCES.map((key) => [key, refused("a PersistentVolume is a hostPath or local")]),
);

const statedVolume = object({
  ...otherSources,
  capacity: storage,
  accessModes,
  volumeMode,
  storageClassName: text,
  hostPath: object({ path: absolutePath, type: oneOf(["", "DirectoryOrCreate", "Directory"]) }, "path"),
  local: object({ path: absolutePath, fsType: ignored("fsType") }, "path"),
  claimRef: object(
    { name: objectName, namespace: text, apiVersion: text, kind: text, uid: generated, resourceVersion: generated },
    "name",
  ),
  persistentVolumeReclaimPolicy: ignored("persistentVolumeReclaimPolicy: data is never deleted", "Retain"),
  mountOptions: refused("the folder is mounted as it is"),
  ...clusterOnly("nodeAffinity", "volumeAttributesClassName"),
});

export const volumeSpec: Shape<ReturnType<typeof statedVolume>> = (at) => {
  const spec = statedVolume(at);
  choice(spec, at, ["hostPath", "local"]);
  return spec;
};

/** The manifests passed their schemas before they were stored. */
export function claimRequest({ metadata, spec: stored = {} }: Manifest): ClaimRequest {
  const { selector, ...spec }: ReturnType<typeof claimSpec> = stored;
  return {
    name: metadata.name,
    volumeName: spec.volumeName || undefined,
    storageClass: spec.storageClassName ?? metadata.annotations?.["volume.beta.kubernetes.io/storage-class"],
    selects: selector && ((labels) => matches(selector, labels)),
    accessModes: spec.accessModes ?? [],
    bytes: amountOf(spec.resources?.requests?.storage ?? 0),
  };
}

export function volumeOffer(
  { metadata, spec: stored = {} }: Manifest,
  namespace: string,
): Omit<VolumeOffer, "taken" | "near"> {
  const { hostPath, local, claimRef, ...spec }: ReturnType<typeof volumeSpec> = stored;
  return {
    name: metadata.name,
    path: (hostPath ?? local)?.path ?? "",
    create: hostPath !== undefined && hostPath.type !== "Directory",
    labels: metadata.labels ?? {},
    storageClass: spec.storageClassName ?? "",
    accessModes: spec.accessModes ?? [],
    bytes: amountOf(spec.capacity?.storage ?? 0),
    reservedFor: claimRef && claimVolumeName(claimRef.namespace ?? namespace, claimRef.name),
  };
}
