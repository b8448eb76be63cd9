// A container's output may be read only once its secrets are known, so that they can be hidden in it.

import { containerMounts, type LogQuery, logLines, statPath } from "#docker";
import { readObjects } from "#history/objects";
import type { Container, Replica, Task, Workload } from "#model";
import { isLive, ofService, parseEnvironment, podOf, secretPaths } from "#model";
import { statedSecrets, variableSecrets } from "#secrets/sensitive";
import { secretTexts } from "#sources/kubernetes/values";
import { notOnThisNode, type ReplicaContainer } from "./find-container.ts";
import type { Session } from "./session.ts";

export interface Log {
  (query: LogQuery, signal: AbortSignal): AsyncGenerator<string>;
  /** The path of a secret whose file has changed since the container was made, so that its old value cannot be hidden. */
  readonly overwritten?: string;
}

/** Nothing if the container is gone, or is yet to be made. `all` are the project's replicas. */
export async function openLog(
  session: Session,
  { replica, id }: ReplicaContainer,
  all: readonly Replica[],
): Promise<Log | undefined> {
  const { engine, target, store } = session;
  const source = await target.logSource(id);
  if (!source) return undefined;
  const workloads = store.history.services[replica.service]?.revisions.map(({ workload }) => workload) ?? [];
  const paths = secretPaths(workloads);
  const holder = "Id" in source ? source.Id : paths.length > 0 ? await localTwin(session, replica, all) : "";
  const values = await Promise.all([
    givenSecrets(session, workloads, source),
    ...paths.map((path) => target.readSecret(holder, path).catch(() => "")),
  ]);
  session.emit({ type: "mask", values: values.flat() });
  const log: Log = (query, signal) => logLines(engine, source, query, signal);
  return Object.assign(log, {
    overwritten: "Id" in source ? await overwrittenSecret(session, source, paths) : undefined,
  });
}

async function overwrittenSecret(
  { engine }: Session,
  container: Container,
  paths: readonly string[],
): Promise<string | undefined> {
  const mounted = containerMounts(container).filter(({ type, target }) => type === "bind" && paths.includes(target));
  const stats = await Promise.all(mounted.map(({ target }) => statPath(engine, container.Id, target)));
  return mounted.find((_, index) => (stats[index]?.changedAt ?? 0) > Date.parse(container.Created ?? ""))?.target;
}

export function warnOfOverwritten({ emit }: Session, name: string, { overwritten }: Log): void {
  const text = `The secret at ${overwritten} has changed since ${name} was made, so its old value cannot be hidden.`;
  if (overwritten) emit({ type: "warning", text });
}

/** A secret's file can be read only on this node, so another node's task needs a container here with the same files. */
async function localTwin(session: Session, replica: Replica, all: readonly Replica[]): Promise<string> {
  const localId = await session.target.localContainers();
  const [twin] = ofService(all, replica.service)
    .filter((other) => isLive(other) && other.files === replica.files && other.hash === replica.hash)
    .flatMap(({ id }) => localId(id) ?? []);
  if (!twin) throw await notOnThisNode(session, replica);
  return twin;
}

/** The secrets in one container's variables and command, which may be older than those of the files and of history. */
async function givenSecrets(
  session: Session,
  workloads: readonly Workload[],
  source: Container | Task,
): Promise<string[]> {
  const pods = workloads.flatMap((workload) => podOf(workload) ?? []);
  const objects = await readObjects(session.locking.records);
  const spec = "Id" in source ? source.Config : source.Spec.ContainerSpec;
  const command =
    "Id" in source
      ? [source.Config.Entrypoint, source.Config.Cmd]
      : [source.Spec.ContainerSpec.Command, source.Spec.ContainerSpec.Args];
  const environment = parseEnvironment(spec.Env);
  const keys = Object.values(objects).flatMap(({ kind, values }) => (kind === "Secret" ? Object.keys(values) : []));
  const fromSecrets = pods
    .flatMap(({ containers }) => containers)
    .flatMap(({ variables }) => variables)
    .flatMap((variable) => {
      if (!("source" in variable) || variable.source.kind !== "Secret") return [];
      return variable.kind === "all" ? keys.map((key) => variable.prefix + key) : variable.name;
    });
  return [
    ...secretTexts(objects),
    ...fromSecrets.flatMap((name) => environment[name] ?? []),
    ...variableSecrets(environment),
    ...statedSecrets(command),
  ];
}
