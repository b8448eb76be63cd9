export const COMPOSE_LABEL = {
  project: "com.docker.compose.project",
  service: "com.docker.compose.service",
  number: "com.docker.compose.container-number",
  oneOff: "com.docker.compose.oneoff",
  hash: "com.docker.compose.config-hash",
  image: "com.docker.compose.image",
  version: "com.docker.compose.version",
  dependsOn: "com.docker.compose.depends_on",
  directory: "com.docker.compose.project.working_dir",
  files: "com.docker.compose.project.config_files",
  envFiles: "com.docker.compose.project.environment_file",
} as const;

export const LABEL = {
  /** Compose's hash of the definition before references to other services become container IDs. */
  hash: "docker-orchestrate.hash",
  /** A keyed digest of the configs and secrets that were copied into the container. */
  files: "docker-orchestrate.files",
  /** The ID of the replica that this one was made to replace. */
  replaces: "docker-orchestrate.replaces",
  /** On a replica that is a canary. */
  canary: "docker-orchestrate.canary",
  /** On a template container, which is never started: the project that it was made for. */
  template: "docker-orchestrate.mould",
  /** On a `pre_start` hook's container: the project that it runs for. */
  helper: "docker-orchestrate.helper",
  /** On the container that carries the connections of `port-forward`: the project. */
  tunnel: "docker-orchestrate.tunnel",
  /** On a container of `run`: who started it. */
  runBy: "docker-orchestrate.run-by",
  /** On an image that was made of a container's files, and so has no settings. */
  standIn: "docker-orchestrate.stand-in",
  /** On a gateway: the service that it stands in front of. */
  gatewayFor: "docker-orchestrate.gateway-for",
  /** On a gateway's network: the block of the engine's address pools that its subnet is a part of. */
  block: "docker-orchestrate.block",
  /** On the volume through which a pod's `exec` probes report to its sandbox. */
  probes: "docker-orchestrate.probes",
  /** On each container of a pod: a name that no other pod has had. */
  pod: "docker-orchestrate.pod",
  /** On the main container of a pod whose name passes on to its successor: that name. */
  podName: "docker-orchestrate.pod-name",
  /** On the main container of a pod: all that run beside it, as `NAME:ROLE`, so that a removed one is missed. */
  members: "docker-orchestrate.members",
  /** On a container of a Job: the signal with which we stop it. Anyone else kills it, so that it cannot pass for done. */
  stopSignal: "docker-orchestrate.stop-signal",
  /** On the main container of a pod that is meant to end. */
  finite: "docker-orchestrate.finite",
  /** On the volume of an emptyDir, which goes with its pod. */
  emptyDir: "docker-orchestrate.empty-dir",
  /** On the volume of a claim: the PersistentVolume whose folder it stands for. */
  persistentVolume: "docker-orchestrate.persistent-volume",
  /** On each container of a pod: its name in the manifest. */
  container: "docker-orchestrate.container",
  /** On each container of a pod: `main`, which stands for the pod, `app`, `sidecar`, `init` or `sandbox`. */
  role: "docker-orchestrate.role",
  /** On a container of a pod: its preStop hook, as JSON. */
  preStop: "docker-orchestrate.pre-stop",
  /** On a volume that holds a copy of a file or folder that was sent: the project. */
  sent: "docker-orchestrate.sent",
  /** On a volume that holds the files of a ConfigMap or Secret: which, and how. */
  projection: "docker-orchestrate.projection",
} as const;

/** The filter for what Compose, or we, made for a project. */
export const projectLabel = (project: string): string => `${COMPOSE_LABEL.project}=${project}`;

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
