// Reads a project's part of a Swarm.

import { inspectService, listNodes, listServices, listTasks, tolerate } from "#docker";
import { STACK_LABEL, type SwarmNode, type SwarmService, serviceName, stackLabel, type Task } from "#model";
import type { Host } from "#targets/shared/target";

/** A service with its tasks, at one moment. */
export interface Observed {
  /** Its name in the project. */
  readonly name: string;
  readonly service: SwarmService;
  readonly tasks: readonly Task[];
  readonly nodes: readonly SwarmNode[];
}

export async function observeAll({ engine, project }: Host): Promise<Observed[]> {
  const stack = { label: [stackLabel(project)] };
  const [services, tasks, nodes] = await Promise.all([
    listServices(engine, stack),
    listTasks(engine, stack),
    listNodes(engine),
  ]);
  const prefix = serviceName(project, "");
  return services
    .filter(({ Spec }) => Spec.Name.startsWith(prefix))
    .map((service) => ({
      name: service.Spec.Name.slice(prefix.length),
      service,
      tasks: tasks.filter((task) => task.ServiceID === service.ID),
      nodes,
    }));
}

export async function observeService({ engine, project }: Host, name: string): Promise<Observed | undefined> {
  const service = await inspectService(engine, serviceName(project, name));
  if (service?.Spec.Labels?.[STACK_LABEL.namespace] !== project) return undefined;
  const [tasks, nodes] = await Promise.all([
    listTasks(engine, { service: [service.ID] }).catch(tolerate(404)),
    listNodes(engine),
  ]);
  return tasks && { name, service, tasks, nodes };
}
