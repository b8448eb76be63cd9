// A network that a container was joined to by `docker network connect` passes on to its successors.

import { connectNetwork, inspectNetwork } from "#docker";
import { COMPOSE_LABEL, type Container, isLive, type JoinedNetwork, type Replica, type ReplicaRef } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import type { Host } from "#targets/shared/target";
import { isGuestOn } from "#traffic/gateway/namespaces";
import { networkHolder } from "../pods/members.ts";
import { FENCE } from "./fence.ts";

/** `declared` are the networks of the file that it was made from. Where that is unknown, Compose's aliases tell. */
export function joinedByHand(container: Container, declared: readonly string[] | undefined): JoinedNetwork[] {
  const { Id, Name, Config, HostConfig, NetworkSettings } = container;
  const composeAliases = [Name.slice(1), Config.Labels[COMPOSE_LABEL.service] ?? ""];
  return Object.entries(NetworkSettings.Networks ?? {}).flatMap(([name, { Aliases, IPAMConfig, NetworkID }]) => {
    const fromFile = declared?.includes(name) ?? composeAliases.every((alias) => Aliases?.includes(alias));
    const primary = [name, NetworkID, name === "bridge" && "default"].includes(HostConfig.NetworkMode);
    const ours = name === FENCE || isAdmissionNetwork(Config.Labels[COMPOSE_LABEL.project], name);
    if (fromFile || primary || ours || isGuestOn(name, Config.Labels)) return [];
    const aliases = (Aliases ?? []).filter((alias) => alias !== Id.slice(0, 12));
    return { name, aliases, ipv4: IPAMConfig?.IPv4Address || undefined, ipv6: IPAMConfig?.IPv6Address || undefined };
  });
}

/** A replica with no predecessor joins the networks that all the others are on, and the engine picks its address. */
export function networksFor(predecessor: Replica | undefined, others: readonly Replica[]): readonly JoinedNetwork[] {
  if (predecessor) return predecessor.joined ?? [];
  const live = others.filter(isLive);
  return (live[0]?.joined ?? [])
    .filter(({ name }) => live.every(({ networks }) => networks[name]))
    .map(({ name, aliases }) => ({ name, aliases }));
}

export async function joinNetworks(host: Host, replica: ReplicaRef, networks: readonly JoinedNetwork[]): Promise<void> {
  const holder = networks.length > 0 ? await networkHolder(host, replica.id) : undefined;
  // On the host's network or another container's, it can have no other.
  if (!holder || /^(host$|none$|container:)/.test(holder.HostConfig.NetworkMode)) return;
  for (const { name, aliases, ipv4, ipv6 } of networks) {
    // A stopped predecessor still lists a network that has been removed, which would keep this one from starting.
    if (!(await inspectNetwork(host.engine, name))) continue;
    const IPAMConfig = ipv4 || ipv6 ? { IPv4Address: ipv4, IPv6Address: ipv6 } : undefined;
    await connectNetwork(host.engine, name, holder.Id, { Aliases: aliases, IPAMConfig });
  }
}
