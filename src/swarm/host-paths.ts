import { tolerate } from "../docker/engine.ts";
import { isRecord } from "../model/data.ts";
import type { Cluster } from "./cluster.ts";
import type { ServiceFacts } from "./plan.ts";

/** Compose creates the missing folder of a bind mount, and Swarm does not. We can, on the node that we talk to. */
export async function createHostPaths({ engine }: Cluster, { goal, home }: ServiceFacts): Promise<void> {
  const Binds = (goal.workload.definition.volumes ?? [])
    .filter(({ type, bind }) => type === "bind" && isRecord(bind) && bind.create_host_path !== false)
    .map(({ source }, index) => `${source}:/orchestrate-${index}:ro`);
  if (!home || !goal.pinned || Binds.length === 0) return;
  if ((await engine.get<{ Swarm: { NodeID: string } }>("/info")).Swarm.NodeID !== home) return;
  const body = { Image: goal.pinned.imageId, Entrypoint: ["-"], HostConfig: { Binds, NetworkMode: "none" } };
  const created = await engine.post<{ Id: string }>("/containers/create", { body }).catch(tolerate(404));
  if (!created) return;
  try {
    // Looking into a container mounts its folders, so it need not run.
    await engine.bytes("HEAD", `/containers/${created.Id}/archive`, { query: { path: "/" } });
  } finally {
    // Its anonymous volumes are as new, like a mould's.
    await engine.delete(`/containers/${created.Id}`, { v: true });
  }
}
