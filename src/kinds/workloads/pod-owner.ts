// What the kinds that run pods share: from a template to a workload, from that to a goal, and their edits.

import { parseDocument } from "yaml";
import { amendRevisions, withRecord } from "#history/revisions";
import type { Manifest, Pod, PodWorkload, Replica, ServiceRecord, Source, Strategy, Summary } from "#model";
import {
  claimVolumeName,
  currentRevision,
  DEFAULT_HISTORY_LIMIT,
  goalOf,
  hasPods,
  isLive,
  liveWorkload,
  mainOf,
  manifestOf,
  namespaceNetwork,
  objectKey,
  ofService,
  POD_HASH_PREFIX,
  podOf,
  runs,
  sourcesOf,
  usesOwnAddress,
} from "#model";
import { hasFinished } from "#plan/service";
import { runningRecordOf, withProject } from "#session";
import { ANALYSIS_KEYS, readAnalysis } from "#sources/compose/analysis";
import { Section } from "#sources/compose/section";
import { checkAll, checkEach } from "#sources/kubernetes/faults";
import { type Located, Place } from "#sources/kubernetes/place";
import type { PodOwnerSpec, PodTemplate } from "#sources/kubernetes/pod/template";
import {
  matches,
  ownerSpecOf,
  podFrom,
  podNetwork,
  podSpecAt,
  selectorOf,
  withImages,
  withPodSpec,
} from "#sources/kubernetes/pod/template";
import { matching, numberOr, whole } from "#sources/kubernetes/shape";
import { missingObjects } from "#sources/kubernetes/values";
import { chosenGatewayImage, type Target } from "#targets/shared/target";
import { followingDefault } from "#traffic/gateway/service";
import { digest, filterEntries, mapValues, omit } from "#util";
import type { AppliedGoal, ApplyContext, Editor, ManifestKind, WorkloadKind } from "../kind.ts";
import { MANIFEST_WORKLOAD, manifestGoal } from "../kind.ts";
import { serviceFor } from "../network/service.ts";

const CHANGE_CAUSE = "kubernetes.io/change-cause";
const ANNOTATION = "docker-orchestrate/";
const DEADLINE = `${ANNOTATION}progress-deadline`;

export const DEFAULT_DEADLINE_SECONDS = 600;
/** With no probe to pass, a pod must at least outlive a crash at its start. */
const UNPROBED_UP_MS = 2000;

export const podLimit = numberOr(
  whole(),
  matching(/^\d+%$/, "a whole number without quotes, or a percentage such as 25%"),
);

/** What a kind says of its pods, beyond their template. */
export interface OwnerSettings extends Pick<PodWorkload, "fixedCount" | "job"> {
  readonly name?: string;
  /** In place of the manifest's own. */
  readonly template?: PodTemplate;
  /** What becomes part of each pod. A change to it replaces them. */
  readonly hashed?: Pick<Pod, "naming" | "finite" | "subdomain">;
  readonly strategy?: Partial<Strategy>;
  readonly deadlineMs?: number;
  readonly historyLimit?: number;
}

export function podWorkload(
  { manifest, at }: Located,
  namespace: string,
  toolsImage: string,
  settings: OwnerSettings,
): PodWorkload {
  const { metadata } = manifest;
  const owner = ownerSpecOf({ manifest });
  const { name = metadata.name, template: stated = owner.template, hashed, fixedCount, job } = settings;
  const inPod = podSpecAt(at);
  const { activeDeadlineSeconds } = stated.spec;
  const [annotations, plain] = checkAll(
    () => annotationsOf({ manifest, at }),
    () => podFrom(stated, namespace, inPod),
  );
  const template = { ...plain, ...hashed };
  const network = podNetwork(stated.spec, name);
  if (usesOwnAddress(template) && (network.ports || network.network_mode))
    inPod.refuse("cannot have status.podIP together with hostPort or hostNetwork.");
  if (stated.spec.subdomain && !template.subdomain) inPod.in("subdomain").ignore("subdomain");
  const hash = POD_HASH_PREFIX + digest([template, network, stated.metadata?.annotations ?? {}]);
  const deadlineMs = annotations.duration(DEADLINE) ?? settings.deadlineMs ?? DEFAULT_DEADLINE_SECONDS * 1000;
  const pod: Pod = { ...template, hash, deadlineMs, toolsImage };
  const { definition } = mainOf(pod);
  const claims = Object.values(pod.volumes).flatMap((volume) => (volume.kind === "claim" ? volume.claim : []));
  const probed = pod.containers.every(({ role, readiness, startup }) => role !== "app" || readiness || startup);
  return {
    kind: manifest.kind as PodWorkload["kind"],
    name,
    image: definition.image,
    definition: { ...definition, ...network },
    resources: {
      networks: network.networks && namespaceNetwork(namespace),
      volumes: Object.fromEntries(claims.map((claim) => [claim, { name: claimVolumeName(namespace, claim) }])),
    },
    strategy: {
      update: { delayMs: 0 },
      rollback: { delayMs: 0 },
      onFailure: "pause",
      maxFailureRatio: 0,
      upForMs: probed ? 0 : UNPROBED_UP_MS,
      afterReadyMs: (owner.minReadySeconds ?? 0) * 1000,
      ...settings.strategy,
      ...readAnalysis(annotations, ANNOTATION, annotationPlace(manifest)),
    },
    historyLimit: settings.historyLimit ?? DEFAULT_HISTORY_LIMIT,
    hostHookKeys: [],
    manifest: { ...manifest, metadata: omit(metadata, "namespace") },
    pod,
    ...(fixedCount && { fixedCount }),
    ...(job && {
      job: { ...job, podDeadlineMs: activeDeadlineSeconds && activeDeadlineSeconds * 1000 },
      oneShot: "declared",
    }),
  };
}

const annotationPlace = ({ kind, metadata }: Manifest): string => `${kind} ${metadata.name}: annotation `;

function annotationsOf({ manifest, at }: Located): Section {
  const ours = filterEntries(manifest.metadata.annotations, (key) => key.startsWith(ANNOTATION));
  const values = mapValues(ours, (text, key) => {
    if (key !== `${ANNOTATION}canary`) return text;
    const steps = parseDocument(text);
    return steps.errors.length > 0
      ? at.in("metadata", "annotations", key).refuse("is not valid YAML or JSON.")
      : steps.toJS();
  });
  const section = new Section(values, annotationPlace(manifest));
  section.refuseOthers([...ANALYSIS_KEYS.map((key) => ANNOTATION + key), DEADLINE]);
  return section;
}

/** For a kind whose pods run for ever. `at` is its spec. */
export function checkLasting(spec: PodOwnerSpec, at: Place, needsSelector: boolean = true): void {
  const { restartPolicy = "Always", activeDeadlineSeconds } = spec.template.spec;
  const inPod = at.in("template", "spec");
  checkAll(
    () => checkSelector(spec, at.in("selector"), needsSelector),
    () => restartPolicy === "Always" || inPod.in("restartPolicy").refuse("must be Always."),
    () =>
      activeDeadlineSeconds && inPod.in("activeDeadlineSeconds").refuse("cannot be set: these pods have no deadline."),
  );
}

function checkSelector(spec: PodOwnerSpec, at: Place, needed: boolean): void {
  if (!spec.selector && needed) at.refuse("is missing.", "Give it matchLabels with the labels of the template.");
  const selector = selectorOf(spec);
  const { matchLabels = {}, matchExpressions = [] } = selector;
  if (Object.keys(matchLabels).length + matchExpressions.length === 0) at.refuse("is empty.");
  if (!matches(selector, spec.template.metadata?.labels ?? {})) at.refuse("does not match the labels of the template.");
}

/** An object as it is before an apply. */
export interface Existing {
  readonly workload: PodWorkload;
  readonly record: ServiceRecord;
  readonly replicas: readonly Replica[];
}

/** A kind that runs pods. */
export interface PodOwner<M extends Manifest>
  extends Pick<ManifestKind<M>, "versions" | "schema" | "workloadName" | "edited"> {
  workload(object: Located<M>, namespace: string, toolsImage: string): PodWorkload;
  /** `record` is absent if it is new. */
  count(manifest: M, record: ServiceRecord | undefined): number;
  /** Refuses a change to what it is `now`, or returns what the user must accept. */
  checkChange?(object: Located<M>, workload: PodWorkload, now: Existing): string | undefined;
}

export const podOwnerKind = <M extends Manifest>(owner: PodOwner<M>): ManifestKind<M> => ({
  workloadName: (name) => name,
  ...owner,
  check: (object) => void owner.workload(object, "default", ""),
  goals: (objects, context) => checkEach(objects, (object) => ownerGoal(owner, object, context)),
});

function refuseTakenName({ manifest, at }: Located, name: string, { session, replicas, goals }: ApplyContext): void {
  const holder = goalOf({ goals }, name)?.workload ?? liveWorkload(session.store.history, name);
  const place = at.in("metadata", "name");
  if (holder?.kind === "Compose" || ofService(replicas, name).some(({ members }) => !members))
    place.refuse(`is taken by a Compose service of project ${session.project}.`, "Choose another namespace with -n.");
  if (holder && holder.kind !== manifest.kind)
    place.refuse(
      `is taken by a ${holder.kind}. Deployments, StatefulSets and DaemonSets share their names here.`,
      `Choose another name, or delete that first: docker orchestrate delete ${holder.kind.toLowerCase()} ${name} -n ${session.project}`,
    );
}

function ownerGoal<M extends Manifest>(owner: PodOwner<M>, object: Located<M>, context: ApplyContext): AppliedGoal {
  const { session, replicas } = context;
  const { store, project, target } = session;
  const { manifest, at } = object;
  const name = owner.workloadName?.(manifest.metadata.name) ?? manifest.metadata.name;
  refuseTakenName(object, name, context);
  const had = liveWorkload(store.history, name);
  const toolsImage = chosenGatewayImage(session) ?? followingDefault(podOf(had)?.toolsImage);
  const workload = owner.workload(object, project, toolsImage);
  target.checkPod?.(ownerSpecOf(workload), workload.pod, at);

  const record = had && store.history.services[name];
  const current = currentRevision(record);
  const cause = manifest.metadata.annotations?.[CHANGE_CAUSE];
  const goal = { ...manifestGoal(workload, owner.count(manifest, record)), cause };
  if (!record || !current || !hasPods(had)) {
    // One that was deleted and is created again starts anew, without its old revisions or pause.
    if (Object.hasOwn(store.history.services, name))
      store.stage((history) => ({ ...history, services: omit(history.services, name) }));
    return { ...goal, startsPaused: ownerSpecOf(workload).paused };
  }

  const question = owner.checkChange?.(object, workload, {
    workload: had,
    record,
    replicas: ofService(replicas, name),
  });
  // As with kubectl, a field that the manifest never had is left as a command has set it.
  const paused = ownerSpecOf(workload).paused ?? (ownerSpecOf(had).paused ? false : record.paused);
  const kept = had.pod.hash === workload.pod.hash;
  const newCause = kept && cause !== undefined && cause !== had.manifest.metadata.annotations?.[CHANGE_CAUSE];
  if (newCause || Boolean(paused) !== Boolean(record.paused)) {
    store.stage((history) => {
      const staged = { ...(history.services[name] ?? record), paused: paused || undefined };
      const amended = amendRevisions(staged, ({ number }) => newCause && number === current.number && { cause });
      return withRecord(history, name, amended);
    });
  }
  // Only a change to the template rolls, so an unchanged one keeps its images, whatever their tags stand for now.
  const started = ofService(replicas, name).filter((one) => runs(one, current.pinned));
  const stands = workload.job
    ? record.state !== "failed" && (hasFinished(record) || started.length > 0)
    : current.outcome === "complete" && (record.finished || started.some((one) => isLive(one) || one.finished));
  return { ...goal, question, ...(kept && stands && { pinned: current.pinned }) };
}

/** At most the files of a whole volume change in place. Variables, and files mounted with subPath, never do. */
function staleSource({ pod, oneShot }: PodWorkload, changed: readonly string[], target: Target): Source | undefined {
  if (oneShot) return undefined;
  const fixed = pod.containers.flatMap(({ mounts }) => mounts).filter(({ subPath }) => subPath || !target.updateFiles);
  const volumes = filterEntries(pod.volumes, (key) => fixed.some(({ volume }) => volume === key));
  return sourcesOf({ ...pod, volumes }).find(({ kind, name }) => changed.includes(objectKey(kind, name)));
}

export function podWorkloadKind({ schema }: Pick<ManifestKind, "schema">): WorkloadKind<PodWorkload> {
  function setImages({ record, apply, session }: Editor, pairs: readonly string[]): Promise<Summary> {
    const { workload } = record.revision;
    const stored = manifestOf(workload) as Manifest;
    const title = `${stored.kind} ${stored.metadata.name}`;
    const { template, paused } = ownerSpecOf({ manifest: stored });
    const edited = withPodSpec(stored, withImages(template, pairs, title).spec);
    const counted = hasPods(workload) && !workload.fixedCount && { replicas: record.count };
    const spec = { ...edited.spec, ...counted, paused: paused && Boolean(record.paused) };
    const at = Place.of({ ...edited, spec }, title.toLowerCase().replace(" ", "/"));
    return apply(session, [{ manifest: schema(at), at }], {
      cause: `set image ${pairs.join(" ")}`,
      result: "image updated",
    });
  }
  return {
    ...MANIFEST_WORKLOAD,
    pullsOnRestart: true,
    setImages,
    staleSource,
    missingObject: ({ pod, oneShot }, objects) => (oneShot ? undefined : missingObjects(pod, objects)[0]?.text),
    expose: (context, name, apply) =>
      withProject(context, "writes", (session) => {
        const manifest = manifestOf(runningRecordOf(session, name).revision.workload) as Manifest;
        const service = serviceFor({ ...manifest, spec: ownerSpecOf({ manifest }) }, context.flags);
        return apply(session, [service], { creates: true, result: "exposed" });
      }),
  };
}
