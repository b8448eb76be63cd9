// Finds and records the node that has a service's local data, and creates its folders there.
// A volume outlives `down` and the history, and a manager cannot list other nodes' volumes. So a config says where it is.

import {
  createContainer,
  createSwarmObject,
  engineInfo,
  listSwarmObjects,
  listVolumes,
  pathExists,
  removeContainer,
  tolerate,
} from "#docker";
import { SWARM_LABEL } from "#model";
import type { Host } from "#targets/shared/target";
import type { SwarmFacts } from "../plan.ts";
import { choosePlacements, recordName, type Topology, type VolumeUser } from "./placement.ts";

export async function findPlacements(
  { engine, project }: Host,
  users: readonly VolumeUser[],
  { nodes, running }: Pick<Topology, "nodes" | "running">,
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
  const global = named("global");
  const bound = users.map((user) => ({ ...user, data: user.data.filter((one) => !global.includes(one)) }));
  const self = info.Swarm?.NodeID ?? "";
  return choosePlacements(bound, { project, nodes, running, records, self, here: named("local") });
}

export async function recordPlacement({ engine, project }: Host, data: string, node: string): Promise<void> {
  const Labels = { [SWARM_LABEL.data]: data, [SWARM_LABEL.dataFor]: project, [SWARM_LABEL.node]: node };
  const body = { Name: recordName(project, data), Labels, Data: Buffer.from(node).toString("base64") };
  await createSwarmObject(engine, "config", body);
}

/** Compose creates the missing folder of a bind mount, and Swarm does not. We can, on the node that we talk to. */
export async function createHostPaths({ engine }: Host, { goal, dataNode }: SwarmFacts): Promise<void> {
  const Binds = (goal.workload.definition.volumes ?? [])
    .filter(({ type, bind }) => type === "bind" && bind && bind.create_host_path !== false)
    .map(({ source }, index) => `${source}:/orchestrate-${index}:ro`);
  if (!dataNode || !goal.pinned || Binds.length === 0) return;
  if ((await engineInfo(engine)).Swarm?.NodeID !== dataNode) return;
  const body = { Image: goal.pinned.imageId, Entrypoint: ["-"], HostConfig: { Binds, NetworkMode: "none" } };
  const id = await createContainer(engine, body).catch(tolerate(404));
  // Reading a path in a container mounts its folders, so it need not run.
  if (id) await pathExists(engine, id, "/").finally(() => removeContainer(engine, id, true));
}
