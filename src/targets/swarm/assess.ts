// Gathers the facts that the plan needs. It reads only.

import { listNodes, listServices } from "#docker";
import { objectsFor } from "#history/objects";
import { configRecords } from "#history/record-store";
import type {
  Assessment,
  DesiredState,
  Goal,
  History,
  NetworkDefinition,
  Objects,
  ResourceStep,
  SwarmNode,
} from "#model";
import { currentRevision, isGlobal, podOf, sharableVolumes, swarmTemplate } from "#model";
import { sharedSources, sharesOf } from "#plan/data/writers";
import { taskSteps } from "#sources/compose/images";
import { secretTexts } from "#sources/kubernetes/values";
import type { Host } from "#targets/shared/target";
import { refusal } from "#util";
import { observeAll } from "./cluster.ts";
import { satisfies, takesTasks } from "./nodes.ts";
import { planOnSwarm, type SwarmFacts } from "./plan.ts";
import { listObjects, type MountedFile, mountedFiles, objectsUsedBy } from "./resources/files.ts";
import { type AssessContext, chooseImage, type ImageChoice, isInRegistry, withOwnImage } from "./resources/images.ts";
import { findNeighbours } from "./resources/neighbours.ts";
import { missingNetworks } from "./resources/networks.ts";
import { localData } from "./resources/placement.ts";
import { findPlacements } from "./resources/volumes.ts";
import { tasksAsReplicas } from "./tasks.ts";
import { type Converted, convertManifest } from "./translate/manifests.ts";
import { refuseUnsupported } from "./translate/refusals.ts";
import { asClustered, translate } from "./translate/service.ts";
import { isChecked } from "./translate/spec.ts";

export interface SwarmAssessment extends Assessment {
  readonly facts: readonly SwarmFacts[];
  /** What is still to be created. */
  readonly networks: readonly NetworkDefinition[];
  readonly files: readonly MountedFile[];
  readonly singleNode: boolean;
}

type Translated = Pick<SwarmFacts, "goal" | "identity" | "template" | "files" | "task">;

interface Wanted extends Goal {
  /** Set when it was converted from a manifest in this run. */
  readonly contents?: Converted["contents"];
}

/** A stored revision stays as it ran. Any other Deployment gets the values that its namespace has now. */
function clusteredGoals(desired: DesiredState, objects: Objects): Wanted[] {
  return desired.goals.map((goal) => {
    const { kind, clustered } = goal.workload;
    const converts = kind !== "Compose" && !(goal.pinned && clustered);
    const wanted = converts ? { ...goal, ...convertManifest(goal.workload, objects) } : goal;
    return { ...wanted, workload: asClustered(wanted.workload) };
  });
}

async function translateGoal(cluster: Host, wanted: Wanted, context: AssessContext): Promise<Translated> {
  const { contents, ...goal } = wanted;
  const { desired, history } = context;
  const { workload } = goal;
  if (goal.pinned && !contents) {
    const pinned = goal.scaleOnly || goal.follower ? goal.pinned : await withOwnImage(cluster, workload, goal.pinned);
    return { goal: { ...goal, pinned }, identity: pinned, template: swarmTemplate(pinned), files: [] };
  }
  const current = currentRevision(history.services[workload.name]);
  // An unchanged template keeps its image, even if its ConfigMaps or Secrets have changed.
  const kept: ImageChoice | undefined = goal.pinned && { facts: swarmTemplate(goal.pinned).image };
  const [{ facts, task }, files] = await Promise.all([
    kept ?? chooseImage(cluster, goal, context),
    mountedFiles(cluster, goal, { key: history.key, fromFiles: Boolean(desired.build), current, contents }),
  ]);
  const { identity, template } = translate(cluster.project, workload, facts, files);
  const imageDigest = isInRegistry(facts) ? facts.reference : undefined;
  const pinned = task ? undefined : { ...identity, imageId: facts.id, imageDigest, template };
  const rebuilt = desired.rebuild && workload.definition.build && localData(template.spec, "").length === 0;
  const force = goal.force ?? (rebuilt && !workload.oneShot ? "--build" : undefined);
  return { goal: { ...goal, pinned, force }, identity, template, files, task };
}

/** In global mode the count is the number of nodes. A scale to 0 may only be a query, so the final plan refuses it. */
function withNodeCount({ goal, template }: Translated, nodes: readonly SwarmNode[], context: AssessContext): Goal {
  const { name } = goal.workload;
  if (!isGlobal(goal.workload)) return goal;
  const { Constraints } = template.spec.TaskTemplate.Placement ?? {};
  const count = nodes.filter((node) => takesTasks(node) && satisfies(node, Constraints)).length;
  if (goal.scaleOnly && goal.count !== count && (goal.count > 0 || context.desired.fetched))
    throw refusal(`Service ${name} cannot be scaled: its deploy.mode is global, which gives it one task on each node.`);
  if (count === 0 && !context.history.services[name])
    throw refusal(`Service ${name}: no node that is ready meets deploy.placement.constraints. Nothing was changed.`);
  return { ...goal, count };
}

function refuseUncheckedDependencies(services: readonly Translated[]): void {
  for (const { goal, template, task } of services) {
    const { name, reconstructed } = goal.workload;
    const dependent = services.find((other) => {
      const { condition, required } = other.goal.workload.definition.depends_on?.[name] ?? {};
      return condition === "service_healthy" && required !== false;
    })?.goal.workload.name;
    if (dependent && !task && !reconstructed && !isChecked(template))
      throw refusal(
        `Service ${dependent}: depends_on waits for ${name} to be healthy, but ${name} has no health check.`,
      );
  }
}

/** The configs and secrets that are still to be created. Refuses one that should exist and does not. */
async function missingFiles(cluster: Host, services: readonly Translated[]): Promise<MountedFile[]> {
  const needs = ({ template }: Translated): string[] => objectsUsedBy(template.spec);
  const existing = await listObjects(cluster, services.flatMap(needs));
  const missing = new Map<string, MountedFile>();
  for (const service of services) {
    for (const key of needs(service).filter((needed) => !existing.has(needed))) {
      const file = service.files.find(({ kind, object, content }) => content && `${kind} ${object}` === key);
      if (!file)
        throw refusal(
          `Service ${service.goal.workload.name} needs ${key}, which the Swarm does not have. Nothing was changed.`,
        );
      missing.set(key, file);
    }
  }
  return [...missing.values()];
}

function refuseUnsupportedGoals({ project, engine }: Host, goals: readonly Goal[]): void {
  if (goals.some((goal) => goal.renewsVolumes))
    throw refusal(
      "On a Swarm each replica keeps its volumes, so --renew-anon-volumes cannot be honoured.",
      "Give the path a named volume, and change its name to renew it.",
    );
  for (const { workload, hooks, pinned } of goals) if (!pinned) refuseUnsupported(project, workload, hooks, engine.api);
  if (goals.some((goal) => goal.nameTemplate !== undefined))
    throw refusal("Swarm names its containers itself, so --container-name-template cannot be honoured.");
}

export async function assessSwarm(cluster: Host, desired: DesiredState, history: History): Promise<SwarmAssessment> {
  const { project, engine } = cluster;
  if (desired.send)
    throw refusal(
      "--send reaches one engine, and on a Swarm every node needs the image. Nothing was changed.",
      "Set image to a name in a registry, which --build pushes to. Files in configs and secrets reach the nodes without --send.",
    );
  const objects = await objectsFor(desired, configRecords(engine, project));
  if (desired.goals.some(({ workload }) => podOf(workload)))
    cluster.emit({ type: "mask", values: secretTexts(objects) });
  const goals = clusteredGoals(desired, objects);
  refuseUnsupportedGoals(cluster, goals);
  const deployed = goals.flatMap((goal) => (goal.follower || goal.scaleOnly ? [] : goal.workload));
  const [running, nodes, allServices, networks] = await Promise.all([
    observeAll(cluster),
    listNodes(engine),
    listServices(engine),
    missingNetworks(cluster, deployed),
  ]);
  const singleNode = nodes.length === 1;
  const context = { desired, history, singleNode };
  const services = await Promise.all(goals.map((goal) => translateGoal(cluster, goal, context)));
  refuseUncheckedDependencies(services);

  const users = services.map(({ goal: { workload, origin }, template: { spec } }) => ({
    name: workload.name,
    spec,
    data: localData(spec, origin.directory),
    external: Object.values(workload.resources.volumes ?? {}).flatMap(({ name, external }) => (external ? name : [])),
  }));
  const [placements, files] = await Promise.all([
    findPlacements(cluster, users, { nodes, running }),
    missingFiles(cluster, services),
  ]);
  const replicas = running.flatMap(tasksAsReplicas);
  const sharable = sharableVolumes(project, objects);
  const usage = { goals, removals: desired.removals, history, replicas, foreignContainers: [], sharable };
  const facts = services.map((service, index): SwarmFacts => {
    const { name } = service.goal.workload;
    return {
      ...service,
      goal: { ...withNodeCount(service, nodes, context), shared: sharedSources(service.goal, usage) },
      observed: running.find((other) => other.name === name),
      data: users[index]?.data ?? [],
      dataNode: placements.get(name),
    };
  });
  const otherServices = allServices.filter(({ ID }) => !running.some(({ service }) => service.ID === ID));

  const resources: ResourceStep[] = [
    ...taskSteps(facts.flatMap(({ task }) => task ?? [])),
    ...networks.map(({ name }) => ({ kind: "network", name, action: "create", cause: "it does not exist" }) as const),
  ];
  const writers = { ...usage, ...(await findNeighbours(cluster, facts, otherServices)) };
  const world = { ...writers, project, resources, running, otherServices, nodes, order: desired.order };
  return {
    plan: planOnSwarm({ ...world, goals: facts.map(({ goal }) => goal), services: facts }),
    goals: facts.map(({ goal }) => goal),
    identities: Object.fromEntries(facts.map(({ goal, identity }) => [goal.workload.name, identity])),
    findings: Object.fromEntries(goals.map((goal) => [goal.workload.name, { shares: sharesOf(goal, writers) }])),
    replicas,
    facts,
    networks,
    files,
    singleNode,
  };
}
