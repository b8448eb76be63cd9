// Host ports are a resource of the whole engine: each has one holder, and can pass from one service to another.
import { refusal } from "../model/errors.ts";
import type { Goal } from "../model/goal.ts";
import type { HostPort, Replica } from "../model/replica.ts";
import { fixedPorts } from "../model/traits.ts";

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
  readonly port: HostPort;
  readonly holder: Replica;
}

/** The replicas that must give a port up to the goal. Refuses when a port's holder is going to keep it. */
export function planHandovers(
  goal: Goal,
  world: {
    readonly goals: readonly Goal[];
    /** The services whose present replicas are all going. */
    readonly leaving: ReadonlySet<string>;
    readonly replicas: readonly Replica[];
    readonly strangers: readonly Stranger[];
  },
): Handover[] {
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
    return holders.map((holder) => ({ port, holder }));
  });
}
