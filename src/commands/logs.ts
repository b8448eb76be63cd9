// Finds a pod's container, for `logs` and `exec`, and reads its output.

import { inspectContainer, listContainers } from "#docker/containers";
import { logLines } from "#docker/logs";
import { revisionOf } from "#model/identity";
import { isLive, isReady } from "#model/replica";
import { manifestOf, podOf } from "#model/workload";
import { containerSecrets } from "#session/container-secrets";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { type Session, withSession } from "#session/session";
import type { DeploymentManifest } from "#sources/kubernetes/schema";
import { STACK_LABEL } from "#targets/swarm/labels";
import { refusal } from "#util/errors";

export interface ContainerSelector {
  /** A pod's name, or a deployment's, which stands for one of its pods. */
  readonly name: string;
  readonly container?: string;
}

export interface LogFlags extends ChangeFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly since?: number;
  readonly timestamps?: boolean;
}

const TASK_LABEL = "com.docker.swarm.task.id";

/** The container of each of the project's Swarm tasks that is on this node. An engine reaches no other. */
async function tasksHere({ engine, project }: Session): Promise<Map<string | undefined, string>> {
  const containers = await listContainers(engine, `${STACK_LABEL.namespace}=${project}`);
  return new Map(containers.map(({ Id, Labels }) => [Labels[TASK_LABEL], Id]));
}

async function containerOf(
  session: Session,
  { name, container }: ContainerSelector,
): Promise<{ id: string; service: string }> {
  const { target, project, store, targetName } = session;
  const replicas = await target.replicas();
  const here = targetName === "swarm" ? await tasksHere(session) : undefined;
  const own = replicas
    .filter(({ service }) => service === name)
    .sort((a, b) => Number(here?.has(b.id)) - Number(here?.has(a.id)) || a.number - b.number);
  const pod = replicas.find((replica) => replica.name === name) ?? own.find(isReady) ?? own.find(isLive) ?? own[0];
  if (!pod)
    throw refusal(
      `Namespace ${project} has no pod named ${name}, nor one of a deployment of that name.`,
      "`docker orchestrate get pods` lists them.",
    );
  const { service } = pod;
  const members = pod.members?.filter(({ role }) => role !== "sandbox") ?? [{ name: service, id: pod.id }];
  const workload = revisionOf(pod, store.history.services[service])?.workload;
  // A Service's gateway has a manifest too, but no template.
  const manifest = podOf(workload) && (manifestOf(workload) as DeploymentManifest);
  const usual = manifest?.spec.template.metadata?.annotations?.["kubectl.kubernetes.io/default-container"];
  const id = members.find((member) => member.name === (container ?? usual))?.id;
  if (container !== undefined && !id)
    throw refusal(
      `Pod ${pod.name} has no container named ${container}.`,
      `It has: ${members.map((member) => member.name).join(", ")}.`,
    );
  if (!here) return { id: id ?? pod.id, service };
  const local = here.get(pod.id);
  if (local) return { id: local, service };
  const { node } = await target.details(pod);
  throw refusal(
    `Pod ${pod.name} has no container on this manager${node ? `: its node is ${node}` : ""}.`,
    `\`docker service logs ${pod.id}\` prints its output. \`docker exec\` works on its node.`,
  );
}

export const findContainer = (context: Context, selector: ContainerSelector, flags: ChangeFlags): Promise<string> =>
  withSession(
    context,
    flags,
    byHistory(context, flags, "reads"),
    async (session) => (await containerOf(session, selector)).id,
  );

export function logs(
  context: Context,
  selector: ContainerSelector,
  flags: LogFlags,
  print: (line: string) => void,
): Promise<void> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const { engine, signal } = session;
    const { id, service } = await containerOf(session, selector);
    const container = await inspectContainer(engine, id);
    if (!container) throw refusal(`The container of ${selector.name} is not on this engine.`);
    session.emit({ type: "mask", values: await containerSecrets(session, service, container) });
    const { follow, tail, timestamps, since } = flags;
    const query = { follow, tail, timestamps, since: since && Math.floor((engine.now() - since) / 1000) };
    for await (const line of logLines(engine, container, query, signal)) print(line);
  });
}
