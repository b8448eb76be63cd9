import type { Duplex, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { sleep } from "#util";
import type { Engine } from "./engine.ts";
import { unframe } from "./logs.ts";

export interface ExecOptions {
  readonly user?: string;
  readonly privileged?: boolean;
  readonly workingDir?: string;
  readonly env?: readonly string[];
  readonly input?: string;
  readonly signal?: AbortSignal;
}

export interface ExecSession {
  readonly id: string;
  /** Write to it for the process's input; destroy it to hang up. */
  readonly connection: Duplex;
  /** Standard output and, unless it is `quiet`, error together. */
  readonly output: Readable;
}

export async function openExec(
  engine: Engine,
  container: string,
  command: readonly string[],
  options: ExecOptions & { readonly interactive: boolean; readonly quiet?: boolean },
): Promise<ExecSession> {
  const { Id: id } = await engine.post<{ Id: string }>(`/containers/${container}/exec`, {
    body: {
      Cmd: command,
      User: options.user,
      Privileged: options.privileged,
      WorkingDir: options.workingDir,
      Env: options.env,
      AttachStdin: options.interactive,
      AttachStdout: true,
      AttachStderr: !options.quiet,
    },
  });
  const connection = await engine.hijack(`/exec/${id}/start`, {});
  return { id, connection, output: unframe(connection) };
}

/** The input of a container's own process. */
export const attachInput = (engine: Engine, container: string): Promise<Duplex> =>
  engine.hijack(`/containers/${container}/attach`, undefined, { stream: true, stdin: true, stdout: true });

/** The output can close a moment before the engine has recorded the status. */
export async function execStatus(engine: Engine, id: string, signal?: AbortSignal): Promise<number> {
  for (;;) {
    const state = await engine.get<{ Running: boolean; ExitCode: number | null }>(`/exec/${id}/json`);
    if (!state.Running) return state.ExitCode ?? 126;
    signal?.throwIfAborted();
    await sleep(10);
  }
}

/** Runs a command in a container to its end. */
export async function exec(
  engine: Engine,
  container: string,
  command: readonly string[],
  options: ExecOptions = {},
): Promise<{ readonly status: number; readonly output: string }> {
  const { input, signal } = options;
  signal?.throwIfAborted();
  const session = await openExec(engine, container, command, { ...options, interactive: input !== undefined });
  const hangUp = (): void => void session.output.destroy(signal?.reason);
  signal?.addEventListener("abort", hangUp);
  try {
    if (input !== undefined) session.connection.end(input);
    const output = await text(session.output);
    return { status: await execStatus(engine, session.id, signal), output };
  } finally {
    signal?.removeEventListener("abort", hangUp);
    session.connection.destroy();
  }
}
