// A Kubernetes Deployment, which runs as a service whose replicas are pods.

import { parseDocument } from "yaml";
import { amendRevisions, withRecord } from "#history/revisions";
import type { Labels, Limits, Pod, PodWorkload, Source, Strategy, Summary, Workload } from "#model";
import {
  claimVolumeName,
  currentRevision,
  isLive,
  MOST_REPLICAS,
  mainOf,
  manifestOf,
  namespaceNetwork,
  objectKey,
  ofService,
  POD_HASH_PREFIX,
  podOf,
  runs,
  selects,
  sourcesOf,
  usesOwnAddress,
} from "#model";
import { liveWorkload, runningRecordOf, withProject } from "#session";
import { ANALYSIS_KEYS, readAnalysis } from "#sources/compose/analysis";
import { Section } from "#sources/compose/section";
import { manifestSchema } from "#sources/kubernetes/metadata";
import { type Located, Place } from "#sources/kubernetes/place";
import {
  labelSelector,
  podFrom,
  podNetwork,
  podTemplate,
  selectorOf,
  withImages,
} from "#sources/kubernetes/pod/template";
import { flag, matching, numberOr, object, oneOf, refused, whole } from "#sources/kubernetes/shape";
import { firstMissing } from "#sources/kubernetes/values";
import { chosenGatewayImage, type Target } from "#targets/shared/target";
import { followingDefault } from "#traffic/gateway/service";
import { digest, filterEntries, mapValues, omit } from "#util";
import { DEPLOYMENTS } from "#views/objects/deployments";
import type { AppliedGoal, ApplyContext, Editor, Kind, ManifestKind, WorkloadKind } from "../kind.ts";
import { MANIFEST_WORKLOAD, manifestGoal } from "../kind.ts";
import { serviceFor } from "../network/service.ts";

const CHANGE_CAUSE = "kubernetes.io/change-cause";

const ANNOTATION = "docker-orchestrate/";

const UNBOUNDED = 2 ** 31 - 1;
/** With no probe to pass, a pod must at least outlive a crash at its start. */
const UNPROBED_UP_MS = 2000;

const MODERN = { limit: "25%" as string | number, history: 10, deadline: 600, needsSelector: true };
const DEFAULTS: Readonly<Record<string, typeof MODERN>> = {
  "apps/v1beta1": { ...MODERN, history: 2, needsSelector: false },
  "extensions/v1beta1": { limit: 1, history: UNBOUNDED, deadline: UNBOUNDED, needsSelector: false },
};
const defaultsOf = ({ apiVersion }: DeploymentManifest): typeof MODERN => DEFAULTS[apiVersion] ?? MODERN;

export function deploymentWorkload(
  { manifest, at }: Located<DeploymentManifest>,
  namespace: string,
  toolsImage: string,
): PodWorkload {
  const { metadata, spec } = manifest;
  const defaults = defaultsOf(manifest);
  checkSelector(manifest, at.in("spec"));
  const deadline = spec.progressDeadlineSeconds ?? defaults.deadline;
  if (deadline <= (spec.minReadySeconds ?? 0))
    at.in("spec", "progressDeadlineSeconds").refuse("must be greater than minReadySeconds.");

  const template = podFrom(spec.template, namespace, at.in("spec", "template", "spec"));
  const network = podNetwork(spec.template.spec, metadata.name);
  if (usesOwnAddress(template) && (network.ports || network.network_mode))
    at.in("spec", "template", "spec").refuse("cannot have status.podIP together with hostPort or hostNetwork.");
  const hash = POD_HASH_PREFIX + digest([template, network, spec.template.metadata?.annotations ?? {}]);
  const pod: Pod = { ...template, hash, deadlineMs: deadline * 1000, toolsImage };
  const { definition } = mainOf(pod);
  const claims = Object.values(pod.volumes).flatMap((volume) => (volume.kind === "claim" ? volume.claim : []));
  return {
    kind: "Deployment",
    name: metadata.name,
    image: definition.image,
    definition: { ...definition, ...network },
    resources: {
      networks: network.networks && namespaceNetwork(namespace),
      volumes: Object.fromEntries(claims.map((claim) => [claim, { name: claimVolumeName(namespace, claim) }])),
    },
    strategy: { ...strategyOf(manifest, pod, at.in("spec", "strategy")), ...analysisIn(manifest, at) },
    historyLimit: spec.revisionHistoryLimit ?? defaults.history,
    hostHookKeys: [],
    manifest: { ...manifest, metadata: omit(metadata, "namespace") },
    pod,
  };
}

function strategyOf(manifest: DeploymentManifest, pod: Pod, at: Place): Strategy {
  const probed = pod.containers.every(({ role, readiness, startup }) => role !== "app" || readiness || startup);
  return {
    update: { delayMs: 0 },
    rollback: { delayMs: 0 },
    onFailure: "pause",
    maxFailureRatio: 0,
    limits: limitsOf(manifest, at),
    upForMs: probed ? 0 : UNPROBED_UP_MS,
    afterReadyMs: (manifest.spec.minReadySeconds ?? 0) * 1000,
  };
}

function analysisIn({ metadata }: DeploymentManifest, at: Place): Partial<Strategy> {
  const place = `Deployment ${metadata.name}: annotation `;
  const ours = filterEntries(metadata.annotations, (key) => key.startsWith(ANNOTATION));
  const values = mapValues(ours, (text, key) => {
    if (key !== `${ANNOTATION}canary`) return text;
    const steps = parseDocument(text);
    return steps.errors.length > 0
      ? at.in("metadata", "annotations", key).refuse("is not valid YAML or JSON.")
      : steps.toJS();
  });
  const section = new Section(values, place);
  section.refuseOthers(ANALYSIS_KEYS.map((key) => ANNOTATION + key));
  return readAnalysis(section, ANNOTATION, place);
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

function checkSelector(manifest: DeploymentManifest, at: Place): void {
  if (!manifest.spec.selector && defaultsOf(manifest).needsSelector)
    at.in("selector").refuse("is missing.", "Give it matchLabels with the labels of the template.");
  const labels: Labels = manifest.spec.template.metadata?.labels ?? {};
  const { matchLabels = {}, matchExpressions = [] } = selectorOf(manifest.spec);
  if (Object.keys(matchLabels).length + matchExpressions.length === 0) at.in("selector").refuse("is empty.");
  const holds = matchExpressions.every(({ key, operator, values = [] }) => {
    const found = Object.hasOwn(labels, key) && (operator.includes("Exist") || values.includes(labels[key] ?? ""));
    return found !== operator.includes("Not");
  });
  if (!holds || !selects(matchLabels, labels)) at.in("selector").refuse("does not match the labels of the template.");
}

const podLimit = numberOr(whole(), matching(/^\d+%$/, "a whole number without quotes, or a percentage such as 25%"));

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

const deploymentSchema = manifestSchema("Deployment", { spec: deploymentSpec }, "spec");

export type DeploymentManifest = ReturnType<typeof deploymentSchema>;

function deploymentGoal(
  object: Located<DeploymentManifest>,
  { session, objects, replicas }: ApplyContext,
): AppliedGoal {
  const { store, project, target } = session;
  const { manifest, at } = object;
  const { name, annotations } = manifest.metadata;
  const had = liveWorkload(store.history, name);
  const own = ofService(replicas, name);
  if ((had && had.kind !== "Deployment") || own.some(({ members }) => !members))
    at.in("metadata", "name").refuse(
      `is taken by a Compose service of project ${project}.`,
      "Choose another namespace with -n.",
    );
  const toolsImage = chosenGatewayImage(session) ?? followingDefault(podOf(had)?.toolsImage);
  const workload = deploymentWorkload(object, project, toolsImage);
  target.checkPod?.(manifest.spec, workload.pod, at);
  const missing = firstMissing(workload.pod, objects);
  if (missing) at.in("spec", "template", "spec").find(missing.trail).refuse(`needs ${missing.text}.`);

  const record = had && store.history.services[name];
  const current = currentRevision(record);
  const cause = annotations?.[CHANGE_CAUSE];
  const goal = { ...manifestGoal(workload, manifest.spec.replicas ?? record?.count ?? 1), cause };
  if (!record || !current) {
    // One that was deleted and is created again starts anew, without its old revisions or pause.
    if (Object.hasOwn(store.history.services, name))
      store.stage((history) => ({ ...history, services: omit(history.services, name) }));
    return { ...goal, startsPaused: manifest.spec.paused };
  }

  const before = storedManifest(current.workload);
  // As with kubectl, a field that the manifest never had is left as a command has set it.
  const paused = manifest.spec.paused ?? (before.spec.paused ? false : record.paused);
  const kept = podOf(current.workload)?.hash === workload.pod.hash;
  const newCause = kept && cause !== undefined && cause !== before.metadata.annotations?.[CHANGE_CAUSE];
  if (newCause || Boolean(paused) !== Boolean(record.paused)) {
    store.stage((history) => {
      const staged = { ...(history.services[name] ?? record), paused: paused || undefined };
      const amended = amendRevisions(staged, ({ number }) => newCause && number === current.number && { cause });
      return withRecord(history, name, amended);
    });
  }
  // Only a change to the template rolls, so an unchanged one keeps its images, whatever their tags stand for now.
  const serves =
    current.outcome === "complete" && own.some((replica) => isLive(replica) && runs(replica, current.pinned));
  return kept && serves ? { ...goal, pinned: current.pinned } : goal;
}

/** It passed the schema before it was stored. */
const storedManifest = (workload: Workload): DeploymentManifest => manifestOf(workload) as DeploymentManifest;

const manifest: ManifestKind<DeploymentManifest> = {
  versions: ["apps/v1", "apps/v1beta2", "apps/v1beta1", "extensions/v1beta1"],
  schema: deploymentSchema,
  workloadName: (name) => name,
  goals: (objects, context) => objects.map((object) => deploymentGoal(object, context)),
  // The text showed whether it is paused, so taking that line out ends the pause.
  edited: (edited, { paused }) => ({
    ...edited,
    spec: { ...edited.spec, paused: edited.spec.paused ?? (paused ? false : undefined) },
  }),
};

export const DEPLOYMENT: Kind = {
  name: "Deployment",
  plural: "deployments",
  group: "apps",
  spellings: /^(deployments?|deploy)(\.apps|\.v1\.apps|\.extensions)?$/i,
  viewer: DEPLOYMENTS,
  manifest,
};

function setImages({ session, record, apply }: Editor, pairs: readonly string[]): Promise<Summary> {
  const { spec, ...head } = storedManifest(record.revision.workload);
  const { name } = head.metadata;
  const template = withImages(spec.template, pairs, `Deployment ${name}`);
  const paused = spec.paused && Boolean(record.paused);
  const at = Place.of({ ...head, spec: { ...spec, template, replicas: record.count, paused } }, `deployment/${name}`);
  return apply(session, [{ manifest: deploymentSchema(at), at }], {
    cause: `set image ${pairs.join(" ")}`,
    result: "image updated",
  });
}

/** At most the files of a whole volume change in place. Variables, and files mounted with subPath, never do. */
function staleSource({ pod }: PodWorkload, changed: readonly string[], target: Target): Source | undefined {
  const fixed = pod.containers.flatMap(({ mounts }) => mounts).filter(({ subPath }) => subPath || !target.updateFiles);
  const volumes = filterEntries(pod.volumes, (key) => fixed.some(({ volume }) => volume === key));
  return sourcesOf({ ...pod, volumes }).find(({ kind, name }) => changed.includes(objectKey(kind, name)));
}

export const DEPLOYMENT_WORKLOAD: WorkloadKind<PodWorkload> = {
  ...MANIFEST_WORKLOAD,
  pullsOnRestart: true,
  setImages,
  staleSource,
  missingObject: ({ pod }, objects) => firstMissing(pod, objects)?.text,
  expose: (context, name, apply) =>
    withProject(context, "writes", (session) => {
      const service = serviceFor(storedManifest(runningRecordOf(session, name).revision.workload), context.flags);
      return apply(session, [service], { creates: true, result: "exposed" });
    }),
};
