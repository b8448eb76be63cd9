// What the planner needs to know of one host.

import type { Goal, ProjectPlan, ServicePlan } from "#model";
import { fixedPorts, isLive, ofService, parentsOf, podOf, startsReplicas, stepOf, toRef } from "#model";
import { servicesBehind } from "#plan/admission";
import { forcedReplicas } from "#plan/changes";
import { dataHandovers, type Handover, type PortUser, passingPorts } from "#plan/handover";
import { checkNames } from "#plan/names";
import { type Plans, type ProjectFacts, planProject } from "#plan/project";
import type { Pair } from "#plan/sequence";
import { planService, type ServiceFacts } from "#plan/service";
import { edgeFacts, withoutLeavingEdge } from "#traffic/edge/plan";
import { refusal, unique } from "#util";
import { refuseOutdatedGateways } from "./traffic.ts";

type HostWorld = ProjectFacts<ServiceFacts>;

const hasWork = (plan: ServicePlan | undefined): boolean =>
  plan !== undefined && (startsReplicas(plan) || plan.action === "run");

/** The goals whose step starts a container. */
export const startingGoals = (goals: readonly Goal[], plan: ProjectPlan): Goal[] =>
  goals.filter(({ workload }) => hasWork(stepOf(plan, workload.name)));

export function planOnHost(world: HostWorld): ProjectPlan {
  const parents = new Set(world.goals.flatMap(({ workload }) => parentsOf(workload.definition)));
  const plan = planProject(world, {
    planService: (facts, restart) => {
      const forced = { ...forcedReplicas(facts.replicas, undefined, restart), ...facts.forced };
      return planService({ ...facts, forced, lent: parents.has(facts.goal.workload.name) });
    },
    planRemoval: (service) => {
      const replicas = ofService(world.replicas, service);
      return { from: replicas.filter(isLive).length, retire: replicas.map(toRef) };
    },
    startsReplicas: hasWork,
    handovers: ({ goal }, plans, leaving) =>
      hasWork(plans.get(goal.workload.name))
        ? [
            ...portHandovers(goal, world, leaving),
            ...addressHandovers(goal, world, leaving),
            ...dataHandovers(goal, world, leaving),
          ]
        : [],
    dataFacts: (facts) => ({
      ...facts,
      imageVolumes: facts.awaiting ? undefined : facts.imageVolumes,
      isNew: (volume) => world.resources.some(({ kind, name }) => kind === "volume" && name === volume),
    }),
    order: (plans) => world.services.flatMap((facts) => proxyOrder(facts, plans)),
  });
  checkContainerNames(world, new Set(plan.services.flatMap(({ service, changed }) => (changed ? service : []))));
  refuseOutdatedGateways(plan, world);
  return { ...plan, questions: [...plan.questions, ...sideEffectQuestions(world)] };
}

function proxyOrder({ goal: { workload }, reconfigured }: ServiceFacts, plans: Plans): Pair[] {
  const { name } = workload;
  // A proxy's new configuration may name a service that is new too.
  const created = reconfigured ? [...plans.values()].filter(({ action }) => action === "create") : [];
  // A gateway goes before what is behind it, and is steered by one rollout at a time.
  const behind = servicesBehind(workload).filter((other) => plans.has(other));
  return [
    ...created.map(({ service }): Pair => [service, name]),
    ...behind.map((other, index): Pair => [behind[index - 1] ?? name, other]),
  ];
}

function portHandovers({ workload }: Goal, world: HostWorld, leaving: ReadonlySet<string>): Handover[] {
  const wanted = fixedPorts(workload.definition);
  if (wanted.length === 0) return [];
  const lasting = withoutLeavingEdge(edgeFacts(world));
  const foreign = world.foreignContainers.filter((container) => lasting.includes(container));
  const users: PortUser[] = [
    ...foreign.map(({ name, project, ports }) => ({
      claim: `container ${name}${project ? ` of project ${project}` : ""} holds`,
      afterwards: ports,
    })),
    ...world.goals
      .filter((other) => other.workload.name !== workload.name && other.count > 0)
      .map(({ workload }) => ({
        claim: `service ${workload.name} publishes too`,
        afterwards: fixedPorts(workload.definition),
      })),
    ...world.replicas
      .filter(({ service }) => service !== workload.name)
      .map((holder) => ({
        claim: `container ${holder.name} holds, and this command does not replace service ${holder.service}`,
        afterwards: leaving.has(holder.service) ? [] : holder.ports,
        holder,
      })),
  ];
  return passingPorts(workload.name, wanted, users).map(({ holder, port }) => ({
    holder,
    note: `Port ${port} passes from ${holder.name}. It is closed once, while that container shuts down.`,
  }));
}

/** Risks to services that this command is to leave alone. */
function sideEffectQuestions(world: HostWorld): string[] {
  const live = world.replicas.filter(isLive);
  const { goals } = world;
  const asked = (service: string): boolean =>
    Object.hasOwn(world.removals, service) ||
    goals.some(({ workload, scaleOnly }) => workload.name === service && !scaleOnly && !workload.oneShot);
  return world.resources
    .filter(({ action }) => action === "replace")
    .flatMap(({ name }) => {
      const services = unique(
        live.filter(({ service, networks }) => networks[name] && !asked(service)).map(({ service }) => service),
      );
      return services.length > 0
        ? `Replacing network ${name} stops ${services.join(", ")} for a moment, which this deploy would otherwise leave alone.`
        : [];
    });
}

function checkContainerNames({ services, foreignContainers, replicas }: HostWorld, changed: ReadonlySet<string>): void {
  const wanted = services.flatMap(({ goal, nameOf }) =>
    Array.from({ length: podOf(goal.workload) ? 0 : goal.count }, (_, index) => ({
      service: goal.workload.name,
      name: nameOf(index + 1),
    })),
  );
  checkNames(wanted.map(({ name }) => name));
  const staying = replicas.filter((replica) => !changed.has(replica.service));
  const holders = new Map<string, string | undefined>([
    ...foreignContainers.map(({ name }): [string, undefined] => [name, undefined]),
    ...staying.map(({ name, service }): [string, string] => [name, service]),
  ]);
  const taken = wanted.find(
    ({ service, name }) => changed.has(service) && holders.has(name) && holders.get(name) !== service,
  );
  if (taken) {
    throw refusal(
      `Service ${taken.service} needs the container name ${taken.name}, which another container has.`,
      "Rename or remove that container, or choose another name.",
    );
  }
}

function addressHandovers({ workload }: Goal, { replicas }: HostWorld, leaving: ReadonlySet<string>): Handover[] {
  const going = replicas.filter((one) => isLive(one) && one.service !== workload.name && leaving.has(one.service));
  return Object.entries(workload.definition.networks ?? {}).flatMap(([key, attachment]) => {
    const [network, address] = [workload.resources.networks?.[key]?.name ?? key, attachment?.ipv4_address];
    return going
      .filter(({ networks }) => address && networks[network]?.address === address)
      .map((holder) => ({ holder, note: `${holder.name} stops first, to give up the address ${address}.` }));
  });
}
