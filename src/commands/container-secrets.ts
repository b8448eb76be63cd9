// The secrets that one container was given, which may be older than those of the files and of history.
import { readFile } from "../docker/archive.ts";
import { exec } from "../docker/exec.ts";
import { readObjects } from "../history/objects.ts";
import type { Inspection } from "../host/containers.ts";
import { secretTexts } from "../kubernetes/values.ts";
import { unique } from "../model/data.ts";
import { statedSecrets, variableSecrets } from "../model/sensitive.ts";
import type { Workload } from "../model/workload.ts";
import type { Session } from "./session.ts";

const READ_LIMIT_MS = 5000;

export async function containerSecrets(session: Session, service: string, container: Inspection): Promise<string[]> {
  const workloads = session.journal.history.services[service]?.revisions.map(({ workload }) => workload) ?? [];
  const [objects, files] = await Promise.all([
    readObjects(session.locking.shelf),
    Promise.all(secretPaths(workloads).map((path) => contentOf(session, container, path).catch(() => ""))),
  ]);
  const { Env, Entrypoint, Cmd } = container.Config;
  const environment = Object.fromEntries((Env ?? []).map((entry) => entry.split(/=(.*)/s, 2)));
  const keys = Object.values(objects).flatMap(({ kind, values }) => (kind === "Secret" ? Object.keys(values) : []));
  const fromSecrets = workloads
    .flatMap(({ pod }) => pod?.containers ?? [])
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
  unique(
    workloads
      .flatMap(({ definition }) => definition.secrets ?? [])
      .map(({ source, target = source }) => (target.startsWith("/") ? target : `/run/secrets/${target}`)),
  );

/** Swarm's secrets are mounted for the container's processes alone, where the engine cannot copy them from. */
async function contentOf({ engine, targetName }: Session, { Id }: Inspection, path: string): Promise<string> {
  if (targetName === "host") return (await readFile(engine, Id, path))?.toString() ?? "";
  const { status, output } = await exec(engine, Id, ["cat", path], { signal: AbortSignal.timeout(READ_LIMIT_MS) });
  return status === 0 ? output : "";
}
