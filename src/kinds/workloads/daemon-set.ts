// A DaemonSet: one pod on each machine.

import type { PodWorkload } from "#model";
import { checkAll } from "#sources/kubernetes/faults";
import { manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { labelSelector, podTemplate } from "#sources/kubernetes/pod/template";
import { object, oneOf, whole } from "#sources/kubernetes/shape";
import { DAEMON_SETS } from "#views/objects/pod-owners";
import type { Kind } from "../kind.ts";
import { checkLasting, podLimit, podOwnerKind, podWorkload, podWorkloadKind } from "./pod-owner.ts";

const spec = object(
  {
    selector: labelSelector,
    updateStrategy: object({
      type: oneOf(["RollingUpdate", "OnDelete"]),
      rollingUpdate: object({ maxSurge: podLimit, maxUnavailable: podLimit }),
    }),
    minReadySeconds: whole(),
    revisionHistoryLimit: whole(),
    template: podTemplate,
  },
  "template",
);

const schema = manifestSchema("DaemonSet", { spec }, "spec");

function daemonSetWorkload(
  object: Located<ReturnType<typeof schema>>,
  namespace: string,
  toolsImage: string,
): PodWorkload {
  const { metadata, spec } = object.manifest;
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  const surges = Number.parseInt(String(rollingUpdate?.maxSurge ?? 0), 10) > 0;
  return checkAll(
    () => checkLasting(spec, object.at.in("spec")),
    () =>
      podWorkload(object, namespace, toolsImage, {
        fixedCount: true,
        historyLimit: spec.revisionHistoryLimit,
        hashed: { naming: { owner: metadata.name, suffix: "random" } },
        strategy: {
          limits: { maxSurge: Number(surges), maxUnavailable: Number(!surges), stated: true },
          onDelete: type === "OnDelete" || undefined,
        },
      }),
  )[1];
}

export const DAEMON_SET: Kind = {
  name: "DaemonSet",
  plural: "daemonsets",
  group: "apps",
  spellings: /^(daemonsets?|ds)(\.apps|\.v1\.apps)?$/i,
  viewer: DAEMON_SETS,
  manifest: podOwnerKind({
    versions: ["apps/v1"],
    schema,
    workload: daemonSetWorkload,
    // Charts ship a second one for Windows nodes.
    count: ({ spec }) => (Object(spec.template.spec.nodeSelector)["kubernetes.io/os"] === "windows" ? 0 : 1),
  }),
};

export const DAEMON_SET_WORKLOAD = podWorkloadKind({ schema });
