// A tar archive on its way to the server: compressed, counted, and shown as progress.

import { PassThrough, pipeline, type Readable } from "node:stream";
import { constants, createGzip } from "node:zlib";
import type { Upload } from "#docker";
import type { Host } from "#targets/shared/target";
import { formatBytes } from "#util";

export interface Payload {
  readonly title: string;
  /** About how large the archive is. */
  readonly bytes: number;
  readonly compressed?: boolean;
  pack(): Readable;
}

/** `send` makes the call that takes the archive. Resolves with its result, and the bytes that went over the wire. */
export async function transfer<T>(
  { emit, signal }: Host,
  { title, bytes, compressed, pack }: Payload,
  send: (upload: Upload) => Promise<T>,
): Promise<{ readonly result: T; readonly sent: number }> {
  let sent = 0;
  async function* showProgress(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    let done = 0;
    for await (const chunk of chunks) {
      done = Math.min(bytes, done + chunk.length);
      emit({ type: "progress", text: `sending ${title}: ${formatBytes(done)} of ${formatBytes(bytes)}`, tick: true });
      yield chunk;
    }
  }
  async function* count(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
    for await (const chunk of chunks) {
      sent += chunk.length;
      yield chunk;
    }
  }
  const level = compressed ? constants.Z_BEST_SPEED : constants.Z_DEFAULT_COMPRESSION;
  emit({ type: "progress", text: `sending ${title}` });
  // An error reaches the last stream, whose reader reports it.
  const open = (): Readable =>
    pipeline(pack(), showProgress, createGzip({ level }), count, new PassThrough(), () => {});
  const result = await send({ signal, open });
  emit({ type: "finished" });
  return { result, sent };
}
