import { setMaxListeners } from "node:events";
import { Engine } from "#docker";
import { describeHolder, Lock, type LockSetting } from "#history/lock";
import { HistoryStore } from "#history/store";
import { loadProject, type Project, type ProjectFlags } from "#sources/compose/project";
import { chooseTarget, swarmRole, TARGETS } from "#targets/choose";
import type { Host, Target } from "#targets/shared/target";
import { allDone } from "#util";
import type { ChangeFlags, Context } from "./context.ts";
import { learnFiles, learnHistory } from "./known-secrets.ts";

const LOCK_TIMEOUT_MS = 10 * 60_000;

/** One project on one engine, open for one command. */
export interface Session extends Host {
  readonly context: Context;
  readonly flags: ChangeFlags;
  readonly store: HistoryStore;
  readonly target: Target;
  readonly locking: LockSetting;
  /** The lock's name for this run. A session that only reads has none. */
  readonly run?: string;
  /** The project's files, if they could be read. */
  readonly files?: Project;
}

/** The project that a command works on, with its files if they could be read. */
export type FoundProject = Pick<Session, "project" | "files">;

export interface Access<T extends FoundProject> {
  /** Whether it takes the lock, unless it is a dry run. */
  readonly writes: boolean;
  /** Names the project. It also loads whatever could be refused, so that a refusal does not wait for the lock. */
  open(engine: Promise<Engine>): Promise<T>;
}

export async function withSession<T extends FoundProject, R>(
  context: Context,
  access: Access<T>,
  work: (session: Session, opened: T) => Promise<R>,
): Promise<R> {
  const { flags } = context;
  const connecting = context.engine ?? Engine.connect(context.cli);
  const opening = access.open(connecting);
  const role = connecting.then(swarmRole);
  let lock: Lock | undefined;
  let target: Target | undefined;
  try {
    await allDone<unknown>([connecting, opening, role]);
    const [unguarded, opened] = [await connecting, await opening];
    const { project, files } = opened;
    const choice = { asked: flags.target, writes: access.writes };
    const chosen = TARGETS[await chooseTarget(unguarded, await role, project, choice)];
    const locking = { records: chosen.records(unguarded, project), self: context.self, now: () => unguarded.now() };
    if (access.writes && !flags.dryRun) {
      lock = await Lock.acquire(locking, {
        limitMs: flags.lockTimeout ?? LOCK_TIMEOUT_MS,
        signal: context.signal,
        onWait: (holder) =>
          context.emit({ type: "note", text: `Waiting for the lock, held by ${describeHolder(holder)}.` }),
      });
    }
    const held = lock;
    const engine = held ? unguarded.guardedBy(() => held.check()) : unguarded;
    const signal = AbortSignal.any([context.signal, ...(held ? [held.lost] : [])]);
    setMaxListeners(0, signal);
    const { cli, emit, hooks, self } = context;
    const host: Host = { project, engine, cli, emit, signal, hooks, self };
    const store = new HistoryStore(chosen.records(engine, project), project);
    learnHistory(context.concealer, project, await store.read());
    target = chosen.open(host);
    const session = { ...host, context, flags, store, target, locking, run: lock?.holder.run };
    return await work({ ...session, files: files && belongs(files, flags, store) ? files : undefined }, opened);
  } finally {
    target?.close?.();
    // If the engine is gone, the lease runs out by itself.
    await lock?.release().catch(() => {});
    if (!context.engine) (await connecting.catch(() => undefined))?.close();
  }
}

/** With only `-p NAME`, the files in this folder may be another project's, whose hooks and secrets are not ours to use. */
function belongs(files: Project, flags: ProjectFlags, store: HistoryStore): boolean {
  if (!flags.projectName || flags.file?.length || flags.projectDirectory) return true;
  const records = Object.values(store.history.services);
  return records.length === 0 || records.some(({ origin }) => origin.directory === files.origin.directory);
}

export async function loadFiles(context: Context, named: readonly string[] = []): Promise<Project> {
  const { flags } = context;
  const input = flags.file?.includes("-") ? await context.readStdin() : undefined;
  const project = await loadProject(context.cli, flags, named, input);
  learnFiles(context.concealer, project);
  return project;
}

/** For a command that cannot do without the project's files. */
export function withFiles<R>(
  context: Context,
  { writes, load = loadFiles(context) }: { readonly writes: boolean; readonly load?: Promise<Project> },
  work: (session: Session, files: Project) => Promise<R>,
): Promise<R> {
  const opening = load.then((files) => ({ project: files.model.name, files }));
  return withSession(context, { writes, open: () => opening }, (session, { files }) => work(session, files));
}
