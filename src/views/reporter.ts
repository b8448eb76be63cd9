import type { Writable } from "node:stream";
import type { createLogUpdate } from "log-update";
import type { RunEvent } from "#model";
import { Concealer } from "#secrets/concealer";
import { formatDuration } from "#util";
import { planText } from "./plan.ts";
import { inert, type Paint, painter } from "./text.ts";

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME_MS = 100;
/** How often a log gets a line of progress that changes all the time. */
const LOGGED_TICK_MS = 5000;

type Streams = Pick<NodeJS.Process, "stdout" | "stderr" | "env">;

/** Shows a command's events. When the result is data, it alone goes to standard output, and all else to standard error. */
export class Reporter {
  readonly paint: Paint;
  readonly concealer = new Concealer();
  /** What each service is doing, for the lines that stay at the bottom of a terminal. */
  private readonly active = new Map<string, { readonly text: string; readonly since: number }>();
  /** Output that is held back until its step has ended. */
  private readonly folded: string[] = [];
  private lastProgress = 0;
  private timer?: NodeJS.Timeout;

  private constructor(
    private readonly streams: Streams,
    private readonly out: Writable,
    private readonly live: ReturnType<typeof createLogUpdate> | undefined,
  ) {
    this.paint = painter(Boolean(live) && !streams.env.NO_COLOR);
  }

  static async open(streams: Streams, data: boolean): Promise<Reporter> {
    const out = data ? streams.stderr : streams.stdout;
    // Loading log-update adds a fifth to our start-up, so only a terminal pays for it.
    const terminal = out.isTTY && streams.env.TERM !== "dumb";
    const live = terminal ? (await import("log-update")).createLogUpdate(out, { showCursor: true }) : undefined;
    return new Reporter(streams, out, live);
  }

  readonly emit = (event: RunEvent): void => {
    const { concealer } = this;
    if (event.type === "mask") concealer.add(() => event.values);
    else if (event.type === "plan") {
      const { services, resources } = event.plan;
      concealer.spare([...services.map(({ service }) => service), ...resources.map(({ name }) => name)]);
      this.active.clear();
      this.print(planText(event.plan, this.paint));
    } else if (event.type === "finished") {
      this.active.delete(event.service ?? "");
      for (const text of this.folded.splice(0)) if (event.failed) this.line("output", event.service, text);
      this.draw();
    } else if (!event.tick || Date.now() - this.lastProgress >= (this.live ? FRAME_MS : LOGGED_TICK_MS)) {
      const text = concealer[event.type === "output" ? "foreign" : "own"](inert(event.text));
      if (event.type === "progress") this.lastProgress = Date.now();
      if (event.folded && this.live) this.folded.push(text);
      else this.line(event.type, event.service, text);
    }
  };

  print(text: string, stream: Writable = this.out): void {
    this.live?.clear();
    stream.write(`${text}\n`);
    this.draw();
  }

  data(text: string): void {
    this.print(text, this.streams.stdout);
  }

  error(message: string, hint?: string): void {
    this.stop();
    const text = [this.concealer.own(message), hint ?? []].flat().join("\n");
    this.print(`${this.paint("red", "Error:")} ${inert(text)}`, this.streams.stderr);
  }

  /** Ends the live lines, before a summary or a question. */
  stop(): void {
    this.active.clear();
    this.draw();
  }

  private line(type: "progress" | "output" | "note" | "warning", service: string | undefined, text: string): void {
    const { paint } = this;
    const name = service === undefined ? "" : `${inert(service)}: `;
    if (type === "warning") this.print(`${paint("yellow", "Warning:")} ${name}${text}`, this.streams.stderr);
    else if (type === "note") this.print(`${name}${text}`);
    else if (type === "output")
      this.log(`${paint("cyan", service === undefined ? "|" : `${inert(service)} |`)} ${text}`);
    else if (!this.live) this.log(`${name}${text}`);
    else {
      const since = this.active.get(service ?? "")?.since ?? Date.now();
      this.active.set(service ?? "", { text: `${name}${text}`, since });
      this.draw();
    }
  }

  private log(text: string): void {
    this.print(this.live ? text : `${new Date().toISOString()} ${text}`);
  }

  private draw(): void {
    if (!this.live) return;
    if (this.active.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
      this.live.clear();
      return;
    }
    this.timer ??= setInterval(() => this.draw(), FRAME_MS).unref();
    const frame = this.paint("cyan", SPINNER[Math.floor(Date.now() / FRAME_MS) % SPINNER.length] ?? "");
    const elapsed = (since: number): string =>
      this.paint("dim", formatDuration(Math.floor((Date.now() - since) / 1000) * 1000));
    this.live([...this.active.values()].map(({ text, since }) => `${frame} ${text} ${elapsed(since)}`).join("\n"));
  }
}
