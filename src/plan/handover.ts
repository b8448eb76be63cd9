// What has one holder, and can pass from one service to another: a host port, a static address, a service's data.
import { type Goal, type HostPort, isLive, type ReplicaRef } from "#model";
import { refusal } from "#util";
import { type Writers, writtenBy } from "./data/writers.ts";

function covers(wide: string, other: string): boolean {
  return wide === "" || wide === other || wide === (other.includes(":") ? "::" : "0.0.0.0");
}

export interface Handover {
  readonly holder: ReplicaRef & { readonly service: string };
  readonly note: string;
  readonly forData?: boolean;
  /** The holder gives it up by its own update, so nothing evicts it. */
  readonly byUpdate?: boolean;
}

export interface Port extends HostPort {
  /** Two services can have it, each on nodes of its own. */
  readonly perNode?: boolean;
}

/** A container or a service that has ports, or will have. */
export interface PortUser {
  /** Ends the sentence "Service web needs host port 80, which …". */
  readonly claim: string;
  readonly afterwards: readonly Port[];
  /** Set if it is the project's, and so can give ports up. */
  readonly holder?: Handover["holder"] & { readonly ports: readonly Port[] };
}

/** The wanted ports that others give up. Refuses one that stays taken. */
export const passingPorts = (
  service: string,
  wanted: readonly Port[],
  users: readonly PortUser[],
): { readonly holder: Handover["holder"]; readonly port: number }[] =>
  wanted.flatMap((port) => {
    const has = (ports: readonly Port[]): boolean => ports.some((other) => clash(other, port));
    const keeper = users.find(({ afterwards }) => has(afterwards.filter(({ perNode }) => !(perNode && port.perNode))));
    if (keeper)
      throw refusal(
        `Service ${service} needs host port ${port.port}, which ${keeper.claim}.`,
        "Free the port, or publish another.",
      );
    return users.flatMap(({ holder, afterwards }) =>
      holder && has(holder.ports) && !has(afterwards) ? { holder, port: port.port } : [],
    );
  });

const clash = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port && a.protocol === b.protocol && (covers(a.address, b.address) || covers(b.address, a.address));

/** A renamed database is a new service on the volume of one that gives it up. A stopped holder could be started again. */
export function dataHandovers(goal: Goal, world: Writers, leaving: ReadonlySet<string>): Handover[] {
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
      .filter(({ service }) => service !== workload.name && leaving.has(service) && !keeps(service, source))
      .filter(() => !writers.some((own) => own.service === workload.name && isLive(own)))
      .map((holder) => ({
        holder,
        forData: true,
        note: `${holder.name} stops first, because two containers at once could corrupt ${source}.`,
      }));
  });
}
