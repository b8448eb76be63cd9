// What has one holder, and can pass from one service to another: a host port, a static address, a service's data.
import { refusal } from "../model/errors.ts";
import type { Goal } from "../model/goal.ts";
import { type HostPort, isLive, type Replica } from "../model/replica.ts";
import { dataMounts, fixedPorts } from "../model/traits.ts";

/** A container on the engine that is not a replica of this project. */
export interface Stranger {
  readonly name: string;
  readonly project?: string;
  readonly ports: readonly HostPort[];
}

function covers(wide: string, other: string): boolean {
  return wide === "" || wide === other || wide === (other.includes(":") ? "::" : "0.0.0.0");
}

export const clash = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port && a.protocol === b.protocol && (covers(a.address, b.address) || covers(b.address, a.address));

export interface Handover {
  readonly holder: Replica;
  readonly note: string;
}

interface World {
  readonly goals: readonly Goal[];
  /** The services whose present replicas are all going. */
  readonly leaving: ReadonlySet<string>;
  readonly removals: Readonly<Record<string, string>>;
  readonly replicas: readonly Replica[];
  readonly strangers: readonly Stranger[];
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
  // A renamed database is a new service on the volume of one that is to be removed.
  const data = sharedData(
    goal,
    going.filter(({ service }) => Object.hasOwn(world.removals, service)),
  ).map(({ holder, source }) => ({
    holder,
    note: `${holder.name} stops first, because two containers at once could corrupt ${source}.`,
  }));
  return [...portHandovers(goal, world), ...addresses, ...data];
}

/** Which of the given replicas write where the goal's one replica is going to. */
export function sharedData(
  { workload, count }: Goal,
  replicas: readonly Replica[],
): { holder: Replica; source: string }[] {
  const sources = (count === 1 && !workload.oneShot ? dataMounts(workload.definition) : []).map(
    ({ type, source = "" }) => (type === "volume" ? workload.resources.volumes?.[source]?.name : source),
  );
  return replicas.flatMap((holder) =>
    holder.mounts.flatMap(({ source, writable }) => (writable && sources.includes(source) ? { holder, source } : [])),
  );
}

/** Refuses when a port's holder is going to keep it. */
function portHandovers(goal: Goal, world: World): Handover[] {
  const { name, definition } = goal.workload;
  return fixedPorts(definition).flatMap((port) => {
    const holds = (holder: { readonly ports: readonly HostPort[] }): boolean =>
      holder.ports.some((p) => clash(p, port));
    const refuse = (holder: string): Error =>
      refusal(`Service ${name} needs host port ${port.port}, which ${holder}.`, "Free the port, or publish another.");

    const stranger = world.strangers.find(holds);
    if (stranger) {
      throw refuse(`container ${stranger.name}${stranger.project ? ` of project ${stranger.project}` : ""} holds`);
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

export const secondWriter = (service: string, source: string, other: string): string =>
  `${service} would write to ${source} while ${other}, which is not in these files, still does. If it replaces ${other}, remove that: with --remove-orphans, or with delete.`;
