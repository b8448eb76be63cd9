// Finds a pod's container and its secrets, for `logs` and `exec`.

import { readObjects } from "#history/objects";
import type { Container, Workload } from "#model";
import { filePath, isCanary, isLive, isReady, ofService, parseEnvironment, podOf, revisionOf } from "#model";
import { statedSecrets, variableSecrets } from "#secrets/sensitive";
import { podTemplateOf } from "#sources/kubernetes/pod/template";
import { secretTexts } from "#sources/kubernetes/values";
import { refusal, unique } from "#util";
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
  const pod =
    replicas.find((replica) => replica.name === name) ??
    own.find((one) => isReady(one) && !isCanary(one)) ??
    own.find(isLive) ??
    own[0];
  if (!pod)
    throw refusal(
      `Namespace ${project} has no pod named ${name}, nor one of a deployment of that name.`,
      "`docker orchestrate get pods` lists them.",
    );
  const { service } = pod;
  const members = pod.members?.filter(({ role }) => role !== "sandbox") ?? [{ name: service, id: pod.id }];
  const workload = revisionOf(pod, store.history.services[service])?.workload;
  const annotations = podTemplateOf(workload)?.metadata?.annotations;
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

/** The secrets that one container was given, which may be older than those of the files and of history. */
export async function containerSecrets(session: Session, service: string, container: Container): Promise<string[]> {
  const workloads = session.store.history.services[service]?.revisions.map(({ workload }) => workload) ?? [];
  const [objects, files] = await Promise.all([
    readObjects(session.locking.records),
    Promise.all(secretPaths(workloads).map((path) => session.target.readSecret(container.Id, path).catch(() => ""))),
  ]);
  const { Env, Entrypoint, Cmd } = container.Config;
  const environment = parseEnvironment(Env);
  const keys = Object.values(objects).flatMap(({ kind, values }) => (kind === "Secret" ? Object.keys(values) : []));
  const fromSecrets = workloads
    .flatMap((workload) => podOf(workload)?.containers ?? [])
    .flatMap(({ variables }) => variables)
    .flatMap((variable) => {
      if (!("source" in variable) || variable.source.kind !== "Secret") return [];
      return variable.kind === "all" ? keys.map((key) => variable.prefix + key) : variable.name;
    });
  return [
    ...secretTexts(objects),
    ...files,
    ...fromSecrets.flatMap((name) => environment[name] ?? []),
    ...variableSecrets(environment),
    ...statedSecrets([Entrypoint, Cmd]),
  ];
}

const secretPaths = (workloads: readonly Workload[]): string[] =>
  unique(workloads.flatMap(({ definition }) => definition.secrets ?? []).map((secret) => filePath("secret", secret)));
