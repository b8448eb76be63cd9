import { allDone } from "../model/data.ts";
import type { Resources } from "../model/definition.ts";
import { failure, messageOf, refusal } from "../model/errors.ts";
import { currentRevision, type History } from "../model/history.ts";
import type { ResourceStep } from "../model/plan.ts";
import { isLive, type Replica } from "../model/replica.ts";
import type { Workload } from "../model/workload.ts";
import { type Inspection, inspect, isReplicaOf, type Listing, listReplicas, nameOf } from "./containers.ts";
import type { Host } from "./host.ts";
import { restartReplica, stopReplica } from "./lifecycle.ts";
import type { Network } from "./network-difference.ts";
import { createResources } from "./resources.ts";
import { templateOf } from "./template.ts";

/** A network can be replaced only when all its containers have left, and we move only the project's own. */
export function refuseStrangersOn(network: string, project: string, containers: readonly Listing[]): void {
  const stranger = containers.find(
    (container) =>
      container.State === "running" &&
      container.NetworkSettings.Networks?.[network] &&
      !isReplicaOf(project, container),
  );
  if (!stranger) return;
  throw refusal(
    `Network ${network} has changed, but container ${nameOf(stranger)}, which is not one of the project's, is on it.`,
    "Disconnect that container, or give the network a new name.",
  );
}

/** Another project may have been given its subnet meanwhile. Any other is better than containers that cannot start. */
async function recreate({ engine }: Host, network: Network): Promise<void> {
  const create = (IPAM: Network["IPAM"]): Promise<void> =>
    engine.post("/networks/create", { body: { ...network, IPAM, CheckDuplicate: true } });
  await create(network.IPAM).catch(() => create({ ...network.IPAM, Config: [] }));
}

/** A stopped container keeps the network's name, and this ties it to the new ID. */
async function rejoin({ engine }: Host, network: string, container: Inspection): Promise<void> {
  const path = `/networks/${network}`;
  const EndpointConfig = templateOf(container, undefined).Endpoints[network];
  const Aliases = container.NetworkSettings.Networks?.[network]?.Aliases;
  const connect = (more: object): Promise<void> =>
    engine.post(`${path}/connect`, {
      body: { Container: container.Id, EndpointConfig: { ...EndpointConfig, Aliases, ...more } },
    });
  await engine.post(`${path}/disconnect`, { body: { Container: container.Id, Force: true } }).catch(() => {});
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
  const path = `/networks/${step.name}`;
  const old = await engine.get<Network>(path);
  const members = (await listReplicas(host)).filter((replica) => replica.networks[step.name]);
  const containers = (await Promise.all(members.map(({ id }) => inspect(engine, id)))).filter(
    (found) => found !== undefined,
  );
  const workloadOf = (replica: Replica): Workload | undefined =>
    currentRevision(history.services[replica.service])?.workload;
  const live = members.filter(isLive);
  emit({ type: "progress", text: `replacing network ${step.name}` });

  let complaint: unknown;
  try {
    await allDone(live.map((replica) => stopReplica(host, replica, { workload: workloadOf(replica) })));
    await engine.delete(path);
    await createResources(host, resources, [step], image).catch(async (error) => {
      await recreate(host, old);
      throw error;
    });
  } catch (error) {
    complaint = error;
  }
  // One container that cannot join must not keep the others stopped.
  await allDone(containers.map((container) => rejoin(host, step.name, container)))
    .finally(() => allDone(live.map((replica) => restartReplica(host, replica, workloadOf(replica)))))
    .catch((error) => {
      throw failure(`Not all containers of network ${step.name} run on it again. ${messageOf(complaint ?? error)}`);
    });
  if (complaint)
    throw failure(
      `Network ${step.name} could not be replaced, and its containers run as before. ${messageOf(complaint)}`,
    );
}
