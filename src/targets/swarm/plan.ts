// What the planner needs to know of a Swarm. Pure.
import type {
  Action,
  Goal,
  Identity,
  ProjectPlan,
  ServicePlan,
  ServiceRecord,
  ServiceSpec,
  SwarmNode,
  SwarmService,
  SwarmTemplate,
} from "#model";
import { deploysVersion, gatewayFor, isPassive, SWARM_LABEL } from "#model";
import { type Drift, planAction } from "#plan/action";
import { describeChange } from "#plan/changes";
import { dataHandovers, type Handover, type Port, type PortUser, passingPorts } from "#plan/handover";
import { type Plans, type ProjectFacts, planProject } from "#plan/project";
import type { ImageTask } from "#sources/compose/images";
import { formatDuration, NS_PER_MS, plural, refusal, unique } from "#util";
import type { Observed } from "./cluster.ts";
import { nodeName, satisfies, takesTasks } from "./nodes.ts";
import type { MountedFile } from "./resources/files.ts";
import { isInRegistry } from "./resources/images.ts";
import { describeData } from "./resources/placement.ts";
import {
  hasIdentity,
  isJob,
  isMidUpdate,
  isOurs,
  onEveryNode,
  sameGeneration,
  servingTasks,
  versionOf,
} from "./tasks.ts";
import { cannot, refuseAnalysis } from "./translate/refusals.ts";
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

export interface SwarmWorld extends ProjectFacts<SwarmFacts> {
  readonly running: readonly Observed[];
  /** The Swarm's services that are not the project's. */
  readonly otherServices: readonly SwarmService[];
  readonly nodes: readonly SwarmNode[];
  /** The volumes that are known to exist. */
  readonly volumes: readonly string[];
}

export const factsOf = (services: readonly SwarmFacts[], name: string): SwarmFacts | undefined =>
  services.find(({ goal }) => goal.workload.name === name);

export function planOnSwarm(world: SwarmWorld): ProjectPlan {
  const observed = (service: string): Observed | undefined => world.running.find(({ name }) => name === service);
  const plan = planProject(world, {
    planService: (facts, restart) => planSwarmService(facts, world, facts.goal.force ?? restart),
    planRemoval: (service) => ({ from: countOf(observed(service)) }),
    startsReplicas: ({ action, from, to }) => to > 0 && (deploysVersion(action) || (action === "scale" && to > from)),
    handovers: (facts, plans, leaving) => swarmHandovers(facts, world, plans, leaving),
    dataFacts: (facts) => ({
      ...facts,
      imageVolumes: facts.task ? undefined : facts.template.image.volumes,
      isNew: (name) => !world.volumes.includes(name),
    }),
  });
  const lost = plan.services.flatMap(({ service, action }) => {
    const live = observed(service);
    const imageVolumes = factsOf(world.services, service)?.template.image.volumes;
    return live && (action === "remove" || action === "update") ? anonymousRisks(live, imageVolumes) : [];
  });
  return { ...plan, questions: unique([...lost, ...plan.questions]) };
}

const portsOf = ({ EndpointSpec }: ServiceSpec): Port[] =>
  (EndpointSpec?.Ports ?? []).flatMap(({ PublishedPort: port, Protocol: protocol = "tcp", PublishMode }) =>
    port ? { address: "", port, protocol, perNode: PublishMode === "host" } : [],
  );

/** On a Swarm, whole services hold ports and data. One that is being removed is evicted; any other is updated first. */
function swarmHandovers(facts: SwarmFacts, world: SwarmWorld, plans: Plans, leaving: ReadonlySet<string>): Handover[] {
  const { goal, template } = facts;
  const taker = goal.workload.name;
  const changes = (service: string): boolean => deploysVersion(plans.get(service)?.action);
  if (!changes(taker)) return [];
  const removed = (service: string): boolean => Object.hasOwn(world.removals, service);
  const keeping = (spec: ServiceSpec): PortUser => ({ claim: `${spec.Name} publishes`, afterwards: portsOf(spec) });
  const holders = world.running
    .filter(({ name }) => name !== taker)
    .map(({ name, service: { ID, Spec } }) => {
      const next = changes(name) ? factsOf(world.services, name)?.template.spec : Spec;
      return {
        ...keeping(next ?? Spec),
        ...(removed(name) && { afterwards: [] }),
        holder: { id: ID, name: Spec.Name, service: name, ports: portsOf(Spec) },
      };
    });
  const created = world.services.filter(
    ({ goal: { workload }, observed }) => !observed && workload.name !== taker && changes(workload.name),
  );
  const others = [...created.map(({ template }) => template.spec), ...world.otherServices.map(({ Spec }) => Spec)];
  const ports = passingPorts(taker, portsOf(template.spec), [...holders, ...others.map(keeping)]).map(
    ({ holder, port }) => ({
      holder,
      note: `Port ${port} passes from ${holder.service}. It is closed from when ${holder.service} gives it up until this one runs.`,
    }),
  );
  const data = (goal.count > 0 ? dataHandovers(goal, world, leaving) : []).flatMap(({ holder: { service }, note }) =>
    holders.filter(({ holder }) => holder.service === service).map(({ holder }) => ({ holder, note })),
  );
  return [...ports, ...data].map((handover) => ({ ...handover, byUpdate: !removed(handover.holder.service) }));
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
  const { hash, imageId } = versionOf(TaskTemplate);
  const before = record?.revisions.findLast(({ pinned }) => hasIdentity(TaskTemplate, pinned));
  if (!isOurs(TaskTemplate)) return "it was last set by `docker stack` or `docker service`";
  if (!identity.hashes.includes(hash))
    return before ? describeChange(before.workload, goal.workload) : "configuration changed";
  if (imageId !== (identity.imageId ?? imageId)) return `another image is behind ${goal.workload.image}`;
  const changed = files.filter(({ path, digest }) => before && before.pinned.files[path] !== digest);
  return `${changed.map(({ kind, source }) => `${kind} ${source}`).join(", ") || "a config or secret"} changed`;
}

function driftOf(facts: SwarmFacts, record: ServiceRecord | undefined, force: string | undefined): Drift {
  const { goal, identity, template, observed, dataNode, task } = facts;
  const { workload, count } = goal;
  const drift = { from: countOf(observed), stale: [], awaiting: task?.action === "need" ? undefined : task?.action };
  if (!observed) return { ...drift, absent: "first deploy" };
  const { Spec } = observed.service;
  const miscounted = !onEveryNode(Spec) && drift.from !== count;
  if (goal.scaleOnly) return { ...drift, miscounted };
  const forced = workload.oneShot ? undefined : (force ?? forcedCause(observed, record));
  const stale = hasIdentity(Spec.TaskTemplate, identity) ? forced : whyChanged(facts, observed, record);
  const short = servingTasks(observed).length < count;
  const settingsChanged =
    !workload.reconstructed && Spec.Labels[SWARM_LABEL.settings] !== settingsOf(workload, template, dataNode);
  return {
    ...drift,
    miscounted,
    stale: stale ? [stale] : [],
    unfinished: isMidUpdate(observed),
    // A reload waits for no task, so it is not for a service that lacks some.
    reload:
      settingsChanged && !short ? "its update settings or deploy.labels changed, which replaces no task" : undefined,
    untidy: short ? "not all of its tasks run" : undefined,
  };
}

function refuseImpossible(facts: SwarmFacts, action: Action, world: SwarmWorld): void {
  const { goal, template, observed, dataNode, data } = facts;
  const { name } = goal.workload;
  const { spec } = template;
  const live = observed?.service.Spec;
  if (world.otherServices.some(({ Spec }) => Spec.Name.toLowerCase() === spec.Name.toLowerCase()))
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
  if (node && !takesTasks(node) && goal.count > 0 && deploysVersion(action)) {
    throw refusal(
      `Service ${name} keeps ${data.map(describeData).join(", ")} on node ${nodeName(world.nodes, dataNode)}, which takes no tasks now. Nothing was changed.`,
      "Bring that node back. `docker node ls` shows its state.",
    );
  }
}

/** Swarm would take such a service, and leave its tasks pending for ever. */
function refuseCrowding({ goal, template: { spec }, dataNode }: SwarmFacts, { nodes }: SwarmWorld): void {
  const { workload, count } = goal;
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

function planSwarmService(facts: SwarmFacts, world: SwarmWorld, force: string | undefined): ServicePlan {
  const { goal, template, observed, dataNode, data, task } = facts;
  const { workload, count } = goal;
  const record = world.history.services[workload.name];
  const chosen = planAction(goal, record, driftOf(facts, record, force));
  const { action } = chosen;
  refuseImpossible(facts, action, world);
  if (action === "update" && !workload.oneShot && !gatewayFor(workload) && !isPassive(goal)) refuseAnalysis(goal);
  if (["create", "update"].includes(action) || (action === "scale" && count > countOf(observed)))
    refuseCrowding(facts, world);
  const starts = count > 0 && deploysVersion(action);
  const notes = [...chosen.notes];
  if (starts && dataNode)
    notes.push(`Kept on node ${nodeName(world.nodes, dataNode)}, with ${data.map(describeData).join(", ")}.`);
  if (starts && !task && world.nodes.length > 1 && !isInRegistry(template.image))
    notes.push(`No registry is known to have ${workload.image}, so each node runs what it has under that name.`);
  if (workload.oneShot) return { ...chosen, notes };

  const { order, policy, notes: policyNotes } = choiceFor(goal, template);
  // This refuses a rollback_config that cannot work.
  choiceFor(goal, template, "rollback");
  if (action !== "update") return { ...chosen, notes, order, policy };
  const { Parallelism, Delay = 0 } = paceOf(goal, template);
  const pace = `Swarm replaces ${plural(Parallelism, "task")} at a time, ${formatDuration(Delay / NS_PER_MS)} apart.`;
  const steps = Parallelism > 0 && Parallelism < count ? [pace] : [];
  if ((goal.pauseAfter ?? Infinity) < count) steps.push(`It pauses when ${goal.pauseAfter} of ${count} are new.`);
  return { ...chosen, order, policy, notes: [...steps, ...notes, ...policyNotes] };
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
