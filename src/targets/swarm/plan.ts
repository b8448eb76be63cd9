// What a deploy will ask of Swarm, as a pure function of what is wanted and what Swarm shows.

import type { SwarmNode, SwarmService } from "#model/engine-api";
import type { DesiredState, Goal } from "#model/goal";
import { currentRevision, type History, type ServiceRecord } from "#model/history";
import { type Action, emptyPlan, type ServicePlan } from "#model/plan";
import { gatewayFor } from "#model/traits";
import type { Identity, SwarmTemplate } from "#model/workload";
import { describeChange } from "#plan/changes";
import { dataQuestions } from "#plan/data-risks";
import { dataHandovers } from "#plan/handover";
import { reversals, sequence } from "#plan/sequence";
import { OWED_HOOK, owesHook } from "#plan/service";
import type { Writers } from "#plan/writers";
import type { ImageTask } from "#sources/compose/images";
import { plural, unique } from "#util/data";
import { formatDuration, NS_PER_MS } from "#util/duration";
import { refusal } from "#util/errors";
import type { Observed } from "./cluster.ts";
import { SWARM_LABEL } from "./labels.ts";
import { nodeName, satisfies, takesTasks } from "./nodes.ts";
import { planPorts } from "./ports.ts";
import type { MountedFile } from "./resources/files.ts";
import { isInRegistry } from "./resources/images.ts";
import { describeData } from "./resources/placement.ts";
import {
  hasIdentity,
  isJob,
  isMidUpdate,
  isOurs,
  markOf,
  onEveryNode,
  sameGeneration,
  servingTasks,
  tasksAsReplicas,
} from "./tasks.ts";
import { cannot } from "./translate/refusals.ts";
import { choiceFor, paceOf, settingsOf } from "./translate/spec.ts";

export interface SwarmFacts {
  readonly goal: Goal;
  readonly identity: Identity;
  readonly template: SwarmTemplate;
  readonly files: readonly MountedFile[];
  readonly task?: ImageTask;
  readonly observed?: Observed;
  readonly data: readonly string[];
  readonly dataNode?: string;
}

export interface World {
  readonly services: readonly SwarmFacts[];
  readonly removals: Readonly<Record<string, string>>;
  readonly history: History;
  readonly running: readonly Observed[];
  /** The Swarm's services that are not the project's. */
  readonly foreigners: readonly SwarmService[];
  readonly nodes: readonly SwarmNode[];
  readonly order?: DesiredState["order"];
}

const countOf = (observed: Observed | undefined): number =>
  observed ? (observed.service.Spec.Mode.Replicated?.Replicas ?? servingTasks(observed).length) : 0;

/** Why every task must go although its configuration is right. An update that is replacing them needs no second. */
export function forcedCause(observed: Observed, record: ServiceRecord | undefined): string | undefined {
  return servingTasks(observed)
    .filter((task) => sameGeneration(task.Spec, observed.service.Spec.TaskTemplate))
    .map((task) => record?.forced[task.ID])
    .find(Boolean);
}

function whyChanged({ goal, identity, files }: SwarmFacts, { service }: Observed, record?: ServiceRecord): string {
  const { TaskTemplate } = service.Spec;
  const { hash, imageId } = markOf(TaskTemplate);
  const before = record?.revisions.findLast(({ pinned }) => hasIdentity(TaskTemplate, pinned));
  if (!isOurs(TaskTemplate)) return "it was last set by `docker stack` or `docker service`";
  if (!identity.hashes.includes(hash))
    return before ? describeChange(before.workload, goal.workload) : "configuration changed";
  if (imageId !== (identity.imageId ?? imageId)) return `another image is behind ${goal.workload.image}`;
  const changed = files.filter(({ path, digest }) => before && before.pinned.files[path] !== digest);
  return `${changed.map(({ kind, source }) => `${kind} ${source}`).join(", ") || "a config or secret"} changed`;
}

function actionFor(facts: SwarmFacts, record: ServiceRecord | undefined, force?: string): [Action, ...string[]] {
  const { goal, identity, template, observed, dataNode } = facts;
  const { workload, count } = goal;
  if (workload.oneShot && (count === 0 || goal.scaleOnly)) return ["skip"];
  if (!observed) return workload.oneShot ? ["run", "first run"] : ["create", "first deploy"];
  const { Spec } = observed.service;
  const fits = hasIdentity(Spec.TaskTemplate, identity);
  const changes = fits ? [] : [whyChanged(facts, observed, record)];
  if (workload.oneShot) return ["run", ...changes];
  const scaled = !onEveryNode(Spec) && countOf(observed) !== count;
  if (goal.scaleOnly) return scaled ? ["scale", "the replica count changed"] : ["skip"];
  const forced = force ?? forcedCause(observed, record);
  if (!fits || forced) return ["update", ...(fits && forced ? [forced] : changes)];
  if (isMidUpdate(observed)) return ["update", "an earlier rollout did not finish"];
  if (scaled) return ["scale", "the replica count changed"];
  if (servingTasks(observed).length < count) return ["tidy", "not all of its tasks run"];
  if (owesHook(goal, record)) return ["tidy", OWED_HOOK];
  const settled =
    workload.reconstructed || Spec.Labels[SWARM_LABEL.settings] === settingsOf(workload, template, dataNode);
  return settled ? ["skip"] : ["reload", "its update settings or deploy.labels changed, which replaces no task"];
}

function refuseImpossible(
  { goal, template, observed, dataNode, data }: SwarmFacts,
  action: Action,
  world: World,
): void {
  const { name } = goal.workload;
  const { spec } = template;
  const live = observed?.service.Spec;
  if (world.foreigners.some(({ Spec }) => Spec.Name.toLowerCase() === spec.Name.toLowerCase()))
    throw refusal(`Service ${name} needs the name ${spec.Name}, which a service outside this project has.`);
  if (live && !isJob(live) && (isJob(spec) || onEveryNode(live) !== onEveryNode(spec))) {
    const hint = `Give the service another name, or remove it first: docker service rm ${spec.Name}`;
    throw cannot(name, `a change of ${isJob(spec) ? "a service into a one-shot" : "deploy.mode"}`, hint);
  }
  if (goal.scaleOnly && action === "scale" && goal.count > 0 && observed && isMidUpdate(observed)) {
    throw refusal(
      `Service ${name} is in the middle of an update, which Swarm would carry on if it were scaled. Nothing was changed.`,
      "Finish the update with `rollout resume` or `deploy`, or take it back with `rollout undo`.",
    );
  }
  const node = world.nodes.find(({ ID }) => ID === dataNode);
  if (node && !takesTasks(node) && goal.count > 0 && ["create", "update", "run"].includes(action)) {
    throw refusal(
      `Service ${name} keeps ${data.map(describeData).join(", ")} on node ${nodeName(world.nodes, dataNode)}, which takes no tasks now. Nothing was changed.`,
      "Bring that node back. `docker node ls` shows its state.",
    );
  }
}

/** Swarm would take such a service, and leave its tasks pending for ever. */
function refuseCrowding(
  { goal: { workload, count }, template: { spec }, dataNode }: SwarmFacts,
  { nodes }: World,
): void {
  const { Constraints, MaxReplicas } = spec.TaskTemplate.Placement ?? {};
  const room = nodes.filter(
    (node) => takesTasks(node) && satisfies(node, Constraints) && (dataNode ?? node.ID) === node.ID,
  );
  const port = spec.EndpointSpec?.Ports?.find((one) => one.PublishMode === "host" && one.PublishedPort)?.PublishedPort;
  const each = port ? 1 : Number(MaxReplicas) || count;
  if (!spec.Mode.Replicated || count <= each * room.length) return;
  const limit = port
    ? `port ${port} in ports has one holder on each node`
    : `deploy.placement.max_replicas_per_node is ${each}`;
  const why =
    room.length > 0
      ? `${limit}, and ${plural(room.length, "node")} can run it`
      : "no node that is ready meets deploy.placement.constraints";
  throw refusal(`Service ${workload.name} cannot have ${plural(count, "replica")}: ${why}. Nothing was changed.`);
}

function planService(facts: SwarmFacts, world: World, force: string | undefined): ServicePlan {
  const { goal, template, observed, dataNode, data, task } = facts;
  const { workload, count } = goal;
  const [action, ...causes] = actionFor(facts, world.history.services[workload.name], force);
  refuseImpossible(facts, action, world);
  if (["create", "update"].includes(action) || (action === "scale" && count > countOf(observed)))
    refuseCrowding(facts, world);
  const starts = count > 0 && ["create", "update", "run"].includes(action);
  const unpinned = starts && !task && world.nodes.length > 1 && !isInRegistry(template.image);
  const plan: ServicePlan = {
    ...emptyPlan(workload.name, action),
    causes,
    changed: action === "run" ? causes.length > 0 : action !== "skip",
    condition:
      task && task.action !== "need" && !starts ? `replaced if the ${task.action} brings another image` : undefined,
    from: countOf(observed),
    to: count,
    notes: [
      ...(goal.notes ?? []),
      ...(starts && dataNode
        ? [`Kept on node ${nodeName(world.nodes, dataNode)}, with ${data.map(describeData).join(", ")}.`]
        : []),
      ...(unpinned
        ? [`No registry is known to have ${workload.image}, so each node runs what it has under that name.`]
        : []),
    ],
  };
  if (workload.oneShot) return plan;
  const { order, policy, notes } = choiceFor(goal, template);
  choiceFor(goal, template, "rollback");
  if (action !== "update") return { ...plan, order, policy };
  const { Parallelism, Delay = 0 } = paceOf(goal, template);
  const pace = `Swarm replaces ${plural(Parallelism, "task")} at a time, ${formatDuration(Delay / NS_PER_MS)} apart.`;
  const canary = goal.pauseAfter !== undefined && goal.pauseAfter < count;
  const steps = [
    ...(Parallelism > 0 && Parallelism < count ? [pace] : []),
    ...(canary ? [`It pauses when ${goal.pauseAfter} of ${count} are new.`] : []),
  ];
  return { ...plan, order, policy, notes: [...steps, ...plan.notes, ...notes] };
}

/** A service goes before those that it needs. */
function removalOrder({ removals, history }: World): [string, string][] {
  return Object.keys(removals).flatMap((service) => {
    const workload = currentRevision(history.services[service])?.workload;
    const needed = [...Object.keys(workload?.definition.depends_on ?? {}), (workload && gatewayFor(workload)) ?? ""];
    return needed
      .filter((other) => other !== service && other in removals)
      .map((other): [string, string] => [service, other]);
  });
}

export function planServices(world: World): ServicePlan[] {
  const facts = new Map(world.services.map((service) => [service.goal.workload.name, service]));
  const stepOf = (service: string): Parameters<typeof sequence>[0][number] => ({
    service,
    workload: facts.get(service)?.goal.workload,
  });
  const plans = new Map<string, ServicePlan>();
  // Dependencies come first, because `restart: true` makes their replacement force another.
  for (const name of sequence([...facts.keys()].map(stepOf), []).keys()) {
    const service = facts.get(name);
    if (!service) continue;
    const { workload, follower, force } = service.goal;
    const triggers = Object.entries(workload.oneShot ? {} : (workload.definition.depends_on ?? {}))
      .flatMap(([dependency, { restart }]) => (restart && plans.get(dependency)) || [])
      .filter(
        ({ action, changed, causes }) =>
          action === "update" || (action === "run" && changed && causes[0] !== "first run"),
      );
    const [trigger] = triggers;
    if (follower && !trigger) continue;
    for (const plan of triggers) plans.set(plan.service, { ...plan, restarts: [...plan.restarts, name] });
    plans.set(
      name,
      planService(service, world, force ?? (trigger && `it depends on ${trigger.service}, with restart: true`)),
    );
  }
  for (const [service, cause] of Object.entries(world.removals)) {
    const from = countOf(world.running.find(({ name }) => name === service));
    plans.set(service, { ...emptyPlan(service, "remove"), causes: [cause], from });
  }

  const musts = removalOrder(world);
  for (const { taker, giver, port } of planPorts(world, plans)) {
    const plan = plans.get(taker);
    if (!plan) continue;
    const leaves = giver.name in world.removals;
    if (!leaves) musts.push([giver.name, taker]);
    const note = `Port ${port} passes from ${giver.name}. It is closed from when ${giver.name} gives it up until this one runs.`;
    const evicted = leaves ? [{ id: giver.service.ID, name: giver.service.Spec.Name, service: giver.name }] : [];
    plans.set(taker, { ...plan, evicts: [...plan.evicts, ...evicted], notes: [...plan.notes, note] });
  }
  const leaving = new Set(
    [...plans.values()].filter(({ action, to }) => action === "update" || to === 0).map(({ service }) => service),
  );
  const writers = {
    goals: world.services.map(({ goal }) => goal),
    leaving,
    replicas: world.running.flatMap(tasksAsReplicas),
  };
  for (const goal of writers.goals) {
    const { name } = goal.workload;
    const plan = plans.get(name);
    if (!plan || goal.count === 0 || !["create", "update"].includes(plan.action)) continue;
    const handovers = dataHandovers(goal, writers);
    const givers = world.running.filter((giver) => handovers.some(({ holder }) => holder.service === giver.name));
    // One that stays gives the data up by its own update.
    for (const giver of givers) if (!(giver.name in world.removals)) musts.push([giver.name, name]);
    const evicted = givers
      .filter((giver) => giver.name in world.removals)
      .map((giver) => ({ id: giver.service.ID, name: giver.service.Spec.Name, service: giver.name }));
    plans.set(name, {
      ...plan,
      evicts: [...plan.evicts, ...evicted],
      notes: unique([...plan.notes, ...handovers.map(({ note }) => note)]),
    });
  }
  return [...sequence([...plans.keys()].map(stepOf), musts, reversals(world.order, plans))].flatMap(
    ([service, after]) => {
      const plan = plans.get(service);
      return plan ? { ...plan, after } : [];
    },
  );
}

/** Swarm deletes an anonymous volume with its task. Our own services have none. */
function anonymousRisks({ name, service }: Observed, imageVolumes: readonly string[] = []): string[] {
  const { TaskTemplate } = service.Spec;
  const mounts = TaskTemplate.ContainerSpec.Mounts ?? [];
  const paths = [
    ...mounts.filter(({ Type, Source }) => Type === "volume" && !Source).map(({ Target }) => Target),
    ...imageVolumes.filter((path) => !mounts.some(({ Target }) => Target === path)),
  ];
  return isOurs(TaskTemplate)
    ? []
    : paths.map((path) => `Service ${name} keeps ${path} in an anonymous volume, which Swarm deletes with its task.`);
}

/** Risks to data that the user must accept. `volumes` are those that are known to exist. */
export function questionsIn(
  { services, running }: World,
  steps: readonly ServicePlan[],
  writers: Writers,
  volumes: readonly string[],
): string[] {
  return steps.flatMap(({ service, action, from, to }) => {
    const facts = services.find(({ goal }) => goal.workload.name === service);
    const observed = running.find(({ name }) => name === service);
    const lost =
      observed && ["remove", "update"].includes(action) ? anonymousRisks(observed, facts?.template.image.volumes) : [];
    const starts = to > 0 && (["create", "update", "run"].includes(action) || (action === "scale" && to > from));
    if (!facts || !starts) return lost;
    const imageVolumes = facts.task ? undefined : facts.template.image.volumes;
    return unique([
      ...lost,
      ...dataQuestions({ ...facts, imageVolumes, isNew: (name) => !volumes.includes(name) }, writers),
    ]);
  });
}
