// Admission is membership of a gateway's network. It is state in the engine, so it holds whatever restarts.

import { connectNetwork, disconnectNetwork, inspectNetwork, removeNetwork, tolerate } from "#docker";
import type { Container, Replica, ReplicaRef, ServiceRecord } from "#model";
import { gatewayFor, hasWorked, isCanary, isLive, isReady, LABEL, podAlias, podsDnsName, revisionOf } from "#model";
import { ownAdmissionNetworks, servicesBehind } from "#plan/admission";
import { isSettled } from "#plan/changes";
import { allDone, messageOf } from "#util";
import type { RouterContext } from "../routers.ts";
import { CANARY_ALIAS } from "./layout.ts";

type Members = Pick<RouterContext, "engine" | "networkHolder">;

export const addressOn = (network: string, container: Container | undefined): string | undefined =>
  container?.NetworkSettings.Networks?.[network]?.IPAddress || undefined;

const isOn = (network: string, { NetworkSettings }: Container): boolean => network in (NetworkSettings.Networks ?? {});

/** The names by which the gateway looks the replica up. */
function aliasesOf(service: string, { Config }: Container): string[] {
  const pod = Config.Labels[LABEL.pod];
  if (isCanary({ labels: Config.Labels })) return [CANARY_ALIAS];
  return pod ? [podsDnsName(service), podAlias(pod)] : [service];
}

export async function join(
  { engine, networkHolder }: Members,
  service: string,
  { id }: ReplicaRef,
  networks: readonly string[],
): Promise<void> {
  const holder = networks.length > 0 ? await networkHolder(id) : undefined;
  if (!holder || /^(host$|none$|container:)/.test(holder.HostConfig.NetworkMode)) return;
  for (const network of networks.filter((name) => !isOn(name, holder))) {
    await connectNetwork(engine, network, holder.Id, { Aliases: aliasesOf(service, holder) }).catch(async (error) => {
      // A call that is sent again meets its own work. And a gateway that never came to be has no network.
      const now = await networkHolder(id);
      if (now && !addressOn(network, now) && (await inspectNetwork(engine, network))) throw error;
    });
  }
}

export async function leave(
  { engine, networkHolder }: Members,
  { id }: ReplicaRef,
  networks: readonly string[],
): Promise<void> {
  const holder = networks.length > 0 ? await networkHolder(id) : undefined;
  for (const network of networks)
    if (holder && isOn(network, holder))
      await disconnectNetwork(engine, network, holder.Id).catch((error) => {
        // Its own service's step may be removing it just now.
        if (!/No such container|marked for removal|is not connected/i.test(messageOf(error))) throw error;
      });
}

/** Whether a replica that no gateway has let in has passed all the same. If it is sick now, that is for a probe to say. */
const hasServed = (replica: Replica, project: readonly Replica[], record: ServiceRecord | undefined): boolean =>
  !project.some(({ id }) => id === replica.replaces) &&
  ((isSettled(record) && isLive(replica)) || (isReady(replica) && hasWorked(revisionOf(replica, record))));

/** The replicas behind the context's workload, which is a gateway. */
export function behind({ workload, plan }: RouterContext, project: readonly Replica[]): Replica[] {
  const services = servicesBehind(workload);
  return project.filter(({ service, id }) => services.includes(service) && !plan.evicts.some((one) => one.id === id));
}

/** Before a gateway starts, or takes on a deployment, the replicas that serve already join its network. */
export async function enrol(context: RouterContext): Promise<void> {
  const { workload, history, project } = context;
  const networks = ownAdmissionNetworks(project, workload);
  if (!gatewayFor(workload) || networks.length === 0) return;
  const replicas = await context.listReplicas();
  const serving = behind(context, replicas).filter((one) => hasServed(one, replicas, history.services[one.service]));
  const outside = serving.filter((one) => networks.some((network) => !one.networks[network]));
  await allDone(outside.map((replica) => join(context, replica.service, replica, networks)));
}

/** A container that still listed the network could not start again. */
export async function removeGatewayNetworks(context: RouterContext): Promise<void> {
  const networks = ownAdmissionNetworks(context.project, context.workload);
  const members = (await context.listReplicas()).filter((one) => networks.some((network) => one.networks[network]));
  await allDone(members.map((member) => leave(context, member, networks)));
  for (const network of networks) await removeNetwork(context.engine, network).catch(tolerate(400, 403, 404, 409));
}
