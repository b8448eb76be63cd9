// Who else has the ports that a service wants. Pure.

import type { PortSpec, ServiceSpec } from "#model/engine-api";
import type { ServicePlan } from "#model/plan";
import { refusal } from "#util/errors";
import type { Observed } from "./cluster.ts";
import type { World } from "./plan.ts";

export interface Handover {
  readonly taker: string;
  readonly giver: Observed;
  readonly port: number;
}

const published = (spec: ServiceSpec): PortSpec[] =>
  (spec.EndpointSpec?.Ports ?? []).filter((port) => port.PublishedPort);

const twinOf = (port: PortSpec, spec: ServiceSpec): PortSpec | undefined =>
  published(spec).find((other) => other.PublishedPort === port.PublishedPort && other.Protocol === port.Protocol);

/** Two services can have one port only in host mode, each on nodes of its own. */
const clashes = (port: PortSpec, spec: ServiceSpec): boolean =>
  [port, twinOf(port, spec)].some((one) => one?.PublishMode !== "host") && twinOf(port, spec) !== undefined;

/** The ports that pass between the project's services. Refuses one that stays taken. */
export function planPorts(world: World, plans: ReadonlyMap<string, ServicePlan>): Handover[] {
  const changing = world.services.filter(({ goal }) =>
    ["create", "update", "run"].includes(plans.get(goal.workload.name)?.action ?? ""),
  );
  const afterwards = [
    ...changing.map(({ template }) => template.spec),
    ...world.running
      .filter(({ name }) => !(name in world.removals) && !changing.some(({ goal }) => goal.workload.name === name))
      .map(({ service }) => service.Spec),
    ...world.foreigners.map(({ Spec }) => Spec),
  ];
  return changing.flatMap(({ goal: { workload }, template: { spec } }) =>
    published(spec).flatMap((port) => {
      const holder = afterwards.find((other) => other !== spec && clashes(port, other));
      if (holder)
        throw refusal(
          `Service ${workload.name}: ports has ${port.PublishedPort}, which ${holder.Name} publishes. Nothing was changed.`,
        );
      return world.running
        .filter(({ name, service }) => name !== workload.name && twinOf(port, service.Spec))
        .filter(({ service }) => !afterwards.some((other) => other.Name === service.Spec.Name && twinOf(port, other)))
        .map((giver) => ({ taker: workload.name, giver, port: port.PublishedPort ?? 0 }));
    }),
  );
}
