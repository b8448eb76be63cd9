// `apply` and `create`: manifests into goals.

import { converge } from "#converge/converge";
import type { ChangeRequest } from "#converge/request";
import { containerPorts, listContainers } from "#docker/containers";
import { listServices } from "#docker/swarm";
import { readObjects, writeObjects } from "#history/objects";
import { amendRevisions, withRecord } from "#history/revisions";
import type { Goal } from "#model/goal";
import { currentRevision, type History } from "#model/history";
import { runs } from "#model/identity";
import { type Objects, objectKey, serviceWorkloadName, sourcesOf } from "#model/pod";
import { isLive, type Replica } from "#model/replica";
import { manifestOf, podOf, type Workload } from "#model/workload";
import type { Session } from "#session/session";
import { toStored } from "#sources/kubernetes/data-object";
import { CHANGE_CAUSE, workloadOf } from "#sources/kubernetes/deployment";
import { type Located, ofKind } from "#sources/kubernetes/manifests";
import type { DeploymentManifest, ServiceManifest } from "#sources/kubernetes/schema";
import { firstMissing, secretTexts } from "#sources/kubernetes/values";
import { refreshProjections } from "#targets/host/pods/projections";
import { refuseInexpressible } from "#targets/swarm/translate/manifests";
import { hostPortsOf, serviceWorkload, withNodePorts } from "#traffic/gateway/kubernetes-service";
import { DEFAULT_IMAGE } from "#traffic/gateway/service";
import { omit, same } from "#util/data";
import { deploymentsAfter, liveWorkload, liveWorkloads, manifestGoal } from "./kube-services.ts";
import { idleSummary, type ManifestSummary, type ObjectResult, resultOf } from "./namespace.ts";

export interface Application {
  /** It is an error if one of the objects exists. */
  readonly creates?: boolean;
  /** Takes the place of the change-cause annotation. */
  readonly cause?: string;
}

const gatewayImage = ({ cli }: Session): string | undefined => cli.env.ORCHESTRATE_GATEWAY_IMAGE || undefined;

export async function applyObjects(
  session: Session,
  all: readonly Located[],
  how: Application = {},
): Promise<ManifestSummary> {
  const { store, locking, flags } = session;
  const before = store.history;
  const [stored, replicas] = await Promise.all([readObjects(locking.records), session.target.replicas()]);
  const objects = { ...stored };
  for (const object of ofKind(all, "ConfigMap", "Secret", "PersistentVolumeClaim")) {
    const key = objectKey(object.manifest.kind, object.manifest.metadata.name);
    objects[key] = toStored(object, stored[key], new Date().toISOString());
  }
  session.emit({ type: "mask", values: secretTexts(objects) });

  const deployments = ofKind(all, "Deployment");
  const pods = deployments.map((object) => deploymentGoal(session, object, objects, replicas));
  const goals = [...pods, ...(await serviceGoals(session, ofKind(all, "Service"), pods))];
  const deploymentNamed = (name: string): DeploymentManifest | undefined =>
    deployments.find(({ manifest }) => manifest.metadata.name === name)?.manifest;
  const unborn = (name: string): boolean => Boolean(deploymentNamed(name)?.spec.paused) && !liveWorkload(before, name);

  const results = all.map(({ manifest, at }): ObjectResult => {
    const { kind, metadata } = manifest;
    const name = kind === "Service" ? serviceWorkloadName(metadata.name) : metadata.name;
    const goal = ["Deployment", "Service"].includes(kind)
      ? goals.find(({ workload }) => workload.name === name)
      : undefined;
    const key = objectKey(kind, name);
    const [had, has] = goal
      ? [essence(before, liveWorkload(before, name)), essence(store.history, goal.workload, goal.count)]
      : [stored[key], objects[key]];
    if (had && how.creates)
      at.in("metadata", "name").refuse(
        `is taken: ${kind} ${metadata.name} already exists in namespace ${session.project}.`,
        "`docker orchestrate apply` updates it.",
      );
    return resultOf(manifest, had ? (same(had, has) ? "unchanged" : "configured") : "created");
  });

  const changed = Object.keys(objects).filter((key) => stored[key] && !same(stored[key]?.values, objects[key]?.values));
  const request: ChangeRequest = {
    // A Deployment that is paused from the start has no pods until it is resumed.
    goals: goals.map((goal) => (unborn(goal.workload.name) ? { ...goal, count: 0 } : goal)),
    removals: {},
    objects,
    async commit() {
      await writeObjects(locking.records, objects);
      if (changed.length > 0) await refreshProjections(session, objects, changed, gatewayImage(session));
    },
    stamp: (name) => ({
      cause: deploymentNamed(name) && (how.cause ?? deploymentNamed(name)?.metadata.annotations?.[CHANGE_CAUSE]),
    }),
  };
  if (goals.length === 0 && !flags.dryRun) await request.commit?.();
  const summary = goals.length > 0 ? await converge(session, request) : idleSummary(session);
  for (const { workload, count } of flags.dryRun ? [] : pods.filter(({ workload }) => unborn(workload.name)))
    await store.amend(workload.name, (record) => ({ ...record, count, paused: true, state: "paused" }));

  const rolled = summary.plan.services
    .filter(({ action }) => ["create", "update"].includes(action))
    .map(({ service }) => service);
  for (const workload of liveWorkloads(before).filter(({ name }) => !rolled.includes(name)))
    mentionOldValues(session, workload, changed);
  return { ...summary, objects: results };
}

/** What tells a changed Deployment or Service from an unchanged one. */
function essence({ services }: History, workload: Workload | undefined, count?: number): unknown {
  if (!workload || workload.kind === "Compose") return undefined;
  const { name, image, manifest } = workload;
  const record = services[name];
  return [
    { ...manifest, spec: omit(manifest.spec ?? {}, "replicas", "paused") },
    image,
    // On a Swarm, a gateway's count is that of the nodes.
    podOf(workload) && (count ?? record?.count),
    Boolean(record?.paused),
  ];
}

function deploymentGoal(
  session: Session,
  object: Located<DeploymentManifest>,
  objects: Objects,
  replicas: readonly Replica[],
): Goal {
  const { store, project } = session;
  const { manifest, at } = object;
  const { name, annotations } = manifest.metadata;
  const had = liveWorkload(store.history, name);
  const own = replicas.filter(({ service }) => service === name);
  if ((had && !podOf(had)) || own.some(({ members }) => !members))
    at.in("metadata", "name").refuse(
      `is taken by a Compose service of project ${project}.`,
      "Choose another namespace with -n.",
    );
  const workload = workloadOf(object, project, gatewayImage(session) ?? podOf(had)?.toolsImage ?? DEFAULT_IMAGE);
  if (workload.pod && session.targetName === "swarm") refuseInexpressible(manifest, workload.pod, at);
  const missing = workload.pod && firstMissing(workload.pod, objects);
  if (missing) at.in("spec", "template", "spec").find(missing.trail).refuse(`needs ${missing.text}.`);

  const record = had && store.history.services[name];
  const current = currentRevision(record);
  const goal = manifestGoal(workload, manifest.spec.replicas ?? record?.count ?? 1);
  if (!record || !current) {
    // One that was deleted and is created again starts anew, without its old revisions or pause.
    if (Object.hasOwn(store.history.services, name))
      store.stage((history) => ({ ...history, services: omit(history.services, name) }));
    return goal;
  }

  // As with kubectl, a field that the manifest never had is left as a command has set it.
  const paused = manifest.spec.paused ?? (manifestOf(had)?.spec?.paused ? false : record.paused);
  const kept = podOf(current.workload)?.hash === workload.pod?.hash;
  const cause = annotations?.[CHANGE_CAUSE];
  const recaused = kept && cause !== undefined && cause !== manifestOf(had)?.metadata.annotations?.[CHANGE_CAUSE];
  if (recaused || Boolean(paused) !== Boolean(record.paused)) {
    store.stage((history) => {
      const staged = { ...(history.services[name] ?? record), paused: paused || undefined };
      return withRecord(
        history,
        name,
        amendRevisions(staged, ({ number }) => recaused && number === current.number && { cause }),
      );
    });
  }
  // Only a change to the template rolls, so an unchanged one keeps its images, whatever their tags stand for now.
  const serves =
    current.outcome === "complete" && own.some((replica) => isLive(replica) && runs(replica, current.pinned));
  return kept && serves ? { ...goal, pinned: current.pinned } : goal;
}

async function serviceGoals(
  session: Session,
  services: readonly Located<ServiceManifest>[],
  pods: readonly Goal[],
): Promise<Goal[]> {
  if (services.length === 0) return [];
  const { store, project, engine } = session;
  const deployments = deploymentsAfter(store.history, { goals: pods, removals: {} });
  const stacks = session.targetName === "swarm" ? await listServices(engine) : [];
  const taken = new Set([
    ...stacks.flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []).flatMap((port) => port.PublishedPort ?? []),
    ...(await listContainers(engine)).flatMap(containerPorts).map(({ port }) => port),
    ...services.flatMap(({ manifest }) => manifest.spec.ports.flatMap((port) => hostPortsOf(manifest, port))),
  ]);
  return services.map(({ manifest, at }) => {
    const had = liveWorkload(store.history, serviceWorkloadName(manifest.metadata.name));
    const settled = withNodePorts(manifest, manifestOf(had) as ServiceManifest | undefined, project, taken);
    const workload = serviceWorkload(
      { manifest: settled, at },
      project,
      deployments,
      gatewayImage(session) ?? had?.image ?? DEFAULT_IMAGE,
    );
    const notes = workload.fronts?.length ? [] : ["Its selector picks no deployment yet, so requests wait for one."];
    return { ...manifestGoal(workload, 1), notes };
  });
}

/** Files of a whole volume change in place. Variables, and files mounted with subPath or on a Swarm, cannot. */
function mentionOldValues(
  { emit, project, targetName }: Session,
  workload: Workload,
  changed: readonly string[],
): void {
  if (workload.kind !== "Deployment") return;
  const { name, pod } = workload;
  const parts = pod.containers
    .flatMap(({ mounts }) => mounts)
    .filter(({ subPath }) => subPath || targetName === "swarm");
  const volumes = Object.fromEntries(
    Object.entries(pod.volumes).filter(([key]) => parts.some(({ volume }) => volume === key)),
  );
  const source = sourcesOf({ ...pod, volumes }).find((each) => changed.includes(objectKey(each.kind, each.name)));
  if (!source) return;
  emit({
    type: "note",
    text: `The pods of ${name} keep the old values of ${source.kind} ${source.name} until \`docker orchestrate rollout restart deployment/${name} -n ${project}\`.`,
  });
}
