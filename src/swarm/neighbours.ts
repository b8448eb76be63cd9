// What else may write to the project's data: the tasks of other services, and plain containers on the manager.
import type { Stranger } from "../model/replica.ts";
import type { Service, Task } from "./api.ts";
import type { Cluster } from "./cluster.ts";
import { STACK_LABEL } from "./labels.ts";
import type { ServiceFacts } from "./plan.ts";
import { containerOf } from "./tasks.ts";

export interface Neighbours {
  readonly strangers: readonly Stranger[];
  /** Those on the manager. It cannot list the other nodes'. */
  readonly volumes: readonly string[];
}

export async function findNeighbours(
  { engine, containers }: Cluster,
  services: readonly Pick<ServiceFacts, "template" | "data" | "home">[],
  others: readonly Service[],
): Promise<Neighbours> {
  const sources = services
    .flatMap(({ template }) => containerOf(template.spec.TaskTemplate).mounts)
    .flatMap(({ source }) => source || []);
  if (sources.length === 0) return { strangers: [], volumes: [] };
  const near = others.filter(({ Spec }) =>
    containerOf(Spec.TaskTemplate).mounts.some(({ source }) => sources.includes(source)),
  );
  // A filter by service fails as a whole if one of them has just been removed.
  const filters = { "desired-state": ["running"] };
  const [tasks, plain, { Volumes }, { Swarm }] = await Promise.all([
    near.length > 0 ? engine.get<Task[]>("/tasks", { filters }) : [],
    containers(),
    engine.get<{ Volumes: { Name: string }[] | null }>("/volumes"),
    engine.get<{ Swarm: { NodeID: string } }>("/info"),
  ]);
  // Local data of the same name on another node is other data.
  const on = (node: string | undefined, stranger: Stranger): Stranger => ({
    ...stranger,
    mounts: stranger.mounts.filter(
      ({ source }) => (services.find(({ data }) => data.includes(source))?.home ?? node) === node,
    ),
  });
  const foreign = tasks.flatMap((task) => {
    const service = near.find(({ ID }) => ID === task.ServiceID);
    if (!service) return [];
    const { Name: name, Labels: labels = {} } = service.Spec;
    const project = labels[STACK_LABEL.namespace];
    return on(task.NodeID, {
      ...containerOf(task.Spec),
      id: task.ID,
      name,
      project,
      labels,
      live: true,
      ports: [],
      networks: {},
    });
  });
  const local = plain.filter(({ labels }) => !labels[STACK_LABEL.task]).map((container) => on(Swarm.NodeID, container));
  return { strangers: [...foreign, ...local], volumes: (Volumes ?? []).map(({ Name }) => Name) };
}
