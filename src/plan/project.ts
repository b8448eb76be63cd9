// The one planner: a pure function of what is wanted and what runs, on a host and on a Swarm.
import type { DesiredState, Goal, ProjectPlan, Replica, ResourceStep, ServicePlan } from "#model";
import { COMPOSE_LABEL, currentWorkload, emptyPlan, isLive, isReady, LABEL, ofService, parentsOf } from "#model";
import { refusal, unique } from "#util";
import { refuseFinishing } from "./canary.ts";
import { changeQuestions, type DataFacts, dataQuestions, isStaged } from "./data/risks.ts";
import type { Writers } from "./data/writers.ts";
import type { Handover } from "./handover.ts";
import { type Pair, reversals, sequence } from "./sequence.ts";

export type Plans = ReadonlyMap<string, ServicePlan>;

export interface ProjectFacts<Facts> extends Writers, Pick<DesiredState, "order"> {
  readonly project: string;
  /** What the target knows of each goal. */
  readonly services: readonly Facts[];
  readonly resources: readonly ResourceStep[];
}

/** What only the target can tell. */
export interface TargetRules<Facts> {
  /** `restart` says why a dependency forces the service to be replaced. */
  planService(facts: Facts, restart: string | undefined): ServicePlan;
  planRemoval(service: string): Partial<ServicePlan>;
  startsReplicas(plan: ServicePlan): boolean;
  /** What the service takes over from others. The present replicas of those that are `leaving` all go. */
  handovers(facts: Facts, plans: Plans, leaving: ReadonlySet<string>): Handover[];
  dataFacts(facts: Facts): DataFacts;
  /** Further pairs of services, the first of which must go before the second. */
  order?(plans: Plans): Pair[];
}

export function planProject<Facts extends { readonly goal: Goal }>(
  world: ProjectFacts<Facts>,
  rules: TargetRules<Facts>,
): ProjectPlan {
  const facts = new Map(world.services.map((service) => [service.goal.workload.name, service]));
  const plans = new Map<string, ServicePlan>();
  // Dependencies come first, because replacing one service can force the replacement of another.
  const visit = (name: string): void => {
    const service = facts.get(name);
    if (!service || plans.has(name)) return;
    for (const dependency of Object.keys(service.goal.workload.definition.depends_on ?? {})) visit(dependency);
    const triggers = restartTriggers(service.goal, plans, world.replicas);
    if (service.goal.follower && triggers.length === 0) return;
    for (const { plan } of triggers) plans.set(plan.service, { ...plan, restarts: [...plan.restarts, name] });
    plans.set(name, rules.planService(service, triggers[0]?.cause));
  };
  for (const name of facts.keys()) visit(name);
  for (const [service, cause] of Object.entries(world.removals))
    plans.set(service, { ...emptyPlan(service, "remove"), causes: [cause], ...rules.planRemoval(service) });

  const leaving = new Set(
    [...plans.values()].flatMap(({ action, to, service }) => (action === "update" || to === 0 ? service : [])),
  );
  const musts = [
    ...[...facts].flatMap(([name, service]) =>
      plans.has(name) ? addHandovers(plans, name, rules.handovers(service, plans, leaving)) : [],
    ),
    ...world.services.flatMap(({ goal }) => (goal.after ?? []).map((first): Pair => [first, goal.workload.name])),
    ...(rules.order?.(plans) ?? []),
    ...removalOrder(world),
  ];
  const steps = [...plans.keys()].map((service) => ({ service, workload: facts.get(service)?.goal.workload }));
  const services = [...sequence(steps, musts, reversals(world.order, plans))].flatMap(([service, after]) => {
    const plan = plans.get(service);
    return plan ? { ...plan, after } : [];
  });
  refuseFinishing(
    [...facts.values()].map(({ goal }) => goal),
    services,
  );
  const questions = services.flatMap((plan) => {
    const own = facts.get(plan.service);
    if (!own) return [];
    const data = rules.dataFacts(own);
    if (rules.startsReplicas(plan)) return dataQuestions(data, world, plan);
    return isStaged(data, world.history.services[plan.service]) ? changeQuestions(data, world) : [];
  });
  questions.push(...services.flatMap((plan) => quorumQuestions(plan, ofService(world.replicas, plan.service))));
  return { project: world.project, resources: world.resources, services, questions };
}

/** Kubernetes stops no further pod of a StatefulSet while one is down, since the rest may need a majority. */
function quorumQuestions({ policy, batches }: ServicePlan, replicas: readonly Replica[]): string[] {
  const moves = policy?.ordinals ? batches.flat() : [];
  const down = replicas.find(
    (one) => isLive(one) && !isReady(one) && !moves.some(({ number }) => number === one.number),
  );
  const next = replicas.find(
    (one) => isReady(one) && moves.some(({ incoming, outgoing }) => incoming && outgoing?.id === one.id),
  );
  return down && next
    ? [`Pod ${down.name} is not ready, and ${next.name} would be down too while it is replaced.`]
    : [];
}

/** The dependencies whose replacement makes the goal's replicas go too. */
function restartTriggers(
  { workload, scaleOnly }: Goal,
  plans: Plans,
  replicas: readonly Replica[],
): { readonly plan: ServicePlan; readonly cause: string }[] {
  const { name, definition, oneShot } = workload;
  return Object.entries(definition.depends_on ?? {}).flatMap(([dependency, { restart }]) => {
    const plan = plans.get(dependency);
    if (!plan || oneShot) return [];
    const replaced =
      plan.action === "update" || (plan.action === "run" && plan.changed && ofService(replicas, dependency).length > 0);
    const isParent = parentsOf(definition).includes(dependency);
    const shared = isParent && (replaced || plan.action === "create");
    if (scaleOnly && shared && ofService(replicas, name).some(isLive)) {
      throw refusal(
        `Service ${name} shares the container of ${dependency}, which is to be replaced, but is itself paused or skipped.`,
        `Deploy ${name} along with it, or leave ${dependency} as it is.`,
      );
    }
    // Compose adds `restart: true` to links too, but a link is only a name.
    const linked = definition.links?.some((link) => link.split(":")[0] === dependency);
    const cause = `it depends on ${dependency}, ${isParent ? "whose container it shares" : "with restart: true"}`;
    return !scaleOnly && (shared || (restart && replaced && !linked)) ? { plan, cause } : [];
  });
}

/** Puts the handovers into the plans of taker and givers, and returns the order that they need. */
function addHandovers(plans: Map<string, ServicePlan>, taker: string, handovers: readonly Handover[]): Pair[] {
  const plan = plans.get(taker);
  if (!plan) return [];
  const evicted = new Map(handovers.flatMap(({ holder, byUpdate }) => (byUpdate ? [] : [[holder.id, holder]])));
  const evicts = [...evicted.values()].map(({ id, name, service }) => ({
    id,
    name,
    service,
    forData: handovers.some(({ holder, forData }) => holder.id === id && forData) || undefined,
  }));
  plans.set(taker, { ...plan, evicts, notes: [...plan.notes, ...unique(handovers.map(({ note }) => note))] });
  return handovers.flatMap(({ holder, byUpdate }): Pair[] => {
    const giver = plans.get(holder.service);
    if (byUpdate) return [[holder.service, taker]];
    if (giver?.action !== "update") return [];
    if (giver.order !== "start-first") return [[taker, giver.service]];
    // Where it can, the giver's new version proves itself while the old one still has the port.
    plans.set(giver.service, { ...giver, yields: [...giver.yields, holder.id] });
    return [[giver.service, taker]];
  });
}

/** A service is removed before those that it needs. Its labels tell, where history does not. */
function removalOrder({ removals, history, replicas }: Writers): Pair[] {
  return Object.keys(removals).flatMap((service) => {
    const labelled = ofService(replicas, service).flatMap(({ labels }) => [
      ...(labels[COMPOSE_LABEL.dependsOn]?.split(",") ?? []).flatMap((entry) => entry.split(":", 1)),
      labels[LABEL.gatewayFor] ?? "",
    ]);
    const recorded = Object.keys(currentWorkload(history.services[service])?.definition.depends_on ?? {});
    return unique([...labelled, ...recorded])
      .filter((other) => Object.hasOwn(removals, other))
      .map((other): Pair => [service, other]);
  });
}
