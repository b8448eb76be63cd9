// A Service answers in other namespaces because its gateway is on their networks too, under its qualified names alone.
// That takes no further network, touches no pod, and is state in the engine.

import {
  connectNetwork,
  disconnectNetwork,
  type Engine,
  inspectContainer,
  listContainers,
  listNetworks,
  toForeign,
} from "#docker";
import { COMPOSE_LABEL, type ForeignContainer, LABEL, type Labels, serviceDnsNames, serviceNameOf } from "#model";
import { messageOf, unique } from "#util";

/** The first API version in which a network can be kept from becoming the default route, which would move published ports. */
const GATEWAY_PRIORITY_API = 48;

const networkOf = (namespace: string): string => `${namespace}_default`;

const LONGEST_DNS_LABEL = 63;

/** A gateway's lookup of a bare name could be answered from another namespace's network. */
export const onOwnNetwork = (name: string, namespace: string): string =>
  networkOf(namespace).length > LONGEST_DNS_LABEL ? name : `${name}.${networkOf(namespace)}`;

const serviceOf = (labels: Labels): string | undefined => serviceNameOf(labels[LABEL.gatewayFor] ?? "");

/** Whether a container is on that network only to be found from another namespace. */
export const isGuestOn = (network: string, labels: Labels): boolean =>
  Boolean(serviceOf(labels)) &&
  network.endsWith("_default") &&
  network !== networkOf(labels[COMPOSE_LABEL.project] ?? "");

const isOfManifest = ({ labels }: ForeignContainer): boolean => Boolean(labels[LABEL.pod] ?? serviceOf(labels));

const isOfCompose = (container: ForeignContainer): boolean =>
  !isOfManifest(container) && container.labels[COMPOSE_LABEL.oneOff] === "False";

async function invite(engine: Engine, { id, project = "", labels }: ForeignContainer, network: string): Promise<void> {
  const Aliases = serviceDnsNames(serviceOf(labels) ?? "", project).filter((name) => name.includes("."));
  const GwPriority = engine.api >= GATEWAY_PRIORITY_API ? -1 : undefined;
  await connectNetwork(engine, network, id, { Aliases, GwPriority }).catch(async (error) => {
    // The other namespace's own command may be doing the same, or removing the gateway or the network.
    if (/not found|No such|marked for removal/i.test(messageOf(error))) return;
    const now = await inspectContainer(engine, id);
    if (now && !now.NetworkSettings.Networks?.[network]) throw error;
  });
}

/**
 * Makes the namespace's Services known in all others, and theirs in it. With `only`, just that one gateway joins.
 * A network that a Compose project of the same name shares is left alone.
 */
export async function linkNamespace(engine: Engine, namespace: string, only?: string): Promise<void> {
  const containers = (await listContainers(engine)).map(toForeign);
  const gateways = containers.filter(({ id, labels }) => serviceOf(labels) && (only ?? id) === id);
  const all = unique([namespace, ...containers.filter(isOfManifest).flatMap(({ project }) => project ?? [])]);
  if (all.length === 1) return;
  // The engine lets a container that is stopped join a network that does not exist, and then cannot start it.
  const networks = (await listNetworks(engine, { name: all.map(networkOf) })).map(({ Name }) => Name);
  const isOpen = (name: string): boolean =>
    networks.includes(networkOf(name)) && !containers.some((one) => one.project === name && isOfCompose(one));
  for (const other of all.filter(isOpen))
    for (const gateway of gateways) {
      const concerns = gateway.project !== other && [gateway.project, other].includes(namespace);
      if (concerns && !gateway.networks[networkOf(other)]) await invite(engine, gateway, networkOf(other));
    }
}

/** Frees the namespace's network. A stopped gateway that still listed it could not start again. */
export async function unlinkNamespace(engine: Engine, namespace: string): Promise<void> {
  const network = networkOf(namespace);
  for (const { id, labels, networks } of (await listContainers(engine)).map(toForeign))
    if (networks[network] && isGuestOn(network, labels))
      await disconnectNetwork(engine, network, id).catch((error) => {
        if (!/not found|No such|marked for removal|is not connected/i.test(messageOf(error))) throw error;
      });
}
