// Gathers the facts that the planner needs. It reads only.

import { findImage, listContainers, toForeign } from "#docker";
import { objectsFor } from "#history/objects";
import { networkRecords } from "#history/record-store";
import type {
  Assessment,
  DesiredState,
  Findings,
  Goal,
  History,
  Identity,
  Image,
  ImageIdentity,
  ListedContainer,
  Pinned,
  Replica,
  ServiceRecord,
} from "#model";
import {
  anonymousPaths,
  bySlot,
  containerTemplate,
  currentRevision,
  filesLabel,
  gatewayFor,
  hashedPart,
  imageDigests,
  isLive,
  ofService,
  podOf,
  sameImage,
  sharableVolumes,
  volumePaths,
} from "#model";
import { forcedReplicas } from "#plan/changes";
import type { Bindings } from "#plan/data/binding";
import { sharedSources, sharesOf, type Writers } from "#plan/data/writers";
import { namerFor } from "#plan/names";
import { dataOf, heldRevisionOf, type ServiceFacts } from "#plan/service";
import { type ImageTask, identityOf, imageTask, sideImageTasks, taskSteps } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { same, unique } from "#util";
import { possibleHashes } from "./containers/adopt.ts";
import { fileDigests, refuseMissingSecret, withSecrets } from "./containers/copied-files.ts";
import { isTemporary } from "./containers/template-container.ts";
import { planOnHost, startingGoals } from "./plan.ts";
import { isPodMember, orphanedMembers } from "./pods/members.ts";
import { podImageTasks } from "./pods/prepare.ts";
import { bindClaims, withBinding } from "./pods/storage/claims.ts";
import { isReplicaOf, replicasIn } from "./replicas/list.ts";
import { withDetails } from "./replicas/observe.ts";
import { defaultsOf, findPlaces, formerImageFolder, withDataFolder } from "./resources/data-locations.ts";
import { fileChange, type MountChange } from "./resources/file-changes.ts";
import { refuseForeignContainersOn } from "./resources/network-change.ts";
import { planResources } from "./resources/networks-and-volumes.ts";
import { type FileTask, withSentFiles } from "./sending/files.ts";
import { withSends } from "./sending/image-tasks.ts";
import { gatewayFacts, withTraffic } from "./traffic.ts";

export interface HostFacts extends ServiceFacts {
  readonly task?: ImageTask;
  readonly files?: MountChange;
}

export interface HostAssessment extends Assessment, Pick<Writers, "foreignContainers"> {
  readonly facts: readonly HostFacts[];
  readonly tasks: readonly ImageTask[];
  readonly fileTasks: readonly FileTask[];
  readonly bindings: Bindings;
  readonly images: ReadonlyMap<string, Image | undefined>;
  /** Template containers and helpers that a killed run left. */
  readonly temporary: readonly ListedContainer[];
}

interface Lookups {
  readonly image?: Image;
  readonly task?: ImageTask;
  readonly stored?: Pinned;
  readonly hashes: readonly string[];
}

/** The image, with every ID under which history or a container knows the same content. */
function imageIdentity({ workload }: Goal, image: Image, others: readonly ImageIdentity[]): ImageIdentity {
  const own = identityOf(image, workload.definition.platform);
  const aliases = unique([own, ...others.filter((other) => sameImage(other, own))].flatMap(imageDigests)).slice(1);
  return { imageId: image.Id, imageAliases: aliases.length > 0 ? aliases : undefined };
}

async function factsOf(
  host: Host,
  desired: DesiredState,
  world: Writers,
  wanted: Goal,
  { image, task, stored, hashes }: Lookups,
): Promise<HostFacts> {
  const { history } = world;
  const { workload } = wanted;
  const record = history.services[workload.name];
  const replicas = ofService(world.replicas, workload.name);
  const identity: Identity = wanted.pinned ?? {
    hashes,
    ...(image && imageIdentity(wanted, image, [...replicas, ...(stored ? [stored] : [])])),
    files: fileDigests(wanted, history.key),
  };
  // The same definition and image make the same container, so no template container is needed.
  const reuses = !wanted.pinned && stored && stored.imageId === image?.Id && !task;
  const goal = {
    ...wanted,
    shared: sharedSources(wanted, world),
    imageDefaults: defaultsOf(image),
    ...(reuses && { pinned: { ...stored, ...identity, imageId: stored.imageId } }),
  };
  const imageVolumes = volumePaths(
    goal.pinned && !podOf(workload) ? containerTemplate(goal.pinned).Config : image?.Config,
  );
  const passive = goal.follower || goal.scaleOnly;
  const files = passive ? undefined : await fileChange(host, goal, identity, replicas, history);
  const renews = goal.renewsVolumes && anonymousPaths(workload.definition, imageVolumes).length > 0;
  const rebuilds = desired.rebuild && !desired.send && workload.definition.build && !goal.follower;
  const rebuilt = rebuilds && !dataOf({ goal, imageVolumes });
  const force =
    goal.force ?? (renews ? "--renew-anon-volumes" : rebuilt ? "--build" : files?.reloads ? undefined : files?.cause);
  const outdatedGateway =
    gatewayFor(workload) && replicas.some((replica) => isLive(replica) && replica.files !== filesLabel(identity.files));
  return {
    goal: { ...goal, force, notes: unique([...(goal.notes ?? []), ...(files?.notes ?? [])]) },
    identity,
    record,
    replicas,
    imageVolumes,
    task,
    files,
    forced: forcedReplicas(replicas, record, force, goal.goesBack),
    project: world.replicas,
    formerImageFolder: await formerImageFolder(host, record, image),
    awaiting: wanted.pinned || task?.action === "need" ? undefined : task?.action,
    reload: outdatedGateway ? "its configuration changed" : files?.reloads ? files.cause : undefined,
    reconfigured: Boolean(files?.proxy),
    gateway: gatewayFacts(workload.name, world),
    nameOf: namerFor(host.project, workload, goal.nameTemplate),
    customNames: goal.nameTemplate !== undefined,
  };
}

/** The current revision's pin, if the definition is unchanged and every live replica runs that revision. */
function storedPin(goal: Goal, record: ServiceRecord | undefined, replicas: readonly Replica[]): Pinned | undefined {
  const revision = currentRevision(record);
  if (!revision || revision.workload.reconstructed || podOf(goal.workload)) return undefined;
  const parts = ({ workload }: Pick<Goal, "workload">): unknown[] => [
    hashedPart(workload.definition),
    workload.definition.depends_on,
    workload.resources,
    workload.image,
    workload.sent,
  ];
  const allCurrent = replicas.every((replica) => !isLive(replica) || revision.pinned.hashes.includes(replica.hash));
  return allCurrent && same(parts(revision), parts(goal)) && same(record?.origin, goal.origin)
    ? revision.pinned
    : undefined;
}

/** The engine's containers, as the project's replicas, its temporary containers and those of others. */
async function observeContainers(
  host: Host,
  containers: readonly ListedContainer[],
  goals: readonly Goal[],
  history: History,
  bindings: Bindings,
): Promise<Pick<Writers, "replicas" | "foreignContainers" | "places"> & Pick<HostAssessment, "temporary">> {
  const { project } = host;
  const workloads = new Map(goals.map(({ workload }) => [workload.name, workload]));
  const replicas = await Promise.all(
    replicasIn(project, containers).map((replica) =>
      withDetails(host, replica, workloads.get(replica.service), history),
    ),
  );
  const temporary = leftovers(project, containers);
  const others = containers
    .filter((listing) => !isReplicaOf(project, listing) && !temporary.includes(listing))
    .filter((listing) => !isPodMember(project, listing))
    .map(toForeign);
  const mounts = [...replicas, ...others].flatMap((container) => container.mounts);
  const places = await findPlaces(host, goals, mounts, bindings);
  const foreignContainers = await Promise.all(others.map((other) => withDataFolder(host, other, goals, places)));
  return { replicas, temporary, places, foreignContainers };
}

export const leftovers = (project: string, containers: readonly ListedContainer[]): ListedContainer[] => [
  ...containers.filter((listing) => isTemporary(project, listing)),
  ...orphanedMembers(project, containers),
];

const findingsOf = (facts: HostFacts, world: Writers): Findings => ({
  shares: sharesOf(facts.goal, world),
  heldRevision: heldRevisionOf(facts),
  ...(facts.replicas.some(({ members, finished }) => members && finished) &&
    !facts.goal.workload.oneShot && { finished: true }),
  ...(facts.files && { mounted: facts.files.had }),
});

export async function assessHost(host: Host, asked: DesiredState, history: History): Promise<HostAssessment> {
  const { engine, project } = host;
  const { desired, fileTasks } = await withSentFiles(host, asked, history);
  const referenceOf = (goal: Goal): string => goal.pinned?.imageId ?? goal.workload.image;
  const references = unique(desired.goals.map(referenceOf));
  const requested = desired.goals.filter((goal) => !goal.follower);
  const [containers, found, resources, objects] = await Promise.all([
    listContainers(engine),
    Promise.all(references.map((reference) => findImage(engine, reference))),
    planResources(host, requested.flatMap(bySlot), history),
    objectsFor(desired, networkRecords(engine, project)),
  ]);
  const images = new Map(
    desired.goals.map((goal) => [goal.workload.name, found[references.indexOf(referenceOf(goal))]]),
  );
  for (const { kind, action, name } of resources)
    if (kind === "network" && action === "replace") refuseForeignContainersOn(name, project, containers);
  const bindings = await bindClaims(host, requested, objects);
  const observed = await observeContainers(host, containers, desired.goals, history, bindings);
  const own = (goal: Goal): Replica[] => ofService(observed.replicas, goal.workload.name);

  for (const goal of desired.goals) if (!goal.pinned) refuseMissingSecret(goal);
  const goals = await Promise.all(desired.goals.map((goal) => withSecrets(host, goal, own(goal), history.key)));
  const known = new Map(
    goals.map((goal) => [goal, goal.pinned ?? storedPin(goal, history.services[goal.workload.name], own(goal))]),
  );
  const unknown = goals.filter((goal) => !known.get(goal)).map((goal) => goal.workload);
  const hashes = await possibleHashes(host, unknown, observed.replicas);
  const sharable = sharableVolumes(project, objects);
  const world = { ...observed, goals, history, removals: desired.removals, sharable };
  const tasks = await withSends(host, desired, goals, [
    ...(await sideImageTasks(engine, desired.fetched ? [] : goals)),
    ...goals.flatMap((goal) => imageTask(goal, images.get(goal.workload.name), desired, engine.now()) ?? []),
    ...(await podImageTasks(host, desired.fetched ? [] : goals, desired, history)),
  ]);
  const facts = await Promise.all(
    goals.map((goal) => {
      const { name } = goal.workload;
      const [image, stored] = [images.get(name), known.get(goal)];
      const task = tasks.find((one) => one.goal === goal);
      return factsOf(host, desired, world, goal, { image, stored, task, hashes: stored?.hashes ?? hashes[name] ?? [] });
    }),
  );
  const assessed = facts.map(({ goal }) => goal);
  const steps = [...taskSteps([...tasks, ...fileTasks]), ...resources.map((step) => withBinding(step, bindings))];
  const planned = { ...world, project, goals: assessed, services: facts, order: desired.order, resources: steps };
  const plan = await withTraffic(host, planOnHost(planned), planned);
  for (const goal of startingGoals(assessed, plan)) refuseMissingSecret(goal);
  const byService = <T>(of: (service: HostFacts) => T): Record<string, T> =>
    Object.fromEntries(facts.map((service) => [service.goal.workload.name, of(service)]));
  return {
    ...observed,
    plan,
    facts,
    tasks,
    fileTasks,
    bindings,
    images,
    goals: assessed,
    identities: byService(({ identity }) => identity),
    findings: byService((service) => findingsOf(service, world)),
  };
}
