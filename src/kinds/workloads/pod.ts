// A pod: one replica of any owner, or a bare one, which is a workload of its own.

import type { PodWorkload } from "#model";
import { manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { podSpec } from "#sources/kubernetes/pod/schema";
import { PODS } from "#views/objects/pods";
import { hookEvents } from "../helm.ts";
import type { Kind } from "../kind.ts";
import { DEFAULT_BACKOFF_LIMIT, runningToEnd } from "./job.ts";
import { podOwnerKind, podWorkload, podWorkloadKind } from "./pod-owner.ts";

const schema = manifestSchema("Pod", { spec: podSpec }, "spec");

const podWorkloadName = (name: string): string => `${name}_pod`;

function barePodWorkload(
  object: Located<ReturnType<typeof schema>>,
  namespace: string,
  toolsImage: string,
): PodWorkload {
  const { metadata, spec } = object.manifest;
  const finite = (spec.restartPolicy ?? "Always") !== "Always" || undefined;
  // As in Kubernetes, nothing waits for a pod to end, unless it is a hook of Helm's.
  const awaited = finite && hookEvents(object.at).length > 0;
  if (spec.activeDeadlineSeconds && !awaited)
    object.at
      .in("spec", "activeDeadlineSeconds")
      .refuse("cannot be honoured: nothing watches a bare pod.", "Make it a Job.");
  const backoffLimit = spec.restartPolicy === "Never" ? 0 : DEFAULT_BACKOFF_LIMIT;
  return podWorkload(object, namespace, toolsImage, {
    name: podWorkloadName(metadata.name),
    fixedCount: true,
    hashed: { naming: { owner: metadata.name, suffix: "none" }, finite, subdomain: spec.subdomain },
    strategy: { limits: { maxSurge: 0, maxUnavailable: 1, stated: true } },
    ...(awaited && runningToEnd({ metadata, spec }, { parallelism: 1, backoffLimit })),
  });
}

export const POD: Kind = {
  name: "Pod",
  plural: "pods",
  spellings: /^(pods?|po)$/i,
  viewer: PODS,
  manifest: podOwnerKind({
    versions: ["v1"],
    schema,
    workloadName: podWorkloadName,
    workload: barePodWorkload,
    count: () => 1,
  }),
};

export const POD_WORKLOAD = podWorkloadKind({ schema });
