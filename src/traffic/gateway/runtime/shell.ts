// A shell in the gateway, through which we reach HAProxy's master CLI, and through that its old workers too.
import { createInterface } from "node:readline";
import { type Engine, EngineError, type ExecSession, openExec } from "#docker";
import { failure, messageOf, Problem, sleep } from "#util";
import { GAP_FILE, OWN_PORT } from "../layout.ts";

/** A shell that hears nothing for this long takes its caller for dead. */
export const SILENCE_SECONDS = 6;
const REPLY_MS = 10_000;
/** Long enough for a gateway to restart. */
const RECONNECT_MS = 30_000;
const END = "end-of-reply";
const OWNER_FILE = "/dev/shm/steering";

/** Resolves with the lines that a shell command prints. */
export type Send = (command: string) => Promise<string[]>;

/**
 * Each call has an `nc` of its own, whose input ends at once: some builds exit only then.
 *
 * Whatever ends the shell, it ends the drains and puts the weights back, unless a later shell has taken them over. After a kill it first waits
 * `lingerSeconds`, since the engine may still be stopping a drained replica.
 */
const script = (lingerSeconds: number): string => `
cli() { echo "$*; quit" | nc 127.0.0.1 ${OWN_PORT.runtimeApi}; }
workers() { for pid in $(cli show proc | awk '$2 == "worker" { print $1 }'); do calls=; for call; do calls="$calls@!$pid $call; "; done; cli "\${calls%; }"; done; }
steer() { echo $$ >${OWNER_FILE}; }
release() {
  [ "$(cat ${OWNER_FILE} 2>/dev/null)" = $$ ] || return 0
  workers "show servers state" | awk '
    $7 % 2 || int($7 / 8) % 2 { print $2 "/" $4, "state ready" }
    $8 > 1 && $8 != $9 { print $2 "/" $4, "weight", ($9 ? $9 : 1) }' | while read -r change; do
    workers "set server $change" >/dev/null
  done
  rm -f ${OWNER_FILE} ${GAP_FILE}
}
trap 'release; exit' TERM HUP
trap : PIPE
while read -t ${SILENCE_SECONDS} -r line; do eval "$line" </dev/null; echo; echo ${END}; done
exec >/dev/null 2>&1
[ "$(cat ${OWNER_FILE})" != $$ ] || sleep ${lingerSeconds}
release`;

export class GatewayShell {
  private connection?: { readonly session: ExecSession; readonly lines: AsyncIterator<string> };
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly engine: Engine,
    private readonly container: string,
    private readonly lingerSeconds: number = 0,
  ) {}

  /**
   * Runs one exchange at a time. One that throws anything but a Problem starts again in a new shell, so it must be
   * safe to repeat.
   */
  run<T>(exchange: (send: Send) => Promise<T>): Promise<T> {
    const result = this.queue.then(() => this.withRetries(exchange));
    this.queue = result.catch(() => {});
    return result;
  }

  async close(): Promise<void> {
    await this.queue;
    this.hangUp();
  }

  private hangUp(): void {
    this.connection?.session.connection.destroy();
    this.connection?.session.output.destroy();
    this.connection = undefined;
  }

  private async withRetries<T>(exchange: (send: Send) => Promise<T>): Promise<T> {
    const deadline = Date.now() + RECONNECT_MS;
    for (;;) {
      try {
        return await exchange((command) => this.send(command));
      } catch (error) {
        if (error instanceof Problem && !(error instanceof EngineError)) throw error;
        this.hangUp();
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

  private async connect(): Promise<NonNullable<GatewayShell["connection"]>> {
    const command = ["sh", "-c", script(this.lingerSeconds)];
    const session = await openExec(this.engine, this.container, command, { interactive: true });
    session.connection.on("error", () => {});
    const reader = createInterface({ input: session.output });
    session.output.on("close", () => reader.close());
    return { session, lines: reader.on("error", () => {})[Symbol.asyncIterator]() };
  }

  private async send(command: string): Promise<string[]> {
    this.connection ??= await this.connect();
    const { session, lines } = this.connection;
    const timer = setTimeout(() => this.hangUp(), REPLY_MS);
    try {
      session.connection.write(`${command}\n`);
      const reply: string[] = [];
      for (let line = await lines.next(); line.value !== END; line = await lines.next()) {
        if (line.done) throw new Error(reply.join("\n") || "the connection was closed");
        if (line.value) reply.push(line.value);
      }
      return reply;
    } finally {
      clearTimeout(timer);
    }
  }
}
