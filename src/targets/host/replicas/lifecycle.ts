// What can be done to any replica of the project, whether it is a container or a pod.

import { inspectContainer, removeContainer, restartContainer, updateRestartPolicy } from "#docker";
import { hasPods, LABEL, type ReplicaRef, type RestartPolicy, type Workload } from "#model";
import type { Host } from "#targets/shared/target";
import { startWithHooks, stopWithHooks } from "../containers/lifecycle.ts";
import type { StopSettings } from "../context.ts";
import { startPod, stopPod } from "../pods/lifecycle.ts";
import { otherMembers } from "../pods/members.ts";
import { listReplicas } from "./list.ts";

/** Starts a replica that has run before. It gets a new network namespace, which those that shared the old must join. */
export async function restartReplica(host: Host, replica: ReplicaRef, workload: Workload | undefined): Promise<void> {
  if (hasPods(workload)) return startPod(host, replica, workload.pod, false);
  await startWithHooks(host, replica, workload);
  const sharers = (await listReplicas(host)).filter(
    (other) => other.state === "running" && other.parents.includes(replica.id),
  );
  await Promise.all(sharers.map(({ id }) => restartContainer(host.engine, id)));
}

export async function stopReplica(host: Host, replica: ReplicaRef, settings: StopSettings): Promise<void> {
  const container = await inspectContainer(host.engine, replica.id);
  if (container?.Config.Labels[LABEL.pod]) await stopPod(host, replica, settings.graceMs);
  else if (container?.State.Running) await stopWithHooks(host, replica.name, container, settings);
}

/** A suspended container needs the policy `no`: `always` would start it with the engine, beside its successor. */
export async function setRestartPolicy(host: Host, replica: ReplicaRef, policy: RestartPolicy): Promise<void> {
  const others = (await otherMembers(host, replica.id)).filter(({ Labels }) => Labels[LABEL.role] !== "init");
  for (const id of [replica.id, ...others.map(({ Id }) => Id)]) await updateRestartPolicy(host.engine, id, policy);
}

/** Its volumes are never removed. */
export async function removeReplica(host: Host, replica: ReplicaRef): Promise<void> {
  await Promise.all((await otherMembers(host, replica.id)).map(({ Id }) => removeContainer(host.engine, Id)));
  await removeContainer(host.engine, replica.id);
}
