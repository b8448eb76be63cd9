// Runs one probe or lifecycle hook of a pod.

import { EngineError, exec } from "#docker";
import type { Container, Handler } from "#model";
import type { Host } from "#targets/shared/target";
import { formatDuration, sleep, timeLimit } from "#util";
import { SANDBOX } from "./members.ts";
import { inSandbox, networkCheck } from "./sandbox.ts";

/** The engine's time to start a process, which does not count against the handler. */
const OVERHEAD_MS = 1000;

export interface PodContext {
  readonly host: Host;
  /** By their names in the manifest. */
  readonly containers: ReadonlyMap<string, Container>;
  readonly signal: AbortSignal;
}

/** Resolves with the reason if it fails. */
export async function runHandler(
  { host, containers, signal }: PodContext,
  owner: string,
  handler: Handler,
  limitMs: number,
): Promise<string | undefined> {
  const limited = timeLimit(limitMs + OVERHEAD_MS, signal);
  try {
    if (handler.kind === "sleep") return void (await sleep(handler.ms, limited));
    const [container, command] =
      handler.kind === "exec" ? [owner, handler.command] : [SANDBOX, inSandbox(networkCheck(handler, limitMs))];
    const id = containers.get(container)?.Id ?? "-";
    const { status, output } = await exec(host.engine, id, command, { signal: limited });
    return status === 0 ? undefined : `exit ${status}: ${output.trim() || "no output"}`;
  } catch (error) {
    signal.throwIfAborted();
    if (limited.aborted) return `it did not end in ${formatDuration(limitMs)}`;
    if (error instanceof EngineError) return error.message;
    throw error;
  }
}
