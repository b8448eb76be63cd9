import { createInterface } from "node:readline";
import { type Duplex, pipeline, type Readable, Transform } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Engine } from "./engine.ts";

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
  /** Standard output and error together. */
  readonly output: Readable;
}

/** Strips the eight-byte headers with which the engine interleaves two outputs when there is no terminal. */
export function unframe(source: Readable): Readable {
  let pending: Buffer = Buffer.alloc(0);
  const frames = new Transform({
    transform(chunk: Buffer, _, done): void {
      pending = Buffer.concat([pending, chunk]);
      while (pending.length >= 8 && pending.length >= 8 + pending.readUInt32BE(4)) {
        const end = 8 + pending.readUInt32BE(4);
        this.push(pending.subarray(8, end));
        pending = pending.subarray(end);
      }
      done();
    },
  });
  // An error reaches the reader through `frames`.
  return pipeline(source, frames, () => {});
}

export async function openExec(
  engine: Engine,
  container: string,
  command: readonly string[],
  options: ExecOptions & { readonly interactive: boolean },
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
      AttachStderr: true,
    },
  });
  const connection = await engine.hijack(`/exec/${id}/start`, {});
  return { id, connection, output: unframe(connection) };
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
    // The output can close a moment before the engine has recorded the status.
    for (;;) {
      const state = await engine.get<{ Running: boolean; ExitCode: number | null }>(`/exec/${session.id}/json`);
      if (!state.Running) return { status: state.ExitCode ?? 126, output };
      signal?.throwIfAborted();
      await sleep(10);
    }
  } finally {
    signal?.removeEventListener("abort", hangUp);
    session.connection.destroy();
  }
}

/** A container's output, line by line. With `follow` it ends when the container stops, or on `signal`. */
export async function* logLines(
  engine: Engine,
  container: { readonly Id: string; readonly Config: { readonly Tty?: boolean } },
  query: { readonly follow?: boolean; readonly tail?: number; readonly since?: number; readonly timestamps?: boolean },
  signal?: AbortSignal,
): AsyncGenerator<string> {
  const response = await engine.stream(`/containers/${container.Id}/logs`, { stdout: true, stderr: true, ...query });
  try {
    // A reader that stops early no longer listens when the response is cut off below.
    yield* createInterface({ input: container.Config.Tty ? response : unframe(response), signal }).on(
      "error",
      () => {},
    );
  } finally {
    if (!response.complete) response.destroy();
  }
}
