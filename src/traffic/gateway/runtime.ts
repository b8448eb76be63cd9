import { type Engine, EngineError, type ExecSession, openExec } from "#docker";
import { failure, messageOf, Problem, sleep } from "#util";
import { OWN_PORT } from "./layout.ts";

const PROMPT = /(?:^|\n)master[^\n>]*> $/;
const REPLY_MS = 10_000;
/** Long enough for a gateway to restart. */
const RECONNECT_MS = 30_000;

export type Send = (command: string) => Promise<string>;

export interface Processes {
  readonly reloads: number;
  readonly reloadFailed: boolean;
  readonly worker: string;
  /** Replaced by a reload, and still finishing their connections. */
  readonly oldWorkers: readonly string[];
}

/** HAProxy's master CLI, which reaches old workers too, through `nc` in the gateway. */
export class RuntimeApi {
  private connection?: Connection;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly engine: Engine,
    private readonly container: string,
    /** Called when the gateway hangs up, as it does on a reload. */
    private readonly onHangUp: () => void = () => {},
  ) {}

  /**
   * Runs one exchange at a time. One that throws anything but a Problem starts again on a new connection, so it
   * must be safe to repeat.
   */
  run<T>(exchange: (send: Send) => Promise<T>): Promise<T> {
    const result = this.queue.then(() => this.withRetries(exchange));
    this.queue = result.catch(() => {});
    return result;
  }

  async disconnect(): Promise<void> {
    await this.queue;
    this.connection?.close();
    this.connection = undefined;
  }

  private async withRetries<T>(exchange: (send: Send) => Promise<T>): Promise<T> {
    const deadline = Date.now() + RECONNECT_MS;
    for (;;) {
      try {
        const connection = this.connection ?? (await this.connect());
        return await exchange((command) => connection.send(command));
      } catch (error) {
        if (error instanceof Problem && !(error instanceof EngineError)) throw error;
        this.connection?.close();
        this.connection = undefined;
        const removed = error instanceof EngineError && error.status === 404;
        if (removed || Date.now() > deadline) {
          throw failure(
            `The gateway does not answer: ${messageOf(error)}`,
            `See what it says with: docker logs ${this.container.slice(0, 12)}`,
          );
        }
        await sleep(50);
      }
    }
  }

  private async connect(): Promise<Connection> {
    const command = ["nc", "127.0.0.1", String(OWN_PORT.runtimeApi)];
    const session = await openExec(this.engine, this.container, command, { interactive: true });
    const connection = new Connection(session, this.onHangUp);
    this.connection = connection;
    await connection.send("prompt");
    return connection;
  }
}

/** One connection, on which each reply ends with a prompt. */
class Connection {
  private received = "";
  private ended = false;
  private wake: () => void = () => {};

  constructor(
    private readonly session: ExecSession,
    onHangUp: () => void,
  ) {
    session.connection.on("error", () => {});
    session.output
      .setEncoding("utf8")
      .on("error", () => {})
      .on("data", (chunk: string) => {
        this.received += chunk;
        this.wake();
      })
      .on("close", () => {
        if (this.ended) return;
        this.close();
        onHangUp();
      });
  }

  async send(command: string): Promise<string> {
    const timer = setTimeout(() => this.close(), REPLY_MS);
    try {
      if (!this.ended) this.session.connection.write(`${command}\n`);
      while (!PROMPT.test(this.received)) {
        if (this.ended) throw new Error(this.received.trim() || "the connection was closed");
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
      }
      return this.received.replace(PROMPT, "").trim();
    } finally {
      this.received = "";
      clearTimeout(timer);
    }
  }

  close(): void {
    // The master has only ten connections, and can be slow to free one that was just dropped.
    if (!this.ended) this.session.connection.end("quit\n", () => this.session.connection.destroy());
    this.ended = true;
    this.wake();
  }
}

export async function listProcesses(send: Send): Promise<Processes> {
  const reply = await send("show proc");
  const [current = "", old = ""] = reply.split("# old workers");
  const workersIn = (text: string): string[] => text.match(/^\d+(?=\s+worker\b)/gm) ?? [];
  const master = /^\d+\s+master\s+(\d+)(?:\s+\[failed: (\d+)\])?/m.exec(current);
  const reloadFailed = Number(master?.[2]) > 0;
  // Newest first. After a failed reload, HAProxy 3 lists the worker that still serves among the old ones.
  const replaced = workersIn(old).sort((a, b) => Number(b) - Number(a));
  const worker = workersIn(current)[0] ?? (reloadFailed ? replaced.shift() : undefined);
  if (!master || !worker) throw new Error(`it lists no worker: ${reply}`);
  return { reloads: Number(master[1]), reloadFailed, worker, oldWorkers: replaced };
}
