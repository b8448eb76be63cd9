import { setMaxListeners } from "node:events";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { loadProject, locate, type Project, type ProjectFlags } from "../compose/project.ts";
import { Engine, EngineError } from "../docker/engine.ts";
import { Journal } from "../history/journal.ts";
import { describeHolder, Lock, type LockSetting } from "../history/lock.ts";
import { configShelf, networkShelf } from "../history/shelf.ts";
import { listContainers } from "../host/containers.ts";
import type { Host } from "../host/host.ts";
import { HostTarget } from "../host/target.ts";
import { allDone, unique } from "../model/data.ts";
import type { Labels } from "../model/definition.ts";
import { messageOf, Problem, refusal } from "../model/errors.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import type { Target } from "../model/target.ts";
import { STACK_LABEL } from "../swarm/labels.ts";
import { chooseTarget, roleOf, type TargetName } from "./choose-target.ts";
import type { ChangeFlags, Context } from "./context.ts";

const LOCK_TIMEOUT_MS = 10 * 60_000;
const NAME_THE_PROJECT = "Run the command in the project's folder, or name the project with -p NAME.";

/** One project on one engine, open for one command. */
export interface Session extends Host {
  readonly context: Context;
  readonly flags: ChangeFlags;
  readonly journal: Journal;
  readonly target: Target;
  readonly targetName: TargetName;
  readonly locking: LockSetting;
  /** The lock's name for this run. A session that only reads has none. */
  readonly run?: string;
  /** The project's files, if they are at hand. */
  readonly files?: Project;
}

export interface Access<T> {
  /** Whether it takes the lock, unless it is a dry run. */
  readonly writes: boolean;
  /** Names the project, and loads what else can be refused before the lock is waited for. */
  open(engine: Promise<Engine>): Promise<{ readonly project: string; readonly files?: Project; readonly loaded: T }>;
}

export async function withSession<T, R>(
  context: Context,
  flags: ChangeFlags,
  access: Access<T>,
  work: (session: Session, loaded: T) => Promise<R>,
): Promise<R> {
  const connecting = Engine.connect(context.cli);
  const opening = access.open(connecting);
  const role = connecting.then(roleOf);
  let lock: Lock | undefined;
  let target: Target | undefined;
  try {
    await allDone<unknown>([connecting, opening, role]);
    const [unguarded, { project, files, loaded }] = [await connecting, await opening];
    const choice = { asked: flags.target, writes: access.writes };
    const targetName = await chooseTarget(unguarded, await role, project, choice);
    const shelfOn = targetName === "swarm" ? configShelf : networkShelf;
    const locking = { shelf: shelfOn(unguarded, project), self: context.self, now: () => unguarded.now() };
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
    const host: Host = { project, engine, cli: context.cli, emit: context.emit, signal, hooks: context.hooks };
    const journal = new Journal(shelfOn(engine, project), project);
    await journal.read();
    target = targetName === "swarm" ? await swarmTarget(host) : new HostTarget(host);
    const session = { ...host, context, flags, journal, target, targetName, locking, run: lock?.holder.run };
    return await work({ ...session, files: files && belongs(files, flags, journal) ? files : undefined }, loaded);
  } finally {
    target?.close();
    // If the engine is gone, the lease runs out by itself.
    await lock?.release().catch(() => {});
    await connecting.then(
      (engine) => engine.close(),
      () => {},
    );
  }
}

async function swarmTarget(host: Host): Promise<Target> {
  const { SwarmTarget } = await import("../swarm/target.ts");
  // The hooks' environment has what `docker --config` said.
  return new SwarmTarget({ ...host, configDirectory: host.hooks.env.DOCKER_CONFIG || join(homedir(), ".docker") });
}

/** With only `-p NAME`, the files in this folder may be another project's, whose hooks and secrets are not ours to use. */
function belongs(files: Project, flags: ProjectFlags, journal: Journal): boolean {
  if (!flags.projectName || flags.file?.length || flags.projectDirectory) return true;
  const records = Object.values(journal.history.services);
  return records.length === 0 || records.some(({ origin }) => origin.directory === files.origin.directory);
}

export async function loadFiles(
  context: Context,
  flags: ProjectFlags,
  named: readonly string[] = [],
): Promise<Project> {
  return loadProject(context.cli, flags, named, flags.file?.includes("-") ? await context.readStdin() : undefined);
}

/** For commands that work from history: the files are used if they are there and readable, and not missed if not. */
export function byHistory(context: Context, flags: ChangeFlags, use: "reads" | "writes"): Access<undefined> {
  const given = flags.projectName ?? context.cli.env.COMPOSE_PROJECT_NAME;
  return {
    writes: use === "writes",
    async open(engine) {
      if (given && !/^[a-z0-9][a-z0-9_-]*$/.test(given)) {
        throw refusal(
          `"${given}" is not a project name.`,
          "A name has lowercase letters, digits, - and _, and begins with a letter or digit.",
        );
      }
      if (given && (use === "reads" || flags.namespace)) return { project: given, loaded: undefined };
      const origin = await locate(context.cli, flags);
      const files =
        origin.files.length === 0
          ? undefined
          : await loadFiles(context, flags).catch((error) => {
              if (!(error instanceof Problem) || error.kind !== "refused") throw error;
              context.emit({
                type: "warning",
                text: `The project's files cannot be read, so this works from history alone. ${messageOf(error)}`,
              });
              return undefined;
            });
      const found =
        files?.model.name ?? given ?? (await projectIn(await engine, origin.directory, origin.files.length > 0));
      const project = found ?? flags.fallbackProject;
      if (project === undefined) throw refusal("There is no Compose file here.", NAME_THE_PROJECT);
      return { project, files, loaded: undefined };
    },
  };
}

/** The project that was deployed from a folder whose files are now broken or gone. */
async function projectIn(engine: Engine, directory: string, hasFiles: boolean): Promise<string | undefined> {
  const label = `${COMPOSE_LABEL.directory}=${directory}`;
  const [containers, services] = await Promise.all([
    listContainers(engine, label),
    engine.get<{ Spec: { Labels: Labels } }[]>("/services", { filters: { label: [label] } }).catch((error) => {
      if (!(error instanceof EngineError)) throw error;
      return [];
    }),
  ]);
  const [only, ...more] = unique([
    ...containers.flatMap(({ Labels }) => Labels[COMPOSE_LABEL.project] ?? []),
    ...services.flatMap(({ Spec }) => Spec.Labels[STACK_LABEL.namespace] ?? []),
  ]);
  if (only && more.length === 0) return only;
  if (!only && hasFiles)
    return basename(directory)
      .toLowerCase()
      .replace(/[^a-z0-9_-]|^[_-]+/g, "");
  if (!only) return undefined;
  throw refusal(`Several projects were deployed from this folder: ${[only, ...more].join(", ")}.`, NAME_THE_PROJECT);
}
