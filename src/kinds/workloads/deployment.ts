// A Kubernetes Deployment, which runs as a service whose replicas are pods.

import { type Limits, MOST_REPLICAS, type PodWorkload } from "#model";
import { checkAll } from "#sources/kubernetes/faults";
import { manifestSchema } from "#sources/kubernetes/metadata";
import type { Located, Place } from "#sources/kubernetes/place";
import { labelSelector, podTemplate } from "#sources/kubernetes/pod/template";
import { flag, object, oneOf, refused, whole } from "#sources/kubernetes/shape";
import { mapValues } from "#util";
import { DEPLOYMENTS } from "#views/objects/deployments";
import type { Kind } from "../kind.ts";
import {
  checkLasting,
  DEFAULT_DEADLINE_SECONDS,
  podLimit,
  podOwnerKind,
  podWorkload,
  podWorkloadKind,
} from "./pod-owner.ts";

const UNBOUNDED = 2 ** 31 - 1;

const MODERN = {
  limit: "25%" as string | number,
  history: 10,
  deadline: DEFAULT_DEADLINE_SECONDS,
  needsSelector: true,
};
const DEFAULTS: Readonly<Record<string, typeof MODERN>> = {
  "apps/v1beta1": { ...MODERN, history: 2, needsSelector: false },
  "extensions/v1beta1": { limit: 1, history: UNBOUNDED, deadline: UNBOUNDED, needsSelector: false },
};
const defaultsOf = ({ apiVersion }: DeploymentManifest): typeof MODERN => DEFAULTS[apiVersion] ?? MODERN;

export function deploymentWorkload(
  object: Located<DeploymentManifest>,
  namespace: string,
  toolsImage: string,
): PodWorkload {
  const { manifest, at } = object;
  const { spec } = manifest;
  const defaults = defaultsOf(manifest);
  const deadline = spec.progressDeadlineSeconds ?? defaults.deadline;
  const [, , limits, workload] = checkAll(
    () => checkLasting(spec, at.in("spec"), defaults.needsSelector),
    () =>
      deadline > (spec.minReadySeconds ?? 0) ||
      at.in("spec", "progressDeadlineSeconds").refuse("must be greater than minReadySeconds."),
    () => limitsOf(manifest, at.in("spec", "strategy")),
    () =>
      podWorkload(object, namespace, toolsImage, {
        deadlineMs: deadline * 1000,
        historyLimit: spec.revisionHistoryLimit ?? defaults.history,
      }),
  );
  return { ...workload, strategy: { ...workload.strategy, limits } };
}

function limitsOf(manifest: DeploymentManifest, at: Place): Limits {
  const { type, rollingUpdate } = manifest.spec.strategy ?? {};
  if (type === "Recreate") {
    if (rollingUpdate) at.in("rollingUpdate").refuse("cannot be set when the type is Recreate.");
    return { maxSurge: 0, maxUnavailable: "100%", stated: true };
  }
  const { limit } = defaultsOf(manifest);
  const { maxSurge = limit, maxUnavailable = limit } = rollingUpdate ?? {};
  const sizes = mapValues({ maxSurge, maxUnavailable }, (value) => Number.parseInt(String(value), 10));
  const unavailable = at.in("rollingUpdate", "maxUnavailable");
  if (!sizes.maxSurge && !sizes.maxUnavailable) unavailable.refuse("cannot be 0 when maxSurge is 0.");
  if (typeof maxUnavailable === "string" && Number(sizes.maxUnavailable) > 100)
    unavailable.refuse("cannot be above 100%.");
  // A manifest that was read back from a cluster spells the defaults out, so they do not count as stated.
  return { maxSurge, maxUnavailable, stated: maxSurge !== limit || maxUnavailable !== limit };
}

const deploymentSpec = object(
  {
    replicas: whole(0, MOST_REPLICAS),
    selector: labelSelector,
    strategy: object({
      type: oneOf(["RollingUpdate", "Recreate"]),
      rollingUpdate: object({ maxSurge: podLimit, maxUnavailable: podLimit }),
    }),
    minReadySeconds: whole(),
    progressDeadlineSeconds: whole(1),
    revisionHistoryLimit: whole(),
    paused: flag,
    rollbackTo: refused("use `docker orchestrate rollout undo`"),
    template: podTemplate,
  },
  "template",
);

const schema = manifestSchema("Deployment", { spec: deploymentSpec }, "spec");

type DeploymentManifest = ReturnType<typeof schema>;

export const DEPLOYMENT: Kind = {
  name: "Deployment",
  plural: "deployments",
  group: "apps",
  spellings: /^(deployments?|deploy)(\.apps|\.v1\.apps|\.extensions)?$/i,
  viewer: DEPLOYMENTS,
  manifest: podOwnerKind({
    versions: ["apps/v1", "apps/v1beta2", "apps/v1beta1", "extensions/v1beta1"],
    schema,
    workload: deploymentWorkload,
    count: ({ spec }, record) => spec.replicas ?? record?.count ?? 1,
    // The text showed whether it is paused, so taking that line out ends the pause.
    edited: (edited, { paused }) => ({
      ...edited,
      spec: { ...edited.spec, paused: edited.spec.paused ?? (paused ? false : undefined) },
    }),
  }),
};

export const DEPLOYMENT_WORKLOAD = podWorkloadKind({ schema });
