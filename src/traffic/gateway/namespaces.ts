// A Service answers in other namespaces because its gateway is on their networks too, under its qualified names alone.
// That takes no further network, touches no pod, and is state in the engine.

import {
  connectNetwork,
  disconnectNetwork,
  type Engine,
  EngineError,
  inspectContainer,
  inspectNetwork,
  listContainers,
  toForeign,
} from "#docker";
import {
  COMPOSE_LABEL,
  type Emit,
  type ForeignContainer,
  LABEL,
  type Labels,
  serviceDnsNames,
  serviceNameOf,
} from "#model";
import { allDone, messageOf, unique } from "#util";

/** The first API version in which a network can be kept from becoming the default route, which would move published ports. */
const GATEWAY_PRIORITY_API = 48;

interface Linking {
  readonly engine: Engine;
  readonly project: string;
  readonly emit: Emit;
}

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

async function invite({ engine, emit }: Linking, gateway: ForeignContainer, namespace: string): Promise<void> {
  const { id, project = "", labels } = gateway;
  const [service = "", network] = [serviceOf(labels), networkOf(namespace)];
  const Aliases = serviceDnsNames(service, project).filter((name) => name !== service);
  const GwPriority = engine.api >= GATEWAY_PRIORITY_API ? -1 : undefined;
  await connectNetwork(engine, network, id, { Aliases, GwPriority }).catch(async (error) => {
    if (!(error instanceof EngineError)) throw error;
    // The other namespace's own command may be doing the same, or removing the gateway or the network.
    const [now, exists] = await Promise.all([inspectContainer(engine, id), inspectNetwork(engine, network)]);
    if (exists && now?.State.Running && !now.NetworkSettings.Networks?.[network])
      emit({
        type: "warning",
        text: `${service}.${project} does not resolve in namespace ${namespace}: ${error.message}`,
      });
  });
}

/**
 * Makes the namespace's Services known in all others, and theirs in it. With `only`, just that one gateway joins.
 * A network that a Compose project of the same name shares is left alone. So is a gateway that is stopped: the engine
 * would let it join a network that has just gone, and could then not start it.
 */
export async function linkNamespace(context: Linking, only?: string): Promise<void> {
  const { engine, project: own } = context;
  const containers = (await listContainers(engine)).map(toForeign);
  const gateways = containers.filter(({ id, live, labels }) => live && serviceOf(labels) && (only ?? id) === id);
  const namespaces = unique([own, ...containers.filter(isOfManifest).flatMap(({ project }) => project ?? [])]).filter(
    (name) => !containers.some((one) => one.project === name && isOfCompose(one)),
  );
  await allDone(
    gateways.map(async (gateway) => {
      const { project, networks } = gateway;
      for (const other of namespaces.filter((name) => name !== project && [name, project].includes(own)))
        if (!networks[networkOf(other)]) await invite(context, gateway, other);
    }),
  );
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
