// The paths that a service mounts: which of them `--send` brings, and which the server must have.

import { readdir } from "node:fs/promises";
import { hostHasPath } from "#docker";
import type { FileReference, Goal, History, Mount, SentPath, Workload } from "#model";
import {
  currentWorkload,
  declaredMounts,
  fileMounts,
  holdsDatabase,
  isSocket,
  isSystemPath,
  manifestOf,
  overlap,
  programOf,
} from "#model";
import type { Host } from "#targets/shared/target";
import { refusal } from "#util";
import { isWithin, localEntry } from "./local-files.ts";

export interface HostPath extends Pick<SentPath, "kind" | "source" | "target"> {
  /** A service writes to it, in it or around it, so its content is the server's. */
  readonly written: boolean;
  readonly reference?: FileReference;
}

const binds = (workload: Workload): Mount[] =>
  declaredMounts(workload).filter((mount) => mount.type === "bind" && !isSocket(mount) && !isSystemPath(mount));

/** The paths that any service of the project mounts for writing, whether or not it is being deployed. */
export function writtenPaths(goals: readonly Goal[], { services }: History): string[] {
  const others = Object.entries(services)
    .filter(([name, { removed }]) => removed === undefined && !goals.some(({ workload }) => workload.name === name))
    .flatMap(([, record]) => currentWorkload(record) ?? []);
  const mounts = [...goals.map(({ workload }) => workload), ...others].flatMap(binds);
  return mounts.filter(({ writable }) => writable).map(({ source }) => source);
}

/** Those that have not been sent. */
export function hostPaths(workload: Workload, written: readonly string[]): HostPath[] {
  if (manifestOf(workload)) return [];
  const files = fileMounts(workload).map((mount): HostPath => ({ ...mount, written: false }));
  const mounts = binds(workload).map(
    ({ source, target }): HostPath => ({
      kind: "mount",
      source,
      target,
      written: written.some((other) => overlap(other, source)),
    }),
  );
  return [...files, ...mounts];
}

export const isSendable = async ({ origin }: Goal, { source, written }: HostPath): Promise<boolean> =>
  !written && isWithin(origin.directory, source) && Boolean(await localEntry(source));

/** A folder to write to may start out empty, unless this machine shows that the service expects something in it. */
async function isNeeded({ workload, origin }: Goal, { source, target, written }: HostPath): Promise<boolean> {
  if (!written) return true;
  if (!isWithin(origin.directory, source) || holdsDatabase(programOf(workload), target)) return false;
  const names = await readdir(source).catch(() => []);
  return names.some((name) => !name.startsWith(".")) || Boolean((await localEntry(source))?.isFile());
}

async function hintFor(goal: Goal, path: HostPath): Promise<string> {
  if (await isSendable(goal, path)) return "This machine has it. `docker orchestrate deploy --send` brings it over.";
  const create = "Create it on the engine's machine";
  if (!(await localEntry(path.source))) return `${create}, or correct the path.`;
  return path.written
    ? `${create}. If no service writes to it, mount it with :ro, and deploy with --send.`
    : `${create}, or move it into the project's folder, from which --send brings it over.`;
}

/** The engine would make an empty folder of such a path. A service's own pre-deploy command may yet create it. */
export async function refuseMissingPaths(
  { engine, emit }: Host,
  goals: readonly Goal[],
  written: readonly string[],
): Promise<void> {
  const paths = goals
    .filter(({ count, hooks }) => count > 0 && !hooks.preDeploy)
    .flatMap((goal) => hostPaths(goal.workload, written).map((path) => ({ goal, path })));
  const lacking = await Promise.all(
    paths.map(async ({ goal, path }) => (await isNeeded(goal, path)) && !(await hostHasPath(engine, path.source))),
  );
  for (const { goal, path } of paths.filter((_, index) => lacking[index])) {
    const { name } = goal.workload;
    // With no server in play, a bind mount does what it does under Compose.
    if (path.kind === "mount" && !engine.remote && !(await localEntry(path.source)))
      emit({
        type: "warning",
        service: name,
        text: `${path.source} does not exist, so Docker mounts an empty folder.`,
      });
    else
      throw refusal(
        `Service ${name} mounts ${path.source}, which the engine's machine does not have. Nothing was changed.`,
        await hintFor(goal, path),
      );
  }
}
