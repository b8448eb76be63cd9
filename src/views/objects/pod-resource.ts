// A replica in the shape of a Kubernetes Pod.

import { manifestOf, podOf, type Replica, type Workload } from "#model";
import { podTemplateOf } from "#sources/kubernetes/pod/template";
import type { ContainerView, PodView } from "./containers.ts";
import { condition, ownedBy, type Resource, replicaLabels, timestamp, withoutSecrets } from "./resources.ts";

type Running = Pick<ContainerView, "name" | "role" | "image" | "id" | "state" | "ready" | "restarts" | "exitCode">;

/** A Compose service's replica, and a Swarm's task, is one container. */
function containersOf(pod: PodView, replica: Replica, workload: Workload | undefined): readonly Running[] {
  const name = podOf(workload)?.containers[0]?.name ?? pod.deployment;
  return pod.containers ?? [{ ...pod, name, role: "app", state: replica.state }];
}

function stateOf({ state, exitCode }: Running): object {
  if (state === "running") return { running: {} };
  if (state === "stopped") return { terminated: { exitCode, reason: exitCode === 0 ? "Completed" : "Error" } };
  return { waiting: { reason: state === "restarting" ? "CrashLoopBackOff" : "ContainerCreating" } };
}

const containerStatus = (container: Running): object => ({
  name: container.name,
  image: container.image,
  containerID: container.id && `docker://${container.id}`,
  ready: container.role === "init" ? container.exitCode === 0 : Boolean(container.ready),
  started: container.state === "running",
  restartCount: container.restarts ?? 0,
  state: stateOf(container),
});

/** A server that has exited has failed, whatever its status. */
function phaseOf(containers: readonly Running[], ends: boolean): string {
  const apps = containers.filter(({ role }) => role === "app");
  if (apps.every(({ state }) => state === "stopped"))
    return ends && apps.every(({ exitCode }) => exitCode === 0) ? "Succeeded" : "Failed";
  if (apps.every(({ state }) => state && state !== "created")) return "Running";
  return ends && containers.some(({ role, exitCode }) => role === "init" && exitCode) ? "Failed" : "Pending";
}

function ownersOf(pod: PodView, workload: Workload | undefined): object[] | undefined {
  const owner = manifestOf(workload);
  if (!owner || owner.kind === "Deployment") return ownedBy("apps/v1", "ReplicaSet", pod.replicaSet);
  return owner.kind === "Pod" ? undefined : ownedBy(owner.apiVersion, owner.kind, owner.metadata.name);
}

export function podResource(
  namespace: string,
  pod: PodView,
  replica: Replica,
  workload: Workload | undefined,
): Resource {
  const stated = podTemplateOf(workload);
  const template = workload && stated && withoutSecrets(workload, stated);
  const containers = containersOf(pod, replica, workload);
  const inits = containers.filter(({ role }) => role !== "app");
  const phase = phaseOf(containers, Boolean(workload?.oneShot || podOf(workload)?.finite || replica.finished));
  const whyUnready = pod.ready ? undefined : phase === "Succeeded" ? "PodCompleted" : "ContainersNotReady";
  // Its other address is on a network that only its gateway is on.
  const podIP = replica.networks[`${namespace}_default`]?.address || pod.addresses[0];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name: pod.name,
      namespace,
      uid: pod.id,
      creationTimestamp: timestamp(pod.created),
      labels: replicaLabels(pod.deployment, workload, pod.replicaSet),
      annotations: template?.metadata?.annotations,
      ownerReferences: ownersOf(pod, workload),
    },
    spec: {
      ...(template?.spec ?? { containers: containers.map(({ name, image }) => ({ name, image })) }),
      nodeName: pod.node,
    },
    status: {
      phase,
      conditions: [
        condition("Initialized", !inits.some(({ role, exitCode }) => role === "init" && exitCode !== 0)),
        condition("Ready", pod.ready, whyUnready),
        condition("ContainersReady", pod.ready, whyUnready),
        condition("PodScheduled", true),
      ],
      podIP,
      podIPs: podIP && [{ ip: podIP }],
      startTime: timestamp(pod.created),
      initContainerStatuses: inits.length > 0 ? inits.map(containerStatus) : undefined,
      containerStatuses: containers.filter(({ role }) => role === "app").map(containerStatus),
    },
  };
}
