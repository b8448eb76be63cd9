// A volume outlives `down` and the history, and a manager cannot list other nodes' volumes. So a config says where it is.
import { tolerate } from "../docker/engine.ts";
import type { StoredObject, SwarmNode } from "./api.ts";
import type { Cluster, Observed } from "./cluster.ts";
import { chooseHomes, recordName, type Tenant } from "./homes.ts";
import { SWARM_LABEL } from "./labels.ts";

export async function findHomes(
  { engine, project }: Cluster,
  tenants: readonly Tenant[],
  nodes: readonly SwarmNode[],
  running: readonly Observed[],
): Promise<Map<string, string>> {
  if (tenants.every(({ data }) => data.length === 0)) return new Map();
  const [info, { Volumes }, configs] = await Promise.all([
    engine.get<{ Swarm: { NodeID: string } }>("/info"),
    engine.get<{ Volumes: { Name: string; Scope: string }[] | null }>("/volumes"),
    engine.get<StoredObject[]>("/configs", { filters: { label: [SWARM_LABEL.data] } }),
  ]);
  const records = new Map(configs.map(({ Spec }) => [Spec.Name, Spec.Labels?.[SWARM_LABEL.node] ?? ""]));
  const named = (scope: string): string[] => (Volumes ?? []).flatMap((one) => (one.Scope === scope ? one.Name : []));
  // An external volume's driver is not in the file.
  const bound = tenants.map((tenant) => ({
    ...tenant,
    data: tenant.data.filter((one) => !named("global").includes(one)),
  }));
  return chooseHomes(bound, { project, nodes, running, records, self: info.Swarm.NodeID, here: named("local") });
}

export async function recordHome({ engine, project }: Cluster, data: string, node: string): Promise<void> {
  const Labels = { [SWARM_LABEL.data]: data, [SWARM_LABEL.dataFor]: project, [SWARM_LABEL.node]: node };
  const body = { Name: recordName(project, data), Labels, Data: Buffer.from(node).toString("base64") };
  await engine.post("/configs/create", { body }).catch(tolerate(409));
}
