// Reads a project's part of a Swarm.

import type { DockerCli } from "../docker/cli.ts";
import { type Engine, tolerate } from "../docker/engine.ts";
import type { Emit } from "../model/events.ts";
import type { Stranger } from "../model/replica.ts";
import type { Service, SwarmNode, Task } from "./api.ts";
import { STACK_LABEL } from "./labels.ts";

/** One project on one Swarm, reached through a manager, for the length of a command. */
export interface Cluster {
  readonly project: string;
  readonly engine: Engine;
  readonly cli: DockerCli;
  readonly emit: Emit;
  /** Aborts on Ctrl-C, or when the lock is lost. */
  readonly signal: AbortSignal;
  /** The folder of the Docker CLI's config.json. */
  readonly configDirectory: string;
  /** The containers on the manager itself. */
  containers(): Promise<Stranger[]>;
}

/** A service with its tasks, at one moment. */
export interface Observed {
  /** Its name in the project. */
  readonly name: string;
  readonly service: Service;
  readonly tasks: readonly Task[];
  readonly nodes: readonly SwarmNode[];
}

type Place = Pick<Cluster, "engine" | "project">;

export const stackFilter = (project: string): { filters: object } => ({
  filters: { label: [`${STACK_LABEL.namespace}=${project}`] },
});

export const serviceName = (project: string, service: string): string => `${project}_${service}`;

export const listNodes = (engine: Engine): Promise<SwarmNode[]> => engine.get<SwarmNode[]>("/nodes");

export const listServices = ({ engine, project }: Place): Promise<Service[]> =>
  engine.get<Service[]>("/services", stackFilter(project));

/** Those of a service that has been removed too, until they have stopped. */
export const listTasks = ({ engine, project }: Place): Promise<Task[]> =>
  engine.get<Task[]>("/tasks", stackFilter(project));

export async function observeAll(cluster: Place): Promise<Observed[]> {
  const [services, tasks, nodes] = await Promise.all([
    listServices(cluster),
    listTasks(cluster),
    listNodes(cluster.engine),
  ]);
  const prefix = serviceName(cluster.project, "");
  return services
    .filter(({ Spec }) => Spec.Name.startsWith(prefix))
    .map((service) => ({
      name: service.Spec.Name.slice(prefix.length),
      service,
      tasks: tasks.filter((task) => task.ServiceID === service.ID),
      nodes,
    }));
}

export async function observe({ engine, project }: Place, name: string): Promise<Observed | undefined> {
  const service = await engine.get<Service>(`/services/${serviceName(project, name)}`).catch(tolerate(404));
  if (service?.Spec.Labels?.[STACK_LABEL.namespace] !== project) return undefined;
  const [tasks, nodes] = await Promise.all([
    engine.get<Task[]>("/tasks", { filters: { service: [service.ID] } }).catch(tolerate(404)),
    listNodes(engine),
  ]);
  return tasks && { name, service, tasks, nodes };
}
