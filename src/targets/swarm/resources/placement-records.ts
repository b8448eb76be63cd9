// A volume outlives `down` and the history, and a manager cannot list other nodes' volumes. So a config says where it is.

import { createSwarmObject, engineInfo, listSwarmObjects } from "#docker/swarm";
import { listVolumes } from "#docker/volumes";
import type { SwarmNode } from "#model/engine-api";
import type { Cluster, Observed } from "../cluster.ts";
import { SWARM_LABEL } from "../labels.ts";
import { choosePlacements, recordName, type VolumeUser } from "./placement.ts";

export async function findPlacements(
  { engine, project }: Cluster,
  users: readonly VolumeUser[],
  nodes: readonly SwarmNode[],
  running: readonly Observed[],
): Promise<Map<string, string>> {
  if (users.every(({ data }) => data.length === 0)) return new Map();
  const [info, volumes, configs] = await Promise.all([
    engineInfo(engine),
    listVolumes(engine),
    listSwarmObjects(engine, "config", { label: [SWARM_LABEL.data] }),
  ]);
  const records = new Map(configs.map(({ Spec }) => [Spec.Name, Spec.Labels?.[SWARM_LABEL.node] ?? ""]));
  const named = (scope: string): string[] => volumes.flatMap((one) => (one.Scope === scope ? one.Name : []));
  // An external volume's driver is not in the file.
  const bound = users.map((user) => ({
    ...user,
    data: user.data.filter((one) => !named("global").includes(one)),
  }));
  return choosePlacements(bound, {
    project,
    nodes,
    running,
    records,
    self: info.Swarm?.NodeID ?? "",
    here: named("local"),
  });
}

export async function recordPlacement({ engine, project }: Cluster, data: string, node: string): Promise<void> {
  const Labels = { [SWARM_LABEL.data]: data, [SWARM_LABEL.dataFor]: project, [SWARM_LABEL.node]: node };
  const body = { Name: recordName(project, data), Labels, Data: Buffer.from(node).toString("base64") };
  await createSwarmObject(engine, "config", body);
}
