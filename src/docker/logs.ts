import { createInterface } from "node:readline";
import { pipeline, type Readable, Transform } from "node:stream";
import type { Task } from "#model";
import type { Engine } from "./engine.ts";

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

export interface LogQuery {
  readonly follow?: boolean;
  readonly tail?: number;
  /** In seconds. As text, it can have all nine decimals. */
  readonly since?: number | string;
  readonly timestamps?: boolean;
}

/** A container's or a task's output, line by line. With `follow` it ends when that stops, or on `signal`. */
export async function* logLines(
  engine: Engine,
  source: Task | { readonly Id: string; readonly Config: { readonly Tty?: boolean } },
  query: LogQuery,
  signal?: AbortSignal,
): AsyncGenerator<string> {
  const [path, tty] =
    "Id" in source
      ? [`/containers/${source.Id}`, source.Config.Tty]
      : [`/tasks/${source.ID}`, source.Spec.ContainerSpec.TTY];
  const response = await engine.stream(`${path}/logs`, { stdout: true, stderr: true, ...query }, signal);
  try {
    // A reader that stops early no longer listens when the response is cut off below.
    yield* createInterface({ input: tty ? response : unframe(response), signal }).on("error", () => {});
  } finally {
    if (!response.complete) response.destroy();
  }
}

/** As many lines as can be had: some logging drivers cannot be read, and a stream can break. */
export async function* availableLogLines(...args: Parameters<typeof logLines>): AsyncGenerator<string> {
  try {
    yield* logLines(...args);
  } catch {}
}
