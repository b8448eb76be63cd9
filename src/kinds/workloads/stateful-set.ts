// A StatefulSet: each pod has an ordinal for life, and with it a name and claims of its own.

import { hasWorked, MOST_REPLICAS, type PodWorkload } from "#model";
import { checkAll } from "#sources/kubernetes/faults";
import { METADATA_FIELDS, manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { dnsLabel } from "#sources/kubernetes/pod/schema";
import { labelSelector, podTemplate } from "#sources/kubernetes/pod/template";
import {
  generated,
  ignored,
  list,
  matching,
  object,
  oneOf,
  refused,
  refuseTwice,
  text,
  whole,
} from "#sources/kubernetes/shape";
import { claimSpec } from "#sources/kubernetes/storage";
import { mapValues, omit, same } from "#util";
import { STATEFUL_SETS } from "#views/objects/pod-owners";
import type { Kind } from "../kind.ts";
import { checkLasting, podLimit, podOwnerKind, podWorkload, podWorkloadKind } from "./pod-owner.ts";

const claimTemplate = object(
  {
    apiVersion: text,
    kind: text,
    metadata: object({ ...METADATA_FIELDS, name: dnsLabel }, "name"),
    spec: claimSpec,
    status: generated,
  },
  "metadata",
  "spec",
);

const kept = ignored("persistentVolumeClaimRetentionPolicy: claims and their data are always kept", "Retain");

const spec = object(
  {
    replicas: whole(0, MOST_REPLICAS),
    selector: labelSelector,
    serviceName: matching(/^([a-z0-9][-a-z0-9]{0,62})?$/, "a Service's name"),
    podManagementPolicy: oneOf(["OrderedReady", "Parallel", ""]),
    updateStrategy: object({
      type: oneOf(["RollingUpdate", "OnDelete"]),
      rollingUpdate: object({ partition: whole(), maxUnavailable: podLimit }),
    }),
    ordinals: object({ start: refused("ordinals begin at 0", 0) }),
    minReadySeconds: whole(),
    revisionHistoryLimit: whole(),
    volumeClaimTemplates: list(claimTemplate),
    persistentVolumeClaimRetentionPolicy: object({ whenDeleted: kept, whenScaled: kept }),
    template: podTemplate,
  },
  "template",
);

const schema = manifestSchema("StatefulSet", { spec }, "spec");

type StatefulSetManifest = ReturnType<typeof schema>;

const claimNames = ({ spec }: StatefulSetManifest): string[] =>
  (spec.volumeClaimTemplates ?? []).map(({ metadata }) => metadata.name).sort();

function statefulSetWorkload(object: Located<StatefulSetManifest>, namespace: string, toolsImage: string): PodWorkload {
  const { manifest, at } = object;
  const { metadata, spec } = manifest;
  const { volumeClaimTemplates: claims = [], template, updateStrategy } = spec;
  const { partition = 0, maxUnavailable = 1 } = updateStrategy?.rollingUpdate ?? {};
  const onDelete = updateStrategy?.type === "OnDelete";
  // A claim takes the place of a volume of its name. That stays in the list, so that errors point at the right entry.
  const claimed = (name: string): { name: string; persistentVolumeClaim: object } => ({
    name,
    persistentVolumeClaim: { claimName: `${name}-${metadata.name}-0` },
  });
  const own = template.spec.volumes ?? [];
  const added = claimNames(manifest).filter((name) => !own.some((volume) => volume.name === name));
  const volumes = [...own, ...added.map((name) => ({ name }))].map((volume) =>
    claimNames(manifest).includes(volume.name) ? claimed(volume.name) : volume,
  );
  const [, , workload] = checkAll(
    () => checkLasting(spec, at.in("spec")),
    () =>
      refuseTwice(
        claims.map((claim) => claim.metadata),
        "name",
        (index) => at.in("spec", "volumeClaimTemplates", index, "metadata", "name"),
      ),
    () =>
      podWorkload(object, namespace, toolsImage, {
        template: { ...template, spec: { ...omit(template.spec, "hostname"), volumes } },
        historyLimit: spec.revisionHistoryLimit,
        hashed: { naming: { owner: metadata.name, suffix: "ordinal" }, subdomain: spec.serviceName || undefined },
        strategy: {
          limits: { maxSurge: 0, maxUnavailable, stated: true },
          ordinals: { partition: onDelete ? 0 : partition, parallel: spec.podManagementPolicy === "Parallel" },
          onDelete: onDelete || undefined,
        },
      }),
  );
  // A claim's size or labels are no reason to replace its pod, so they stay out of the hash.
  const withTemplates = mapValues(workload.pod.volumes, (volume, name) => {
    const claim = claims.find((one) => one.metadata.name === name);
    const labels = { ...claim?.metadata.labels, ...spec.selector?.matchLabels };
    return claim
      ? { ...volume, template: { spec: claim.spec, metadata: { ...omit(claim.metadata, "namespace"), labels } } }
      : volume;
  });
  return { ...workload, pod: { ...workload.pod, volumes: withTemplates } };
}

export const STATEFUL_SET: Kind = {
  name: "StatefulSet",
  plural: "statefulsets",
  group: "apps",
  spellings: /^(statefulsets?|sts)(\.apps|\.v1\.apps)?$/i,
  viewer: STATEFUL_SETS,
  manifest: podOwnerKind({
    versions: ["apps/v1"],
    schema,
    workload: statefulSetWorkload,
    count: ({ spec }, record) => spec.replicas ?? record?.count ?? 1,
    checkChange({ manifest, at }, _, { workload: now, record }) {
      const before = claimNames(now.manifest as StatefulSetManifest);
      if (same(before, claimNames(manifest)) || !record.revisions.some(hasWorked)) return undefined;
      return at
        .in("spec", "volumeClaimTemplates")
        .refuse(
          `cannot change its names, which are ${before.join(", ") || "none"}: the pods would start on other volumes.`,
          "Delete the StatefulSet first, if that is what you want. Its claims stay.",
        );
    },
  }),
};

export const STATEFUL_SET_WORKLOAD = podWorkloadKind({ schema });
