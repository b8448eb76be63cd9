import type { DesiredState } from "#model/goal";
import { COMPOSE_LABEL, LABEL } from "#model/labels";
import { emptyPlan, type ProjectPlan, type ResourceStep, type ServicePlan, startsReplicas } from "#model/plan";
import { isLive } from "#model/replica";
import { gatewayFor, networkNames, parentsOf, traefikLabels } from "#model/traits";
import { backendsOf, podOf } from "#model/workload";
import { isNginx } from "#traffic/proxies/nginx";
import { unique } from "#util/data";
import { refusal } from "#util/errors";
import { forcedReplicas } from "./changes.ts";
import { dataQuestions } from "./data-risks.ts";
import { planHandovers } from "./handover.ts";
import { checkNames } from "./names.ts";
import { reversals, sequence } from "./sequence.ts";
import { planService, type ServiceFacts } from "./service.ts";
import type { Writers } from "./writers.ts";

export interface ProjectFacts extends Omit<Writers, "goals">, Pick<DesiredState, "order"> {
  readonly project: string;
  readonly services: readonly ServiceFacts[];
  readonly resources: readonly ResourceStep[];
}

/** The whole plan, as a pure function of what is wanted and what the engine shows. */
export function planProject(world: ProjectFacts): ProjectPlan {
  const facts = new Map(world.services.map((service) => [service.goal.workload.name, service]));
  const plans = planServices(world, facts);
  for (const [service, cause] of Object.entries(world.removals)) {
    const replicas = world.replicas.filter((replica) => replica.service === service);
    const retire = replicas.map(({ id, name }) => ({ id, name }));
    plans.set(service, {
      ...emptyPlan(service, "remove"),
      causes: [cause],
      from: replicas.filter(isLive).length,
      retire,
    });
  }
  checkContainerNames(world, plans);

  const musts: [string, string][] = [];
  const leaving = new Set([...plans.values()].filter((p) => p.action === "update" || p.to === 0).map((p) => p.service));
  const goals = world.services.map((service) => service.goal);
  for (const [name, { goal }] of facts) {
    const plan = plans.get(name);
    if (!plan || (!startsReplicas(plan) && plan.action !== "run")) continue;
    const handovers = planHandovers(goal, { ...world, goals, leaving });
    for (const { holder } of handovers) {
      const giver = plans.get(holder.service);
      // Where it can, the giver's new version proves itself while the old one still has the port.
      if (giver?.action !== "update") continue;
      musts.push(giver.order === "start-first" ? [giver.service, name] : [name, giver.service]);
      if (giver.order === "start-first") plans.set(giver.service, { ...giver, yields: [...giver.yields, holder.id] });
    }
    const evicts = unique(handovers.map(({ holder }) => holder)).map(({ id, name, service }) => ({
      id,
      name,
      service,
      forData: handovers.some(({ holder, forData }) => holder.id === id && forData) || undefined,
    }));
    plans.set(name, { ...plan, evicts, notes: [...plan.notes, ...unique(handovers.map(({ note }) => note))] });
  }
  for (const [name, { goal, reconfigured }] of facts) {
    // A proxy's new configuration may name a service that is new too.
    for (const { service, action } of reconfigured ? plans.values() : [])
      if (action === "create") musts.push([service, name]);
    const behind = gatewayFor(goal.workload);
    if (behind) musts.push([name, behind]);
    // A gateway is steered by one rollout at a time.
    const line = [name, ...(backendsOf(goal.workload) ?? []).filter((other) => facts.has(other))];
    for (const [index, other] of line.slice(1).entries()) musts.push([line[index] ?? name, other]);
  }

  for (const { service, labels } of world.replicas.filter((replica) => replica.service in world.removals)) {
    // A service goes before those that it needs.
    const needed = [...(labels[COMPOSE_LABEL.dependsOn] ?? "").split(","), labels[LABEL.gatewayFor] ?? ""];
    for (const [other = ""] of needed.map((entry) => entry.split(":")))
      if (other in world.removals) musts.push([service, other]);
  }

  const steps = [...plans.keys()].map((service) => ({ service, workload: facts.get(service)?.goal.workload }));
  const services = [...sequence(steps, musts, reversals(world.order, plans))].flatMap(([service, after]) => {
    const plan = plans.get(service);
    return plan ? { ...withProxies(plan, facts.get(service), world), after } : [];
  });
  const isNew = (volume: string): boolean =>
    world.resources.some(({ kind, name }) => kind === "volume" && name === volume);
  const questions = services.flatMap((plan) => {
    const service = facts.get(plan.service);
    if (!service || (!startsReplicas(plan) && plan.action !== "run")) return [];
    const imageVolumes = service.awaiting ? undefined : service.imageVolumes;
    return dataQuestions({ ...service, imageVolumes, isNew }, { ...world, goals });
  });
  return {
    project: world.project,
    resources: world.resources,
    services,
    questions: [...questions, ...bystanderQuestions(world)],
  };
}

/** Risks to services that this command is to leave alone. */
function bystanderQuestions(world: ProjectFacts): string[] {
  const live = world.replicas.filter(isLive);
  const goals = world.services.map(({ goal }) => goal);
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

/** Plans dependencies first, because replacing one service can force the replacement of another. */
function planServices(world: ProjectFacts, facts: ReadonlyMap<string, ServiceFacts>): Map<string, ServicePlan> {
  const plans = new Map<string, ServicePlan>();
  const lenders = new Set(world.services.flatMap(({ goal }) => parentsOf(goal.workload.definition)));
  const visit = (name: string): void => {
    const service = facts.get(name);
    if (!service || plans.has(name)) return;
    const { definition, oneShot } = service.goal.workload;
    const parents = parentsOf(definition);
    const dependencies = Object.entries(definition.depends_on ?? {});
    for (const [dependency] of dependencies) visit(dependency);
    const triggers = dependencies.flatMap(([dependency, { restart }]) => {
      const plan = plans.get(dependency);
      if (!plan || oneShot) return [];
      const replaced =
        plan.action === "update" || (plan.action === "run" && plan.changed && plan.causes[0] !== "first run");
      const shared = parents.includes(dependency) && (replaced || plan.action === "create");
      if (service.goal.scaleOnly) {
        if (!shared || !service.replicas.some(isLive)) return [];
        throw refusal(
          `Service ${name} shares the container of ${dependency}, which is to be replaced, but is itself paused or skipped.`,
          `Deploy ${name} along with it, or leave ${dependency} as it is.`,
        );
      }
      // Compose adds `restart: true` to links too, but a link is only a name.
      const linked = definition.links?.some((link) => link.split(":")[0] === dependency);
      return shared || (restart && replaced && !linked) ? [plan] : [];
    });
    const [trigger] = triggers;
    if (service.goal.follower && !trigger) return;
    const how = trigger && parents.includes(trigger.service) ? "whose container it shares" : "with restart: true";
    const cause = trigger && `it depends on ${trigger.service}, ${how}`;
    for (const plan of triggers) plans.set(plan.service, { ...plan, restarts: [...plan.restarts, name] });
    const forced = { ...forcedReplicas(service.replicas, undefined, cause), ...service.forced };
    plans.set(name, planService({ ...service, forced, lent: lenders.has(name) }));
  };
  for (const service of world.services) visit(service.goal.workload.name);
  return plans;
}

function checkContainerNames(
  { services, foreigners, replicas }: ProjectFacts,
  plans: ReadonlyMap<string, ServicePlan>,
): void {
  const wanted = services.flatMap(({ goal, nameOf }) =>
    Array.from({ length: podOf(goal.workload) ? 0 : goal.count }, (_, index) => ({
      service: goal.workload.name,
      name: nameOf(index + 1),
    })),
  );
  checkNames(wanted.map(({ name }) => name));
  const staying = replicas.filter((replica) => !plans.get(replica.service)?.changed);
  const holders = new Map<string, string | undefined>([
    ...foreigners.map(({ name }): [string, undefined] => [name, undefined]),
    ...staying.map(({ name, service }): [string, string] => [name, service]),
  ]);
  const taken = wanted.find(
    ({ service, name }) => plans.get(service)?.changed && holders.has(name) && holders.get(name) !== service,
  );
  if (taken) {
    throw refusal(
      `Service ${taken.service} needs the container name ${taken.name}, which another container has.`,
      "Rename or remove that container, or choose another name.",
    );
  }
}

/** New replicas have new addresses, which a proxy in front of them has to learn. */
function withProxies(plan: ServicePlan, facts: ServiceFacts | undefined, world: ProjectFacts): ServicePlan {
  if (!facts || !["create", "update", "scale", "tidy"].includes(plan.action)) return plan;
  const { workload } = facts.goal;
  // Pods are reached through a Service, whose address stays.
  if (podOf(workload)) return plan;
  const live = world.replicas.filter((replica) => isLive(replica) && replica.service !== plan.service);
  const neighbours = live.filter((replica) => networkNames(workload).some((network) => replica.networks[network]));
  const reloads = unique(neighbours.filter(isNginx).map((replica) => replica.service));
  const gateway = live.find((replica) => replica.labels[LABEL.gatewayFor] === plan.service);
  const foreign = world.foreigners.filter((foreigner) => foreigner.proxiesTo?.includes(plan.service));
  const routed = Object.keys(traefikLabels(workload.definition.labels)).length > 0;
  const notes = [
    gateway && `Traffic moves at ${gateway.service}: only to ready containers, and old ones finish their requests.`,
    reloads.length > 0 &&
      `nginx in ${reloads.join(", ")} is reloaded${gateway ? ` if it reaches ${plan.service} directly` : ", so that it finds the new addresses"}.`,
    foreign.length > 0 &&
      `nginx in ${foreign.map(({ name }) => name).join(", ")}, which is not of this project, names it, and is reloaded.`,
    routed &&
      plan.action === "update" &&
      plan.order === "start-first" &&
      "Traefik gets time to see each new container before the old one stops.",
  ];
  const foreignReloads = foreign.map(({ id, name }) => ({ id, name }));
  return {
    ...plan,
    reloads,
    foreignReloads,
    notes: [...plan.notes, ...notes.filter((note) => typeof note === "string")],
  };
}
