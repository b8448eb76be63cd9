export const STACK_LABEL = {
  namespace: "com.docker.stack.namespace",
  image: "com.docker.stack.image",
  task: "com.docker.swarm.task.id",
} as const;

export const SWARM_LABEL = {
  /** On a task: which image its reference stood for, since a tag does not tell. */
  image: "docker-orchestrate.image",
  /** On a task: a digest of what `docker service update` commonly changes, which leaves our other labels in place. */
  seal: "docker-orchestrate.seal",
  /** On a service: a digest of what can change with no task replaced. */
  settings: "docker-orchestrate.settings",
  /** On a service: any change to it makes Swarm start its update afresh. */
  nudge: "docker-orchestrate.nudge",
  /** On a service, and on the record of a volume: the node that has the data. */
  node: "docker-orchestrate.node",
  /** On the record of a volume: the volume's name, or a bind mount's path. */
  data: "docker-orchestrate.data-of",
  /** On the record of a volume: the project that first used it. */
  dataFor: "docker-orchestrate.data-for",
  /** On a config or secret that we made, and may therefore remove. */
  owned: "docker-orchestrate.owned",
  /** On a network: a digest of its definition. */
  network: "docker-orchestrate.network",
} as const;

export const stackLabel = (project: string): string => `${STACK_LABEL.namespace}=${project}`;

export const serviceName = (project: string, service: string): string => `${project}_${service}`;
