// What a service's tasks mean, and how the rest of the program sees them. Pure.
import type { Identity, Replica, ReplicaDetails, ServiceSpec, Task, TaskContainerSpec, TaskSpec } from "#model";
import { filesLabel, LABEL, SWARM_LABEL } from "#model";
import { digest, same, unique } from "#util";
import type { Observed } from "./cluster.ts";
import { isLost, nodeName } from "./nodes.ts";

const ENDED = ["complete", "shutdown", "failed", "rejected", "remove", "orphaned"];

export const hasEnded = (task: Task): boolean => ENDED.includes(task.Status.State);

export const hasFailed = (task: Task): boolean => ["failed", "rejected"].includes(task.Status.State);

export const hasStarted = (task: Task): boolean => ["starting", "running"].includes(task.Status.State);

/**
 * A node cancels what it is doing for a task whenever the manager changes that task, as it does to let it start.
 * On the containerd image store, the node can then end the task instead of trying again. Its version is not at fault.
 */
export const wasCancelled = (task: Task): boolean => hasFailed(task) && /context canceled$/.test(task.Status.Err ?? "");

/** Swarm calls a task running only once its health check has passed. */
export const isRunning = (task: Task): boolean => task.Status.State === "running";

/** Swarm wants it to run, now or after a restart's delay. */
export const isWanted = (task: Task): boolean =>
  ["ready", "running", "complete"].includes(task.DesiredState) && !hasEnded(task);

/** In global mode a task has no slot, and its node serves as one. */
export const slotOf = (task: Task): string => String(task.Slot ?? task.NodeID ?? 0);

/** Tasks that have not ended, on nodes that still report. */
export const activeTasks = ({ tasks, nodes }: Observed): Task[] =>
  tasks.filter((task) => !hasEnded(task) && !isLost(nodes, task.NodeID));

export const servingTasks = (observed: Observed): Task[] =>
  activeTasks(observed).filter((task) => isWanted(task) && isRunning(task));

/** Also the name of its container. */
export const taskName = ({ service }: Observed, task: Task): string =>
  `${service.Spec.Name}.${slotOf(task)}.${task.ID}`;

/** The value of the seal label, which shows whether anyone else has changed the container since we wrote it. */
export const sealOf = ({ Image, Command = [], Args = [], Env = [], Mounts = [], ...more }: TaskContainerSpec): string =>
  digest([
    Image,
    Command,
    Args,
    Env.toSorted(),
    Mounts.map(({ Source = "", Target }) => `${Source}:${Target}`).sort(),
    [...(more.Configs ?? []), ...(more.Secrets ?? [])].map((file) => file.ConfigName ?? file.SecretName).sort(),
  ]).slice(0, 32);

export const isOurs = ({ ContainerSpec }: TaskSpec): boolean =>
  ContainerSpec.Labels?.[SWARM_LABEL.seal] === sealOf(ContainerSpec);

/** Which configuration a task has. One that we did not write is known by its content. */
export function versionOf(spec: TaskSpec): { readonly hash: string; readonly imageId: string; readonly files: string } {
  const { Labels = {}, Image } = spec.ContainerSpec;
  if (!isOurs(spec)) return { hash: digest(spec.ContainerSpec), imageId: Image.replace(/.*@/, ""), files: "" };
  return {
    hash: Labels[LABEL.hash] ?? "",
    imageId: Labels[SWARM_LABEL.image] ?? "",
    files: Labels[LABEL.files] ?? "",
  };
}

/** An identity whose image is not known yet matches any image. */
export function hasIdentity(spec: TaskSpec, identity: Identity): boolean {
  const { hash, imageId, files } = versionOf(spec);
  return (
    identity.hashes.includes(hash) && imageId === (identity.imageId ?? imageId) && files === filesLabel(identity.files)
  );
}

/** Whether Swarm's updater would leave a task of the first specification alone under the second. */
export const sameGeneration = (a: TaskSpec, b: TaskSpec): boolean =>
  a.ContainerSpec.Image === b.ContainerSpec.Image &&
  (a.ForceUpdate ?? 0) === (b.ForceUpdate ?? 0) &&
  same(versionOf(a), versionOf(b));

/** Some task is not of the service's present specification. */
export const isMidUpdate = (observed: Observed): boolean =>
  activeTasks(observed).some(
    (task) => isWanted(task) && !sameGeneration(task.Spec, observed.service.Spec.TaskTemplate),
  );

export const oldestFirst = (a: Task, b: Task): number => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt);

const crashesBefore = ({ tasks }: Observed, task: Task): number =>
  tasks
    .filter((other) => slotOf(other) === slotOf(task) && oldestFirst(other, task) < 0)
    .filter((earlier) => hasFailed(earlier) && sameGeneration(earlier.Spec, task.Spec)).length;

function stateOf(observed: Observed, task: Task): Replica["state"] {
  if (hasEnded(task) || isLost(observed.nodes, task.NodeID)) return "stopped";
  if (hasStarted(task)) return "running";
  return crashesBefore(observed, task) > 0 ? "restarting" : "created";
}

export function taskContainer({ ContainerSpec }: TaskSpec): Pick<Replica, "image" | "command" | "mounts"> {
  // A plugin's service has no container.
  const { Image = "", Command = [], Args = [], Mounts = [] }: Partial<TaskContainerSpec> = ContainerSpec ?? {};
  const mounts = Mounts.map(({ Type, Source = "", Target, ReadOnly }) => ({
    type: Type,
    source: Source,
    target: Target,
    writable: !ReadOnly,
  }));
  return { image: Image, command: [...Command, ...Args].join(" "), mounts };
}

/** Swarm keeps ended tasks as a log. One is shown only if its slot has no active task. */
export function tasksAsReplicas(observed: Observed): Replica[] {
  const { name, service, tasks } = observed;
  const active = activeTasks(observed);
  const slots = unique(tasks.map(slotOf)).sort();
  const byAge = tasks.toSorted(oldestFirst);
  const last = slots
    .filter((slot) => !service.Spec.Mode.Global && !active.some((task) => slotOf(task) === slot))
    .flatMap((slot) => byAge.findLast((task) => slotOf(task) === slot) ?? [])
    .filter((task) => task.DesiredState !== "remove");
  return [...active, ...last].map((task): Replica => {
    const { Labels, Healthcheck } = task.Spec.ContainerSpec;
    const state = stateOf(observed, task);
    const checked = Healthcheck && Healthcheck.Test?.[0] !== "NONE";
    const health = state !== "running" ? undefined : !isRunning(task) ? "starting" : checked ? "healthy" : undefined;
    const container = Labels?.[LABEL.container];
    return {
      id: task.ID,
      name: taskName(observed, task),
      service: name,
      number: task.Slot || slots.indexOf(slotOf(task)) + 1,
      state,
      health,
      members: container ? [{ id: task.ID, name: container, role: "main", state, health }] : undefined,
      status: task.Status.Err ?? task.Status.State,
      createdAt: Date.parse(task.CreatedAt),
      ...taskContainer(task.Spec),
      ...versionOf(task.Spec),
      labels: { ...service.Spec.Labels, ...Labels },
      ports: [
        ...(task.Status.PortStatus?.Ports ?? []),
        ...(service.Spec.EndpointSpec?.Ports ?? []).filter((port) => port.PublishMode !== "host"),
      ].flatMap(({ PublishedPort: port, Protocol: protocol = "tcp" }) => (port ? { address: "", port, protocol } : [])),
      networks: Object.fromEntries(
        (task.NetworksAttachments ?? []).map(({ Network, Addresses }) => [
          Network.Spec.Name,
          { id: Network.ID, address: Addresses?.[0]?.replace(/\/.*/, "") ?? "" },
        ]),
      ),
      parents: [],
    };
  });
}

export const detailsOf = (observed: Observed, task: Task): ReplicaDetails => ({
  restarts: crashesBefore(observed, task),
  exitCode: hasEnded(task) ? task.Status.ContainerStatus?.ExitCode : undefined,
  node: nodeName(observed.nodes, task.NodeID) || undefined,
  variables: (task.Spec.ContainerSpec.Env ?? []).flatMap((entry) => entry.split("=", 1)).sort(),
});

export const isJob = ({ Mode }: ServiceSpec): boolean => Boolean(Mode.ReplicatedJob ?? Mode.GlobalJob);

export const onEveryNode = ({ Mode }: ServiceSpec): boolean => Boolean(Mode.Global ?? Mode.GlobalJob);
