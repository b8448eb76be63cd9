import { EventEmitter, once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { streamEvents } from "#docker";
import { projectLabel } from "#model";
import type { Host } from "#targets/shared/target";

/** The longest that a wait lasts without a new inspection, in case the stream of events has broken. */
const RECHECK_MS = 500;

/** Tells at once when something happens to one of the project's containers. It only wakes: the caller then inspects. */
export class ContainerEvents {
  private readonly wakes = new EventEmitter().setMaxListeners(0);
  private readonly counts = new Map<string, number>();
  private readonly stream: Promise<IncomingMessage | undefined>;

  constructor({ engine, project }: Host) {
    const filters = {
      type: ["container"],
      event: ["die", "destroy", "health_status"],
      label: [projectLabel(project)],
    };
    this.stream = streamEvents(engine, { filters }).catch(() => undefined);
    this.stream.then((input) => {
      if (!input) return;
      createInterface({ input })
        .on("error", () => {})
        .on("line", (line) => {
          const id = /"ID":"(\w+)"/.exec(line)?.[1] ?? "";
          this.counts.set(id, this.seen(id) + 1);
          this.wakes.emit(id);
        });
    });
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
    this.stream.then((response) => response?.destroy());
  }
}
