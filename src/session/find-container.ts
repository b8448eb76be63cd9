// Finds a pod's container for `logs` and `exec`.

import {
  backendsOf,
  isCanary,
  isLive,
  isReady,
  liveWorkload,
  liveWorkloads,
  ofService,
  podOf,
  type Replica,
  revisionOf,
  serviceWorkloadName,
} from "#model";
import { podTemplateOf } from "#sources/kubernetes/pod/template";
import { type Problem, refusal } from "#util";
import type { Session } from "./session.ts";

export interface ContainerSelector {
  /** A pod's name, or a deployment's, which stands for one of its pods. */
  readonly name: string;
  /** It was written as `KIND/NAME`, so a Service stands for one of the pods behind it, and not for its gateway. */
  readonly qualified?: boolean;
  readonly container?: string;
}

/** One container of a replica. */
export interface ReplicaContainer {
  readonly replica: Replica;
  readonly id: string;
  /** What its lines begin with, if not with the replica's name. */
  readonly title?: string;
}

export const membersOf = ({ members, service, id }: Replica): { readonly name: string; readonly id: string }[] =>
  members?.filter(({ role }) => role !== "sandbox") ?? [{ name: service, id }];

/** With no name, the pod's default container. */
export function containerOf({ store }: Session, replica: Replica, container: string | undefined): ReplicaContainer {
  const members = membersOf(replica);
  const workload = revisionOf(replica, store.history.services[replica.service])?.workload;
  const annotations = podTemplateOf(workload)?.metadata?.annotations;
  const member = members.find(
    (one) => one.name === (container ?? annotations?.["kubectl.kubernetes.io/default-container"]),
  );
  if (container !== undefined && !member)
    throw refusal(
      `Pod ${replica.name} has no container named ${container}.`,
      `It has: ${members.map((one) => one.name).join(", ")}.`,
    );
  return { replica, id: (member ?? replica).id };
}

/** The services whose pods a name leads to. */
function servicesBehind(
  { store: { history } }: Session,
  replicas: readonly Replica[],
  name: string,
): readonly string[] {
  const workload = liveWorkload(history, name);
  // `svc/web` may mean a Compose service.
  const composed = replicas.find(({ service, members }) => !members && serviceWorkloadName(service) === name);
  if (!workload) return [composed?.service ?? name];
  const governed = liveWorkloads(history).filter((one) => serviceWorkloadName(podOf(one)?.subdomain ?? "") === name);
  return backendsOf(workload)?.concat(governed.map((one) => one.name)) ?? [name];
}

/** The pod of that name, or the best of a deployment's, on this engine if it can be. */
export async function findPod(
  session: Session,
  replicas: readonly Replica[],
  name: string,
  qualified: boolean = false,
): Promise<Replica> {
  const { target, project } = session;
  const services = qualified ? servicesBehind(session, replicas, name) : [name];
  const localId = await target.localContainers();
  const own = services
    .flatMap((service) => ofService(replicas, service))
    .sort((a, b) => Number(!localId(a.id)) - Number(!localId(b.id)) || a.number - b.number);
  const pod =
    replicas.find((replica) => replica.name === name) ??
    own.find((one) => isReady(one) && !isCanary(one)) ??
    own.find(isLive) ??
    own[0];
  if (pod) return pod;
  throw refusal(
    `Namespace ${project} has no pod named ${name}, nor one of a deployment of that name.`,
    "`docker orchestrate get pods` lists them.",
  );
}

export async function notOnThisNode({ target }: Session, pod: Replica): Promise<Problem> {
  const { node } = await target.details(pod);
  return refusal(
    `Pod ${pod.name} has no container on this manager${node ? `: its node is ${node}` : ""}.`,
    `\`docker service logs ${pod.id}\` prints its output. \`docker exec\` works on its node.`,
  );
}

/** Resolves with the ID of a container on the engine that we talk to. */
export async function findContainer(
  session: Session,
  { name, qualified, container }: ContainerSelector,
): Promise<string> {
  const pod = await findPod(session, await session.target.replicas(), name, qualified);
  const id = (await session.target.localContainers())(containerOf(session, pod, container).id);
  if (!id) throw await notOnThisNode(session, pod);
  return id;
}
