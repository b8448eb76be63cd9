import { createNetwork, listNetworks, tolerate } from "#docker";
import type { Network, NetworkDefinition, NetworkRequest, Workload } from "#model";
import { STACK_LABEL, SWARM_LABEL } from "#model";
import type { Host } from "#targets/shared/target";
import { digest, messageOf, refusal, subnetsOverlap } from "#util";
import { cannot } from "../translate/refusals.ts";

/** A bridge joins the containers of one host, and an overlay is the same thing across several. */
const settingsOf = ({ driver = "bridge", ipam, ...network }: NetworkDefinition): Omit<NetworkRequest, "Name"> => ({
  Driver: driver === "bridge" ? "overlay" : driver,
  Options: network.driver_opts,
  Internal: network.internal,
  Attachable: network.attachable,
  EnableIPv6: network.enable_ipv6,
  IPAM: ipam?.config && {
    Driver: ipam.driver,
    Config: ipam.config.map(({ subnet, gateway, ip_range }) => ({
      Subnet: subnet,
      Gateway: gateway,
      IPRange: ip_range,
    })),
  },
});

/** The networks that are still to be made. Refuses those that exist and do not fit. */
export async function missingNetworks(cluster: Host, workloads: readonly Workload[]): Promise<NetworkDefinition[]> {
  const existing = await listNetworks(cluster.engine);
  const missing = new Map<string, NetworkDefinition>();
  for (const { name: service, resources } of workloads) {
    for (const [key, network] of Object.entries(resources.networks ?? {})) {
      const { name, external } = network;
      const found = existing.find(({ Name }) => Name === name);
      const made = found?.Labels?.[SWARM_LABEL.network];
      if (!found && external) {
        const hint = `Create it: docker network create --driver overlay ${name}`;
        throw refusal(`Service ${service}: networks.${key} is external, and there is no network ${name}.`, hint);
      }
      if (!found) missing.set(name, network);
      else if (found.Scope !== "swarm") {
        const hint = `Remove it with \`docker network rm ${name}\`, or name an overlay network.`;
        throw cannot(service, `networks.${key}: ${name} exists on this node alone`, hint);
      } else if (!external && (made ? made !== digest(settingsOf(network)) : network.internal && !found.Internal)) {
        const hint = "Give it another name, and the services roll over to the new network.";
        throw cannot(service, `a change to networks.${key}, since ${name} exists`, hint);
      }
    }
  }
  refuseOverlaps([...missing.values()], existing);
  return [...missing.values()];
}

/** Swarm accepts a network whose subnet is taken, and then never gives a task on it an address. */
function refuseOverlaps(missing: readonly NetworkDefinition[], existing: readonly Network[]): void {
  const taken = existing
    .filter(({ Scope }) => Scope === "swarm")
    .flatMap(({ Name, IPAM }) => (IPAM.Config ?? []).map(({ Subnet = "" }) => ({ name: Name, subnet: Subnet })));
  for (const { name, ipam } of missing.filter(({ ipam }) => (ipam?.driver ?? "default") === "default")) {
    for (const { subnet = "" } of ipam?.config ?? []) {
      const other = taken.find((one) => subnetsOverlap(one.subnet, subnet));
      if (other) {
        const cause = `Network ${name}: its subnet ${subnet} overlaps ${other.subnet} of network ${other.name}.`;
        throw refusal(cause, "State another subnet, or none.");
      }
      taken.push({ name, subnet });
    }
  }
}

export async function createOverlay({ engine, project }: Host, network: NetworkDefinition): Promise<void> {
  const settings = settingsOf(network);
  const Labels = { ...network.labels, [STACK_LABEL.namespace]: project, [SWARM_LABEL.network]: digest(settings) };
  await createNetwork(engine, { Name: network.name, Scope: "swarm", Labels, ...settings })
    .catch(tolerate(409))
    .catch((error) => {
      throw refusal(`Network ${network.name} could not be created: ${messageOf(error)}`);
    });
}
