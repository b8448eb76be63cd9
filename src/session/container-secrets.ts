// The secrets that one container was given, which may be older than those of the files and of history.

import { readObjects } from "#history/objects";
import { filePath, parseEnvironment } from "#model/definition";
import type { Container } from "#model/engine-api";
import { podOf, type Workload } from "#model/workload";
import { statedSecrets, variableSecrets } from "#secrets/sensitive";
import { secretTexts } from "#sources/kubernetes/values";
import { unique } from "#util/data";
import type { Session } from "./session.ts";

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
