// `apply` and `create`: manifests into goals.

import { hostPortsOf, serviceWorkload, withNodePorts } from "../gateway/kubernetes-service.ts";
import { DEFAULT_IMAGE } from "../gateway/service.ts";
import { readObjects, writeObjects } from "../history/objects.ts";
import { amendRevisions, withRecord } from "../history/revisions.ts";
import { listContainers, portsOf } from "../host/containers.ts";
import { refreshProjections } from "../host/pod-projections.ts";
import { toStored } from "../kubernetes/data-object.ts";
import { CHANGE_CAUSE, workloadOf } from "../kubernetes/deployment.ts";
import { type Located, ofKind } from "../kubernetes/manifests.ts";
import type { Deployment, Service } from "../kubernetes/schema.ts";
import { firstMissing, secretTexts } from "../kubernetes/values.ts";
import { omit, same } from "../model/data.ts";
import type { Goal } from "../model/goal.ts";
import { currentRevision, type History } from "../model/history.ts";
import { runs } from "../model/identity.ts";
import { type Objects, objectKey, serviceWorkloadName, sourcesOf } from "../model/pod.ts";
import { isLive, type Replica } from "../model/replica.ts";
import type { Workload } from "../model/workload.ts";
import type { Service as SwarmService } from "../swarm/api.ts";
import { refuseInexpressible } from "../swarm/manifests.ts";
import { converge } from "./converge.ts";
import { deploymentsAfter, liveWorkload, liveWorkloads, manifestGoal } from "./kube-services.ts";
import { idleSummary, type ManifestSummary, type ObjectResult, resultOf } from "./namespace.ts";
import type { Request } from "./request.ts";
import type { Session } from "./session.ts";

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
  const { journal, locking, flags } = session;
  const before = journal.history;
  const [stored, replicas] = await Promise.all([readObjects(locking.shelf), session.target.replicas()]);
  const objects = { ...stored };
  for (const object of ofKind(all, "ConfigMap", "Secret", "PersistentVolumeClaim")) {
    const key = objectKey(object.manifest.kind, object.manifest.metadata.name);
    objects[key] = toStored(object, stored[key], new Date().toISOString());
  }
  session.emit({ type: "mask", values: secretTexts(objects) });

  const deployments = ofKind(all, "Deployment");
  const pods = deployments.map((object) => deploymentGoal(session, object, objects, replicas));
  const goals = [...pods, ...(await serviceGoals(session, ofKind(all, "Service"), pods))];
  const manifestOf = (name: string): Deployment | undefined =>
    deployments.find(({ manifest }) => manifest.metadata.name === name)?.manifest;
  const unborn = (name: string): boolean => Boolean(manifestOf(name)?.spec.paused) && !liveWorkload(before, name);

  const results = all.map(({ manifest, at }): ObjectResult => {
    const { kind, metadata } = manifest;
    const name = kind === "Service" ? serviceWorkloadName(metadata.name) : metadata.name;
    const goal = ["Deployment", "Service"].includes(kind)
      ? goals.find(({ workload }) => workload.name === name)
      : undefined;
    const key = objectKey(kind, name);
    const [had, has] = goal
      ? [essence(before, liveWorkload(before, name)), essence(journal.history, goal.workload, goal.count)]
      : [stored[key], objects[key]];
    if (had && how.creates)
      at.in("metadata", "name").refuse(
        `is taken: ${kind} ${metadata.name} already exists in namespace ${session.project}.`,
        "`docker orchestrate apply` updates it.",
      );
    return resultOf(manifest, had ? (same(had, has) ? "unchanged" : "configured") : "created");
  });

  const changed = Object.keys(objects).filter((key) => stored[key] && !same(stored[key]?.values, objects[key]?.values));
  const request: Request = {
    // A Deployment that is paused from the start has no pods until it is resumed.
    goals: goals.map((goal) => (unborn(goal.workload.name) ? { ...goal, count: 0 } : goal)),
    removals: {},
    objects,
    async commit() {
      await writeObjects(locking.shelf, objects);
      if (changed.length > 0) await refreshProjections(session, objects, changed, gatewayImage(session));
    },
    stamp: (name) => ({
      cause: manifestOf(name) && (how.cause ?? manifestOf(name)?.metadata.annotations?.[CHANGE_CAUSE]),
    }),
  };
  if (goals.length === 0 && !flags.dryRun) await request.commit?.();
  const summary = goals.length > 0 ? await converge(session, request) : idleSummary(session);
  for (const { workload, count } of flags.dryRun ? [] : pods.filter(({ workload }) => unborn(workload.name)))
    await journal.amend(workload.name, (record) => ({ ...record, count, paused: true, state: "paused" }));

  const rolled = summary.plan.services
    .filter(({ action }) => ["create", "update"].includes(action))
    .map(({ service }) => service);
  for (const workload of liveWorkloads(before).filter(({ name }) => !rolled.includes(name)))
    mentionOldValues(session, workload, changed);
  return { ...summary, objects: results };
}

/** What tells a changed Deployment or Service from an unchanged one. */
function essence({ services }: History, workload: Workload | undefined, count?: number): unknown {
  if (!workload?.manifest) return undefined;
  const { manifest, name, image } = workload;
  const record = services[name];
  return [
    { ...manifest, spec: omit(manifest.spec ?? {}, "replicas", "paused") },
    image,
    // On a Swarm, a gateway's count is that of the nodes.
    workload.pod && (count ?? record?.count),
    Boolean(record?.paused),
  ];
}

function deploymentGoal(
  session: Session,
  object: Located<Deployment>,
  objects: Objects,
  replicas: readonly Replica[],
): Goal {
  const { journal, project } = session;
  const { manifest, at } = object;
  const { name, annotations } = manifest.metadata;
  const had = liveWorkload(journal.history, name);
  const own = replicas.filter(({ service }) => service === name);
  if ((had && !had.pod) || own.some(({ members }) => !members))
    at.in("metadata", "name").refuse(
      `is taken by a Compose service of project ${project}.`,
      "Choose another namespace with -n.",
    );
  const workload = workloadOf(object, project, gatewayImage(session) ?? had?.pod?.toolsImage ?? DEFAULT_IMAGE);
  if (workload.pod && session.targetName === "swarm") refuseInexpressible(manifest, workload.pod, at);
  const missing = workload.pod && firstMissing(workload.pod, objects);
  if (missing) at.in("spec", "template", "spec").find(missing.trail).refuse(`needs ${missing.text}.`);

  const record = had && journal.history.services[name];
  const current = currentRevision(record);
  const goal = manifestGoal(workload, manifest.spec.replicas ?? record?.count ?? 1);
  if (!record || !current) {
    // One that was deleted and is created again starts anew, without its old revisions or pause.
    if (Object.hasOwn(journal.history.services, name))
      journal.stage((history) => ({ ...history, services: omit(history.services, name) }));
    return goal;
  }

  // As with kubectl, a field that the manifest never had is left as a command has set it.
  const paused = manifest.spec.paused ?? (had.manifest?.spec?.paused ? false : record.paused);
  const kept = current.workload.pod?.hash === workload.pod?.hash;
  const cause = annotations?.[CHANGE_CAUSE];
  const recaused = kept && cause !== undefined && cause !== had.manifest?.metadata.annotations?.[CHANGE_CAUSE];
  if (recaused || Boolean(paused) !== Boolean(record.paused)) {
    journal.stage((history) => {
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
  services: readonly Located<Service>[],
  pods: readonly Goal[],
): Promise<Goal[]> {
  if (services.length === 0) return [];
  const { journal, project, engine } = session;
  const deployments = deploymentsAfter(journal.history, { goals: pods, removals: {} });
  const stacks = session.targetName === "swarm" ? await engine.get<SwarmService[]>("/services") : [];
  const taken = new Set([
    ...stacks.flatMap(({ Spec }) => Spec.EndpointSpec?.Ports ?? []).flatMap((port) => port.PublishedPort ?? []),
    ...(await listContainers(engine)).flatMap(portsOf).map(({ port }) => port),
    ...services.flatMap(({ manifest }) => manifest.spec.ports.flatMap((port) => hostPortsOf(manifest, port))),
  ]);
  return services.map(({ manifest, at }) => {
    const had = liveWorkload(journal.history, serviceWorkloadName(manifest.metadata.name));
    const settled = withNodePorts(manifest, had?.manifest as Service | undefined, project, taken);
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
  { name, pod }: Workload,
  changed: readonly string[],
): void {
  if (!pod) return;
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
