// Whether a service's containers have the present text of the files that they mount. The engine is asked, since the
// files are on its machine.

import { exec, inspectContainer, readTree, statPath } from "#docker";
import type { DeclaredMount, FileState, Findings, Mount, Replica, Workload } from "#model";
import {
  declaredMounts,
  fileDigest,
  fileMounts,
  holdsDatabase,
  isConfiguration,
  isSocket,
  isSystemPath,
  manifestOf,
  programOf,
} from "#model";
import type { Host } from "#targets/shared/target";
import { RELOADABLE } from "#traffic/proxies/all";
import { canonical } from "#util";

/** A larger file is compared by its size and time alone. */
const LARGEST_BYTES = 4 * 1024 * 1024;
/** A database reads these only when it is first made. */
const INIT_SCRIPTS = /^\/docker-entrypoint-initdb\.d(\/|$)/;
/** Restarting would lose what the container wrote to its own copy. */
const DATABASE_FILE = /\.(db|sqlite3?|rdb|aof|log)$/;

export interface FileComparison {
  /** The files of which some replica still has an old version. */
  readonly changed: readonly DeclaredMount[];
  /** What the replicas have now, and what they will have after a reload or a replacement. */
  readonly had: Findings["mounted"];
  readonly present: Findings["mounted"];
}

interface FileSnapshot {
  readonly mount: DeclaredMount;
  readonly changedAt: number;
  /** None for a file that the container itself may write. */
  readonly state?: FileState;
}

export function watchedMounts(workload: Workload): DeclaredMount[] {
  if (manifestOf(workload) || workload.oneShot) return [];
  const isDatabase = ({ target, writable }: Mount): boolean =>
    writable && (DATABASE_FILE.test(target) || holdsDatabase(programOf(workload), target));
  const binds = declaredMounts(workload)
    .filter((mount) => mount.type === "bind" && !isSocket(mount) && !isSystemPath(mount) && !isDatabase(mount))
    .map((mount) => ({ ...mount, title: `the file ${mount.source}` }));
  return [...fileMounts(workload), ...binds].filter(({ target }) => !INIT_SCRIPTS.test(target));
}

async function snapshot(
  { engine }: Host,
  id: string,
  mount: DeclaredMount,
  whole: boolean,
  key: string,
  known?: FileState,
): Promise<FileSnapshot | undefined> {
  const found = await statPath(engine, id, mount.target);
  const folder = found?.kind === "folder";
  // Any folder but a proxy's is taken to be read as it changes.
  const readOnce = whole || RELOADABLE.some(({ folders }) => folders.test(mount.target));
  if (!found || (folder ? !readOnce : found.kind !== "file")) return undefined;
  const { changedAt } = found;
  if (!folder && mount.writable && !isConfiguration(mount)) return { mount, changedAt };
  const stat = folder ? "" : fileDigest(key, canonical(found));
  if (!folder && known?.stat === stat) return { mount, changedAt, state: known };
  const entries = await readTree(engine, id, mount.target, LARGEST_BYTES);
  if (!entries) return folder ? undefined : { mount, changedAt, state: { stat, digest: stat } };
  const contents = entries.map(({ header, data }) => [header.name, header.linkname, data && fileDigest(key, data)]);
  return {
    mount,
    changedAt: Math.max(changedAt, ...entries.map(({ header }) => Number(header.mtime ?? 0))),
    state: { stat, digest: fileDigest(key, canonical(contents)) },
  };
}

/** A file as the running container sees it. Undefined if `cat` cannot read it there. */
export async function readInside({ engine }: Host, { id }: Replica, path: string): Promise<string | undefined> {
  const result = await exec(engine, id, ["cat", path]).catch(() => undefined);
  return result?.status === 0 ? result.output : undefined;
}

/** The paths at which the container holds on to a file that the host has deleted, as git does to replace one. */
export async function deletedMounts(host: Host, replica: Replica): Promise<string[] | undefined> {
  const mounts = await readInside(host, replica, "/proc/self/mountinfo");
  if (mounts === undefined) return undefined;
  return [...mounts.matchAll(/\/\/deleted (\S+)/g)].map(([, path = ""]) => path.replaceAll("\\040", " "));
}

/** `replicas` run, and have the workload's mounts. `known` is what the last comparison found. */
export async function compareFiles(
  host: Host,
  workload: Workload,
  replicas: readonly Replica[],
  known: Findings["mounted"],
  key: string,
): Promise<FileComparison | undefined> {
  const [first] = replicas;
  if (!first) return undefined;
  const declared = fileMounts(workload).map(({ target }) => target);
  const snapshots: FileSnapshot[] = [];
  for (const mount of watchedMounts(workload)) {
    const whole = declared.includes(mount.target);
    const found = await snapshot(host, first.id, mount, whole, key, known?.files[mount.target]);
    if (found) snapshots.push(found);
  }
  if (snapshots.length === 0) return undefined;
  if (known && snapshots.every(({ mount, state }) => state && state === known.files[mount.target]))
    return { changed: [], had: known, present: known };

  const starts = await Promise.all(
    replicas.map(async ({ id }) => Date.parse((await inspectContainer(host.engine, id))?.State.StartedAt ?? "")),
  );
  const changed: DeclaredMount[] = [];
  for (const { mount, state, changedAt } of snapshots) {
    const before = known?.files[mount.target];
    // A time in the future tells nothing.
    const edited = (startedAt: number): boolean => changedAt > startedAt && changedAt < host.engine.now() + 2000;
    const stale = (startedAt: number): boolean =>
      before
        ? before.digest !== state?.digest && (startedAt <= (known?.time ?? 0) || edited(startedAt))
        : edited(startedAt);
    const behind = replicas.find((_, index) => stale(starts[index] ?? 0));
    if (behind && (state || (await deletedMounts(host, behind))?.includes(mount.target))) changed.push(mount);
  }
  const files = Object.fromEntries(snapshots.flatMap(({ mount, state }) => (state ? [[mount.target, state]] : [])));
  const present = { time: Math.max(0, ...starts.filter(Boolean)), files };
  return { changed, had: changed.length > 0 ? known : present, present };
}
