// Finds a pod's container, for `logs` and `exec`.

import { revisionOf } from "#model/identity";
import { isLive, isReady, ofService } from "#model/replica";
import { ownerSpecOf } from "#sources/kubernetes/pod/template";
import { refusal } from "#util/errors";
import type { Session } from "./session.ts";

export interface ContainerSelector {
  /** A pod's name, or a deployment's, which stands for one of its pods. */
  readonly name: string;
  readonly container?: string;
}

export async function findContainer(
  { target, project, store }: Session,
  { name, container }: ContainerSelector,
): Promise<{ readonly id: string; readonly service: string }> {
  const [replicas, localId] = await Promise.all([target.replicas(), target.localContainers()]);
  const own = ofService(replicas, name).sort(
    (a, b) => Number(!localId(a.id)) - Number(!localId(b.id)) || a.number - b.number,
  );
  const pod = replicas.find((replica) => replica.name === name) ?? own.find(isReady) ?? own.find(isLive) ?? own[0];
  if (!pod)
    throw refusal(
      `Namespace ${project} has no pod named ${name}, nor one of a deployment of that name.`,
      "`docker orchestrate get pods` lists them.",
    );
  const { service } = pod;
  const members = pod.members?.filter(({ role }) => role !== "sandbox") ?? [{ name: service, id: pod.id }];
  const workload = revisionOf(pod, store.history.services[service])?.workload;
  const annotations = workload?.kind === "Deployment" ? ownerSpecOf(workload).template.metadata?.annotations : {};
  const member = members.find(
    (one) => one.name === (container ?? annotations?.["kubectl.kubernetes.io/default-container"]),
  );
  if (container !== undefined && !member)
    throw refusal(
      `Pod ${pod.name} has no container named ${container}.`,
      `It has: ${members.map((one) => one.name).join(", ")}.`,
    );
  const id = localId((member ?? pod).id);
  if (id) return { id, service };
  const { node } = await target.details(pod);
  throw refusal(
    `Pod ${pod.name} has no container on this manager${node ? `: its node is ${node}` : ""}.`,
    `\`docker service logs ${pod.id}\` prints its output. \`docker exec\` works on its node.`,
  );
}
