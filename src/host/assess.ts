// Gathers the facts that the planner needs. It reads only.

import { findImage, type Image, type ImageTask, imageTask, sideImageTasks } from "../compose/images.ts";
import { same } from "../model/data.ts";

import type { Goal, Wish } from "../model/goal.ts";
import { currentRevision, type History, type ServiceRecord } from "../model/history.ts";
import { filesLabel } from "../model/identity.ts";
import { COMPOSE_LABEL, LABEL } from "../model/labels.ts";
import { type ServicePlan, startsReplicas } from "../model/plan.ts";
import { isLive, type Replica } from "../model/replica.ts";
import type { Assessment } from "../model/target.ts";
import { gatewayFor, hashedPart } from "../model/traits.ts";
import type { Identity, Pinned } from "../model/workload.ts";
import { forcedReplicas } from "../plan/changes.ts";
import { namerFor } from "../plan/names.ts";
import { planProject } from "../plan/project.ts";
import { dataOf, type ServiceFacts } from "../plan/service.ts";
import { possibleHashes } from "./adopt.ts";
import { isReplicaOf, type Listing, listContainers, nameOf, portsOf, replicasIn } from "./containers.ts";
import { fileDigests, refuseMissingSecret, withSecrets } from "./copied-files.ts";
import type { Host } from "./host.ts";
import { isScaffolding } from "./mould.ts";
import { refuseStrangersOn } from "./network-change.ts";
import { closerLook } from "./observe.ts";
import { orphanedMembers } from "./pod-members.ts";

import { planResources } from "./resources.ts";
import { templateIn } from "./template.ts";

export interface HostAssessment extends Assessment {
  readonly facts: readonly ServiceFacts[];
  readonly tasks: readonly ImageTask[];
  readonly images: ReadonlyMap<string, Image | undefined>;
  /** Moulds and helpers that a killed run left. */
  readonly scaffolding: readonly Listing[];
}

export const hasWork = (plan: ServicePlan): boolean => startsReplicas(plan) || plan.action === "run";

/** `fetched` says that pulls and builds are done. */
export async function assess(host: Host, wish: Wish, history: History, fetched: boolean): Promise<HostAssessment> {
  const { engine, project } = host;
  const referenceOf = (goal: Goal): string => goal.pinned?.imageId ?? goal.workload.image;
  const references = [...new Set(wish.goals.map(referenceOf))];
  const [containers, found, resources] = await Promise.all([
    listContainers(engine),
    Promise.all(references.map((reference) => findImage(engine, reference))),
    planResources(
      host,
      wish.goals.filter((goal) => !goal.follower),
    ),
  ]);
  const images = new Map(wish.goals.map((goal) => [goal.workload.name, found[references.indexOf(referenceOf(goal))]]));
  const workloads = new Map(wish.goals.map(({ workload }) => [workload.name, workload]));
  const replicas = await Promise.all(
    replicasIn(project, containers).map((replica) =>
      closerLook(host, replica, workloads.get(replica.service), history.key),
    ),
  );
  const own = (goal: Goal): Replica[] => replicas.filter((replica) => replica.service === goal.workload.name);
  for (const { kind, action, name } of resources)
    if (kind === "network" && action === "replace") refuseStrangersOn(name, project, containers);

  const goals = await Promise.all(
    wish.goals.map(async (goal): Promise<Goal> => {
      if (goal.pinned) return withSecrets(host, goal, own(goal), history.key);
      refuseMissingSecret(goal);
      return goal;
    }),
  );
  const known = new Map(
    goals.map((goal) => [goal, goal.pinned ?? recorded(goal, history.services[goal.workload.name], own(goal))]),
  );
  const unknown = goals.filter((goal) => !known.get(goal)).map((goal) => goal.workload);
  const hashes = await possibleHashes(host, unknown, replicas);

  const tasks: ImageTask[] = fetched ? [] : await sideImageTasks(engine, goals);
  const facts = goals.map((wanted): ServiceFacts => {
    const { name } = wanted.workload;
    const image = images.get(name);
    const record = history.services[name];
    const task = fetched ? undefined : imageTask(wanted, image, wish, engine.now());
    if (task) tasks.push(task);
    const stored = known.get(wanted);
    const identity: Identity = wanted.pinned ?? {
      hashes: stored?.hashes ?? hashes[name] ?? [],
      imageId: image?.Id,
      files: fileDigests(wanted, history.key),
    };
    // The same definition and image make the same container, so no mould is needed.
    const goal =
      !wanted.pinned && stored && stored.imageId === image?.Id && !task
        ? { ...wanted, pinned: { ...stored, files: identity.files } }
        : wanted;
    const imageVolumes = Object.keys((goal.pinned ? templateIn(goal.pinned).Config : image?.Config)?.Volumes ?? {});
    const rebuilt = wish.rebuild && goal.workload.definition.build && !goal.follower && !dataOf({ goal, imageVolumes });
    const force = goal.force ?? (rebuilt ? "--build" : undefined);
    return {
      goal: { ...goal, force },
      identity,
      record,
      forced: forcedReplicas(own(goal), record, force),
      project: replicas,
      replicas: own(goal),
      imageVolumes,
      awaiting: wanted.pinned ? undefined : task?.action,
      outdatedGateway:
        Boolean(gatewayFor(goal.workload)) &&
        own(goal).some((replica) => isLive(replica) && replica.files !== filesLabel(identity.files)),
      nameOf: namerFor(project, goal.workload, goal.nameTemplate),
      customNames: goal.nameTemplate !== undefined,
    };
  });

  if (!fetched && goals.some(({ workload }) => workload.pod))
    tasks.push(...(await (await import("./pod-prepare.ts")).podImageTasks(host, goals, wish)));

  const scaffolding = [
    ...containers.filter((listing) => isScaffolding(project, listing)),
    ...orphanedMembers(project, containers),
  ];
  const strangers = containers
    .filter((listing) => !isReplicaOf(project, listing) && !scaffolding.includes(listing))
    .filter(({ Labels }) => !(LABEL.pod in Labels && Labels[COMPOSE_LABEL.project] === project))
    .map((listing) => ({
      name: nameOf(listing),
      project: listing.Labels[COMPOSE_LABEL.project],
      ports: portsOf(listing),
    }));
  const imageSteps = [...new Map(tasks.map(({ goal: _, ...step }) => [step.name, step])).values()];
  const plan = planProject({
    project,
    services: facts,
    removals: wish.removals,
    strays: wish.strays,
    replicas,
    strangers,
    resources: [...imageSteps, ...resources],
  });
  for (const { goal } of facts)
    if (plan.services.some((step) => step.service === goal.workload.name && hasWork(step))) refuseMissingSecret(goal);
  const identities = Object.fromEntries(facts.map(({ goal, identity }) => [goal.workload.name, identity]));
  return { plan, goals: facts.map(({ goal }) => goal), identities, replicas, facts, tasks, images, scaffolding };
}

/** What history knows of this very definition, unless something runs that it cannot explain. */
function recorded(goal: Goal, record: ServiceRecord | undefined, replicas: readonly Replica[]): Pinned | undefined {
  const revision = currentRevision(record);
  if (!revision || revision.workload.reconstructed || goal.workload.pod) return undefined;
  const parts = ({ workload }: Pick<Goal, "workload">): unknown[] => [
    hashedPart(workload.definition),
    workload.definition.depends_on,
    workload.resources,
    workload.image,
  ];
  const explained = replicas.every((replica) => !isLive(replica) || revision.pinned.hashes.includes(replica.hash));
  return explained && same(parts(revision), parts(goal)) && same(record?.origin, goal.origin)
    ? revision.pinned
    : undefined;
}
