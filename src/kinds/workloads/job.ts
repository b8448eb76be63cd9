// A Job: pods that run to their end, once.

import { isLive, type Job, MOST_REPLICAS, type PodWorkload } from "#model";
import { hasFinished } from "#plan/service";
import { checkAll } from "#sources/kubernetes/faults";
import { manifestSchema } from "#sources/kubernetes/metadata";
import type { Located } from "#sources/kubernetes/place";
import { labelSelector, type PodTemplate, podTemplate } from "#sources/kubernetes/pod/template";
import { COMPLETION_INDEX } from "#sources/kubernetes/pod/variables";
import { clusterOnly, flag, ignored, object, oneOf, refused, whole } from "#sources/kubernetes/shape";
import { JOBS } from "#views/objects/pod-owners";
import { hookEvents } from "../helm.ts";
import type { Kind } from "../kind.ts";
import { type Existing, type OwnerSettings, podOwnerKind, podWorkload, podWorkloadKind } from "./pod-owner.ts";

export const DEFAULT_BACKOFF_LIMIT = 6;
const YEAR_MS = 365 * 24 * 3_600_000;
const INDEX = { name: "JOB_COMPLETION_INDEX", valueFrom: { fieldRef: { fieldPath: COMPLETION_INDEX } } };

const spec = object(
  {
    completions: whole(0, MOST_REPLICAS),
    parallelism: whole(0, MOST_REPLICAS),
    completionMode: oneOf(["NonIndexed", "Indexed"]),
    backoffLimit: whole(),
    activeDeadlineSeconds: whole(1),
    suspend: flag,
    selector: labelSelector,
    manualSelector: flag,
    ttlSecondsAfterFinished: ignored(
      "ttlSecondsAfterFinished: a finished Job stays, and is not run again, until it is deleted",
    ),
    podFailurePolicy: refused("every failure counts against backoffLimit"),
    successPolicy: refused("every completion must succeed"),
    backoffLimitPerIndex: refused("backoffLimit counts for all indexes together"),
    maxFailedIndexes: refused("every completion must succeed"),
    managedBy: refused("no other controller runs here", "kubernetes.io/job-controller"),
    ...clusterOnly("podReplacementPolicy"),
    template: podTemplate,
  },
  "template",
);

const schema = manifestSchema("Job", { spec }, "spec");

type JobManifest = ReturnType<typeof schema>;

/** The tries are ours to count and to space, so the engine restarts nothing. */
export const runningToEnd = (template: PodTemplate, job: Omit<Job, "inPlace">): OwnerSettings => ({
  template: { ...template, spec: { ...template.spec, restartPolicy: "Never" } },
  job: { ...job, inPlace: template.spec.restartPolicy === "OnFailure" },
  fixedCount: true,
  deadlineMs: YEAR_MS,
});

const jobWorkloadName = (name: string): string => `${name}_job`;

function jobWorkload(object: Located<JobManifest>, namespace: string, toolsImage: string): PodWorkload {
  const { metadata, spec } = object.manifest;
  const { parallelism = 1, backoffLimit = DEFAULT_BACKOFF_LIMIT, activeDeadlineSeconds, template } = spec;
  const { containers, initContainers, restartPolicy = "Always" } = template.spec;
  const indexed = <C extends (typeof containers)[number]>(container: C): C =>
    spec.completionMode === "Indexed" ? { ...container, env: [...(container.env ?? []), INDEX] } : container;
  const own = { ...template.spec, containers: containers.map(indexed), initContainers: initContainers?.map(indexed) };
  const job = { parallelism, backoffLimit, deadlineMs: activeDeadlineSeconds && activeDeadlineSeconds * 1000 };
  return checkAll(
    () =>
      restartPolicy !== "Always" ||
      object.at.in("spec", "template", "spec", "restartPolicy").refuse("must be Never or OnFailure."),
    () =>
      podWorkload(object, namespace, toolsImage, {
        ...runningToEnd({ ...template, spec: own }, job),
        name: jobWorkloadName(metadata.name),
        hashed: { naming: { owner: metadata.name, suffix: "random" }, finite: true },
      }),
  )[1];
}

const completionsOf = ({ spec }: JobManifest): number =>
  spec.suspend || spec.parallelism === 0 ? 0 : (spec.completions ?? spec.parallelism ?? 1);

/** Nobody expects a seed or a reset to be run again by an apply: Kubernetes refuses a change to a Job. */
function rerunQuestion(
  { manifest, at }: Located<JobManifest>,
  workload: PodWorkload,
  { workload: now, record, replicas }: Existing,
): string | undefined {
  const title = `Job ${manifest.metadata.name}`;
  if (hookEvents(at).length > 0 || record.state === "failed" || completionsOf(manifest) === 0) return undefined;
  const changed = workload.pod.hash !== now.pod.hash;
  if (hasFinished(record))
    return changed || completionsOf(manifest) !== record.count
      ? `${title} has finished, and its manifest has changed since. It would run again.`
      : undefined;
  if (record.started !== record.current) return undefined;
  if (replicas.length === 0)
    return `${title} was started and may have finished, but its pods are gone. It would run again.`;
  return changed && replicas.some((one) => one.finished || isLive(one))
    ? `${title} has been started, and its manifest has changed since. It would run again.`
    : undefined;
}

export const JOB: Kind = {
  name: "Job",
  plural: "jobs",
  group: "batch",
  spellings: /^jobs?(\.batch|\.v1\.batch)?$/i,
  viewer: JOBS,
  manifest: podOwnerKind({
    versions: ["batch/v1"],
    schema,
    workloadName: jobWorkloadName,
    workload: jobWorkload,
    count: (manifest, record) =>
      record && hasFinished(record) && completionsOf(manifest) === 0 ? record.count : completionsOf(manifest),
    checkChange: rerunQuestion,
  }),
};

export const JOB_WORKLOAD = podWorkloadKind({ schema });
