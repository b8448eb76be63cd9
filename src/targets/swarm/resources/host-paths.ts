import { pathExists } from "#docker/archive";
import { createContainer, removeContainer } from "#docker/containers";
import { tolerate } from "#docker/engine";
import { engineInfo } from "#docker/swarm";
import type { Cluster } from "../cluster.ts";
import type { SwarmFacts } from "../plan.ts";

/** Compose creates the missing folder of a bind mount, and Swarm does not. We can, on the node that we talk to. */
export async function createHostPaths({ engine }: Cluster, { goal, dataNode }: SwarmFacts): Promise<void> {
  const Binds = (goal.workload.definition.volumes ?? [])
    .filter(({ type, bind }) => type === "bind" && bind && bind.create_host_path !== false)
    .map(({ source }, index) => `${source}:/orchestrate-${index}:ro`);
  if (!dataNode || !goal.pinned || Binds.length === 0) return;
  if ((await engineInfo(engine)).Swarm?.NodeID !== dataNode) return;
  const body = { Image: goal.pinned.imageId, Entrypoint: ["-"], HostConfig: { Binds, NetworkMode: "none" } };
  const id = await createContainer(engine, body).catch(tolerate(404));
  // Looking into a container mounts its folders, so it need not run.
  if (id) await pathExists(engine, id, "/").finally(() => removeContainer(engine, id, true));
}
