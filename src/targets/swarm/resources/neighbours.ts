// What else may write to the project's data: the tasks of other services, and plain containers on the manager.

import { engineInfo, listContainers, listTasks, listVolumes, toForeign } from "#docker";
import { type ForeignContainer, type Mount, STACK_LABEL, type SwarmService } from "#model";
import type { Host } from "#targets/shared/target";
import type { SwarmFacts, SwarmWorld } from "../plan.ts";
import { taskContainer } from "../tasks.ts";

/** `volumes` are those on the manager, which cannot list the other nodes'. */

export async function findNeighbours(
  { engine }: Host,
  services: readonly Pick<SwarmFacts, "template" | "data" | "dataNode">[],
  others: readonly SwarmService[],
): Promise<Pick<SwarmWorld, "foreignContainers" | "volumes">> {
  const sources = services
    .flatMap(({ template }) => taskContainer(template.spec.TaskTemplate).mounts)
    .flatMap(({ source }) => source || []);
  if (sources.length === 0) return { foreignContainers: [], volumes: [] };
  const near = others.filter(({ Spec }) =>
    taskContainer(Spec.TaskTemplate).mounts.some(({ source }) => sources.includes(source)),
  );
  // A filter by service fails as a whole if one of them has just been removed.
  const filters = { "desired-state": ["running"] };
  const [tasks, plain, volumes, { Swarm }] = await Promise.all([
    near.length > 0 ? listTasks(engine, filters) : [],
    listContainers(engine),
    listVolumes(engine),
    engineInfo(engine),
  ]);
  // Local data of the same name on another node is other data.
  const isOn = (node: string | undefined, { source }: Mount): boolean =>
    (services.find(({ data }) => data.includes(source))?.dataNode ?? node) === node;
  const onNode = (node: string | undefined, container: ForeignContainer): ForeignContainer => ({
    ...container,
    mounts: container.mounts.filter((mount) => isOn(node, mount)),
  });
  const foreign = tasks.flatMap((task) => {
    const service = near.find(({ ID }) => ID === task.ServiceID);
    if (!service) return [];
    const { Name: name, Labels: labels = {} } = service.Spec;
    const owner = { name, project: labels[STACK_LABEL.namespace], labels };
    const container = { ...taskContainer(task.Spec), id: task.ID, ...owner, live: true, ports: [], networks: {} };
    return onNode(task.NodeID, container);
  });
  const local = plain
    .map(toForeign)
    .filter(({ labels }) => !labels[STACK_LABEL.task])
    .map((container) => onNode(Swarm?.NodeID, container));
  return { foreignContainers: [...foreign, ...local], volumes: volumes.map(({ Name }) => Name) };
}
