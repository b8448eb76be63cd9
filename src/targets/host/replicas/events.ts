import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { addAbortSignal } from "node:stream";
import { streamEvents } from "#docker";
import { projectLabel } from "#model";
import type { Host } from "#targets/shared/target";

/** The longest that a wait lasts without a new inspection, in case the stream of events has broken. */
const RECHECK_MS = 500;

/** Calls back with the ID of each of the project's containers that has such an event. The stream may break unnoticed. */
export function onContainerEvents(
  { engine, project }: Host,
  event: readonly string[],
  listener: (id: string) => void,
  signal: AbortSignal,
): void {
  streamEvents(engine, { filters: { type: ["container"], event, label: [projectLabel(project)] } }).then(
    (input) =>
      createInterface({ input: addAbortSignal(signal, input) })
        .on("error", () => {})
        .on("line", (line) => listener(/"ID":"(\w+)"/.exec(line)?.[1] ?? "")),
    () => {},
  );
}

/** Tells at once when something happens to one of the project's containers. It only wakes: the caller then inspects. */
export class ContainerEvents {
  private readonly wakes = new EventEmitter().setMaxListeners(0);
  private readonly counts = new Map<string, number>();
  private readonly closing = new AbortController();

  constructor(host: Host) {
    const count = (id: string): void => {
      this.counts.set(id, this.seen(id) + 1);
      this.wakes.emit(id);
    };
    onContainerEvents(host, ["die", "destroy", "health_status"], count, this.closing.signal);
  }

  /** How many events the container has had. */
  seen(id: string): number {
    return this.counts.get(id) ?? 0;
  }

  /** Waits for an event after the `seen`th, for `limitMs` at most. */
  async after(id: string, seen: number, limitMs: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.seen(id) > seen) return;
    const wake = (): boolean => this.wakes.emit(id);
    const timer = setTimeout(wake, Math.min(limitMs, RECHECK_MS));
    await once(this.wakes, id, { signal }).catch(() => {});
    clearTimeout(timer);
    signal.throwIfAborted();
  }

  close(): void {
    this.closing.abort();
  }
}
