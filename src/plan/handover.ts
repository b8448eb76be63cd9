// What has one holder, and can pass from one service to another: a host port, a static address, a service's data.

import type { Goal } from "#model/goal";
import type { ForeignContainer } from "#model/replica";
import { type HostPort, isLive, type Replica } from "#model/replica";
import { fixedPorts } from "#model/traits";
import { refusal } from "#util/errors";
import { writtenBy } from "./writers.ts";

function covers(wide: string, other: string): boolean {
  return wide === "" || wide === other || wide === (other.includes(":") ? "::" : "0.0.0.0");
}

export const clash = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port && a.protocol === b.protocol && (covers(a.address, b.address) || covers(b.address, a.address));

export interface Handover {
  readonly holder: Replica;
  readonly note: string;
  readonly forData?: boolean;
}

interface World {
  readonly goals: readonly Goal[];
  /** The services whose present replicas are all going. */
  readonly leaving: ReadonlySet<string>;
  readonly removals: Readonly<Record<string, string>>;
  readonly replicas: readonly Replica[];
  readonly foreigners: readonly ForeignContainer[];
}

/** The replicas of other services that must stop before the goal's start. */
export function planHandovers(goal: Goal, world: World): Handover[] {
  const { workload } = goal;
  const going = world.replicas.filter(
    (replica) => isLive(replica) && replica.service !== workload.name && world.leaving.has(replica.service),
  );
  const addresses = Object.entries(workload.definition.networks ?? {}).flatMap(([key, network]) =>
    going
      .filter(
        ({ networks }) =>
          network?.ipv4_address &&
          networks[workload.resources.networks?.[key]?.name ?? key]?.address === network.ipv4_address,
      )
      .map((holder) => ({
        holder,
        note: `${holder.name} stops first, to give up the address ${network?.ipv4_address}.`,
      })),
  );
  return [...portHandovers(goal, world), ...addresses, ...dataHandovers(goal, world)];
}

/** A renamed database is a new service on the volume of one that gives it up. A stopped holder could be started again. */
export function dataHandovers(goal: Goal, world: Pick<World, "goals" | "leaving" | "replicas">): Handover[] {
  const { workload, count } = goal;
  const writes = ({ workload }: Goal): string[] => writtenBy(workload, world.replicas).map(({ source }) => source);
  const keeps = (service: string, source: string): boolean =>
    world.goals.some((other) => other.workload.name === service && other.count > 0 && writes(other).includes(source));
  return (workload.oneShot ? [] : writes(goal)).flatMap((source) => {
    const writers = world.replicas.filter(({ mounts }) =>
      mounts.some((mount) => mount.writable && mount.source === source),
    );
    if (count > 1 && writers.length > 1) return [];
    return writers
      .filter(({ service }) => service !== workload.name && world.leaving.has(service) && !keeps(service, source))
      .filter(() => !writers.some((own) => own.service === workload.name && isLive(own)))
      .map((holder) => ({
        holder,
        forData: true,
        note: `${holder.name} stops first, because two containers at once could corrupt ${source}.`,
      }));
  });
}

/** Refuses when a port's holder is going to keep it. */
function portHandovers(goal: Goal, world: World): Handover[] {
  const { name, definition } = goal.workload;
  return fixedPorts(definition).flatMap((port) => {
    const holds = (holder: { readonly ports: readonly HostPort[] }): boolean =>
      holder.ports.some((p) => clash(p, port));
    const refuse = (holder: string): Error =>
      refusal(`Service ${name} needs host port ${port.port}, which ${holder}.`, "Free the port, or publish another.");

    const foreigner = world.foreigners.find(holds);
    if (foreigner) {
      throw refuse(`container ${foreigner.name}${foreigner.project ? ` of project ${foreigner.project}` : ""} holds`);
    }
    const rival = world.goals.find(
      (other) => other !== goal && other.count > 0 && holds({ ports: fixedPorts(other.workload.definition) }),
    );
    if (rival) throw refuse(`service ${rival.workload.name} publishes too`);
    const holders = world.replicas.filter((replica) => replica.service !== name && holds(replica));
    const keeper = holders.find((holder) => !world.leaving.has(holder.service));
    if (keeper)
      throw refuse(`container ${keeper.name} holds, and this command does not replace service ${keeper.service}`);
    return holders.map((holder) => ({
      holder,
      note: `Port ${port.port} passes from ${holder.name}. It is closed once, while that container shuts down.`,
    }));
  });
}
