// Inline configs, and secrets from the environment, are copied into each container before it starts.

import { type ContainerFile, readContainerFile } from "#docker";
import type { CopiedFile, Goal, Identity, Replica, Workload } from "#model";
import { copiedFiles, fileDigest, fileMode, isLive, sentDigests } from "#model";
import type { Host } from "#targets/shared/target";
import { refusal } from "#util";

const contentOf = (file: CopiedFile, goal: Pick<Goal, "secrets">): string | undefined =>
  file.content ?? goal.secrets[file.source];

/** Compose writes no file for an empty value. */
export const containerFiles = (goal: Pick<Goal, "workload" | "secrets">): ContainerFile[] =>
  copiedFiles(goal.workload).flatMap((file) => {
    const content = contentOf(file, goal);
    if (!content) return [];
    const number = (text: string | undefined): number | undefined => (text ? Number(text) : undefined);
    const mode = fileMode(file);
    return { path: file.path, content: Buffer.from(content), mode, uid: number(file.uid), gid: number(file.gid) };
  });

export const fileDigests = (goal: Goal, key: string): Identity["files"] => ({
  ...Object.fromEntries(containerFiles(goal).map(({ path, content }) => [path, fileDigest(key, content)])),
  ...sentDigests(goal.workload),
});

/** What a container has at the paths where the workload puts files. */
export async function readCopiedFiles(
  host: Host,
  workload: Workload,
  replica: Replica,
): Promise<Record<string, string>> {
  const found: Record<string, string> = {};
  for (const { path } of copiedFiles(workload)) {
    const content = await readContainerFile(host.engine, replica.id, path);
    if (content?.length) found[path] = content.toString();
  }
  return found;
}

const missingSecret = (goal: Goal): CopiedFile | undefined =>
  copiedFiles(goal.workload).find((file) => contentOf(file, goal) === undefined);

export function refuseMissingSecret(goal: Goal): void {
  const file = missingSecret(goal);
  if (!file) return;
  const { name, resources } = goal.workload;
  const variable = resources.secrets?.[file.source]?.environment;
  if (!goal.pinned)
    throw refusal(`Service ${name}: secret ${file.source} needs the variable ${variable}, which is not set.`);
  throw refusal(
    `Service ${name} needs secret ${file.source}. History holds no secret's value, and no container has this one. Nothing was changed.`,
    `Run the command in the project's folder, with ${variable} set to the value that the revision had.`,
  );
}

/** Finds a stored revision's secrets, in the local files or in the service's containers. */
export async function withSecrets(host: Host, goal: Goal, replicas: readonly Replica[], key: string): Promise<Goal> {
  const { pinned, workload } = goal;
  const wanted = copiedFiles(workload).filter((file) => file.kind === "secret");
  if (!pinned || wanted.length === 0) return goal;
  const secrets: Record<string, string> = {};
  const notes = [...(goal.notes ?? [])];
  const sources = replicas.toSorted((a, b) => Number(isLive(b)) - Number(isLive(a)));
  for (const { source, path } of wanted) {
    const fits = (value: string | undefined): boolean =>
      value !== undefined && (value ? fileDigest(key, value) : undefined) === pinned.files[path];
    const values = [goal.secrets[source], ""];
    for (const replica of sources) {
      if (!values.some(fits)) values.push((await readContainerFile(host.engine, replica.id, path))?.toString());
    }
    const value = values.find(fits) ?? (goal.goesBack ? [...values.slice(2), values[0]].find(Boolean) : undefined);
    if (value === undefined) continue;
    secrets[source] = value;
    if (!fits(value)) notes.push(`Secret ${source} keeps its present value: history does not hold the old one.`);
  }
  host.emit({ type: "mask", values: Object.values(secrets) });
  const found = { ...goal, secrets, notes };
  return missingSecret(found) ? found : { ...found, pinned: { ...pinned, files: fileDigests(found, key) } };
}

export const readSecret = async ({ engine }: Host, container: string, path: string): Promise<string> =>
  (await readContainerFile(engine, container, path))?.toString() ?? "";
