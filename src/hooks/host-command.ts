import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { HOOK_FIELDS, HostCommand } from "#model";
import { failure, messageOf, render, sleep } from "#util";

export type HookValues = Partial<Record<(typeof HOOK_FIELDS)[number], string>>;

export interface HookSetting {
  /** It points `docker` at the engine of this run. */
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly cwd: string;
  /** Signals a process group. */
  readonly killGroup: (leader: number, signal: NodeJS.Signals) => void;
}

const TERM_GRACE_MS = 1000;
/** A child that the hook left in the background may hold its output open for ever. */
const LAST_OUTPUT_MS = 200;

/** The interpreter that a script's first line names, split as Linux splits it. */
export function interpreterOf(script: string): string[] | undefined {
  const [, program, argument] = /^#![ \t]*(\S+)[ \t]*(.*\S)?/.exec(script) ?? [];
  return program ? [program, ...(argument ? [argument] : [])] : undefined;
}

/** Runs a hook on this machine. Throws when it fails. `signal` ends it and its children. */
export async function runHostCommand(
  hook: HostCommand,
  given: HookValues,
  setting: HookSetting,
  onLine: (line: string) => void,
  signal?: AbortSignal,
): Promise<void> {
  signal?.throwIfAborted();
  const values = { ContainerID: "", ContainerShortID: "", ContainerIP: "", ProjectName: "", ServiceName: "", ...given };
  const env = { ...setting.env };
  for (const [field, value] of Object.entries(values))
    env[`ORCHESTRATE_${field.replace(/(?<=[a-z])(?=[A-Z])/g, "_").toUpperCase()}`] = value;
  const script = render(hook.script, values);
  const folder = await mkdtemp(join(tmpdir(), "orchestrate-hook-"));
  const file = join(folder, "script");
  await writeFile(file, script);
  const [program = "/bin/sh", ...args] = [...(interpreterOf(script) ?? ["/bin/sh"]), file];
  // `detached` makes a process group, which is the only way to end the hook's children too.
  const options = { env, cwd: setting.cwd, detached: true };

  if (hook.detached) {
    const child = spawn("/bin/sh", ["-c", '"$@"; rm -rf "$0"', folder, program, ...args], {
      ...options,
      stdio: "ignore",
    });
    await once(child, "spawn");
    return child.unref();
  }
  try {
    const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    for (const input of [child.stdout, child.stderr]) createInterface({ input }).on("line", onLine);
    const closed = once(child, "close").catch(() => {});
    const [status, killer] = await once(child, "exit", { signal }).catch(async (error) => {
      if (!signal?.aborted) throw failure(`${hook.key} could not be started: ${messageOf(error)}`);
      await endGroup(child, setting, closed);
      throw signal.reason;
    });
    await Promise.race([closed, once(AbortSignal.timeout(LAST_OUTPUT_MS), "abort")]);
    if (status !== 0)
      throw failure(killer ? `${hook.key} was ended by ${killer}` : `${hook.key} exited with status ${status}`);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function endGroup({ pid }: ChildProcess, setting: HookSetting, closed: Promise<unknown>): Promise<void> {
  if (!pid) return;
  setting.killGroup(pid, "SIGTERM");
  await Promise.race([closed, sleep(TERM_GRACE_MS)]);
  setting.killGroup(pid, "SIGKILL");
}
