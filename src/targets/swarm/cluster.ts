// Reads a project's part of a Swarm.

import { type Engine, inspectService, listNodes, listServices, listTasks, tolerate } from "#docker";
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

export const observeAll = async ({ engine, project }: Host): Promise<Observed[]> =>
  (await observeStacks(engine, stackLabel(project))).get(project) ?? [];

/** The services that have the label, by their stack. */
export async function observeStacks(engine: Engine, label: string): Promise<Map<string, Observed[]>> {
  const stack = { label: [label] };
  const [services, tasks, nodes] = await Promise.all([
    listServices(engine, stack),
    listTasks(engine, stack),
    listNodes(engine),
  ]);
  const stacks = new Map<string, Observed[]>();
  for (const service of services) {
    const project = service.Spec.Labels?.[STACK_LABEL.namespace] ?? "";
    const prefix = serviceName(project, "");
    if (!service.Spec.Name.startsWith(prefix)) continue;
    const own = tasks.filter((task) => task.ServiceID === service.ID);
    const observed = { name: service.Spec.Name.slice(prefix.length), service, tasks: own, nodes };
    stacks.set(project, [...(stacks.get(project) ?? []), observed]);
  }
  return stacks;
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
