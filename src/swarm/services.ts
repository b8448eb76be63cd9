// Creating, updating and removing one service.
import { EngineError, tolerate } from "../docker/engine.ts";
import { pause } from "../docker/pause.ts";
import { DEFAULT_GRACE_MS } from "../model/workload.ts";
import { NS_PER_MS, type ServiceSpec } from "./api.ts";
import { type Cluster, listNodes, listTasks, type Observed, observe } from "./cluster.ts";
import { registryHeaders } from "./credentials.ts";
import { listObjects, objectsIn, withObjectIds } from "./files.ts";
import { activeTasks } from "./tasks.ts";

export const POLL_MS = 200;
/** Beyond its grace period, for a node to report that a task has stopped. */
const REPORT_MS = 30_000;

/**
 * Gives Swarm the specification that `write` makes of the service as it is now, if it makes one.
 * Swarm's updater writes to the service too, so losing a race against it is ordinary.
 */
export async function submit(
  cluster: Cluster,
  name: string,
  write: (observed: Observed | undefined) => ServiceSpec | undefined,
): Promise<void> {
  for (;;) {
    const observed = await observe(cluster, name);
    const spec = write(observed);
    if (!spec) return;
    const container = spec.TaskTemplate.ContainerSpec;
    const [objects, headers] = await Promise.all([
      listObjects(cluster, objectsIn(container)),
      registryHeaders(cluster, container.Image),
    ]);
    const body = { ...spec, TaskTemplate: { ...spec.TaskTemplate, ContainerSpec: withObjectIds(container, objects) } };
    const path = observed ? `/services/${observed.service.ID}/update` : "/services/create";
    try {
      return await cluster.engine.post(path, { body, headers, query: { version: observed?.service.Version.Index } });
    } catch (error) {
      if (!(error instanceof EngineError && /out of sequence/.test(error.message))) throw error;
    }
  }
}

/** Returns once its tasks have stopped. Never a volume. */
export async function removeService(cluster: Cluster, observed: Observed): Promise<void> {
  const { ID, Spec } = observed.service;
  await cluster.engine.delete(`/services/${ID}`).catch(tolerate(404));
  const grace = Spec.TaskTemplate.ContainerSpec.StopGracePeriod;
  const deadline = Date.now() + (grace === undefined ? DEFAULT_GRACE_MS : grace / NS_PER_MS) + REPORT_MS;
  while (Date.now() < deadline) {
    const [all, nodes] = await Promise.all([listTasks(cluster), listNodes(cluster.engine)]);
    const tasks = all.filter((task) => task.ServiceID === ID && task.NodeID);
    if (activeTasks({ ...observed, tasks, nodes }).length === 0) return;
    await pause(POLL_MS, cluster.signal);
  }
  cluster.emit({ type: "warning", service: observed.name, text: "A node has not confirmed that its tasks stopped." });
}
