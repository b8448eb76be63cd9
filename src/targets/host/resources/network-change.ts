import {
  connectNetwork,
  containerName,
  createNetwork,
  disconnectNetwork,
  inspectContainer,
  inspectNetwork,
  removeNetwork,
} from "#docker";
import type {
  Container,
  EndpointConfig,
  History,
  ListedContainer,
  Network,
  Replica,
  ResourceStep,
  Resources,
  Workload,
} from "#model";
import { currentWorkload, isLive, isOneOff } from "#model";
import type { Host } from "#targets/shared/target";
import { allDone, failure, messageOf, refusal } from "#util";
import { templateOf } from "../containers/template.ts";
import { restartReplica, stopReplica } from "../replicas/lifecycle.ts";
import { isReplicaOf, listReplicas } from "../replicas/list.ts";
import { createResources } from "./networks-and-volumes.ts";

/** A network can be replaced only when all its containers have left, and we move only the project's own. */
export function refuseForeignContainersOn(
  network: string,
  project: string,
  containers: readonly ListedContainer[],
): void {
  const foreign = containers.find(
    (container) =>
      container.State === "running" &&
      container.NetworkSettings.Networks?.[network] &&
      !isReplicaOf(project, container),
  );
  if (!foreign) return;
  if (isOneOff({ labels: foreign.Labels }))
    throw refusal(
      `Network ${network} has changed, but the one-off container ${containerName(foreign)} is on it.`,
      "Wait for it to end, or stop it.",
    );
  throw refusal(
    `Network ${network} has changed, but container ${containerName(foreign)}, which is not one of the project's, is on it.`,
    "Disconnect that container, or give the network a new name.",
  );
}

/** Another project may have been given its subnet meanwhile. Any other is better than containers that cannot start. */
async function recreate({ engine }: Host, network: Network): Promise<void> {
  const create = (IPAM: Network["IPAM"]): Promise<string> => createNetwork(engine, { ...network, IPAM });
  await create(network.IPAM).catch(() => create({ ...network.IPAM, Config: [] }));
}

/** A stopped container keeps the network's name, and this connects it to the new ID. */
async function rejoin({ engine }: Host, network: string, container: Container): Promise<void> {
  const endpoint = templateOf(container, undefined).Endpoints[network];
  const Aliases = container.NetworkSettings.Networks?.[network]?.Aliases;
  const connect = (more: EndpointConfig): Promise<void> =>
    connectNetwork(engine, network, container.Id, { ...endpoint, Aliases, ...more });
  await disconnectNetwork(engine, network, container.Id).catch(() => {});
  // An address outside the new subnet belongs to a service that is about to be replaced.
  await connect({}).catch(() => connect({ IPAMConfig: null }));
}

/** Stops the network's containers, replaces it, and starts them again on the new one, or on the old if that fails. */
export async function replaceNetwork(
  host: Host,
  step: ResourceStep,
  resources: Resources,
  image: string,
  history: History,
): Promise<void> {
  const { engine, emit } = host;
  const old = await inspectNetwork(engine, step.name);
  if (!old) throw failure(`Network ${step.name} was removed meanwhile.`, "Deploy again.");
  const members = (await listReplicas(host)).filter((replica) => replica.networks[step.name]);
  const inspected = await Promise.all(members.map(({ id }) => inspectContainer(engine, id)));
  const containers = inspected.filter((container) => container !== undefined);
  const workloadOf = (replica: Replica): Workload | undefined => currentWorkload(history.services[replica.service]);
  const live = members.filter(isLive);
  emit({ type: "progress", text: `replacing network ${step.name}` });

  let replaceError: unknown;
  try {
    await allDone(live.map((replica) => stopReplica(host, replica, { workload: workloadOf(replica) })));
    await removeNetwork(engine, step.name);
    await createResources(host, resources, [step], image).catch(async (error) => {
      await recreate(host, old);
      throw error;
    });
  } catch (error) {
    replaceError = error;
  }
  // One container that cannot join must not keep the others stopped.
  await allDone(containers.map((container) => rejoin(host, step.name, container)))
    .finally(() => allDone(live.map((replica) => restartReplica(host, replica, workloadOf(replica)))))
    .catch((error) => {
      throw failure(`Not all containers of network ${step.name} run on it again. ${messageOf(replaceError ?? error)}`);
    });
  if (replaceError)
    throw failure(
      `Network ${step.name} could not be replaced, and its containers run as before. ${messageOf(replaceError)}`,
    );
}
