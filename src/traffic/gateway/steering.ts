// One running gateway, during a rollout. Which replicas it can reach is up to its network. This only has it hold off.
import type { Engine } from "#docker";
import { sleep, unique } from "#util";
import { GAP_FILE } from "./layout.ts";
import type { DrainLimits } from "./settings.ts";
import { GatewayShell, type Send, SILENCE_SECONDS } from "./shell.ts";
import { parseStatistics, type Server, type Statistics, statisticsCommand } from "./statistics.ts";

const HEARTBEAT_MS = (SILENCE_SECONDS * 1000) / 6;
const POLL_MS = { first: 5, last: 100 };
/** A list of streams can be long, so it is asked for only this often. */
const STREAMS_MS = 1000;

export interface Endpoint {
  /** The replica's ID. */
  readonly id: string;
  /** Its address on the gateway's network. */
  readonly address: string;
}

export class Steering {
  private readonly shell: GatewayShell;
  /** Replica IDs by address: an address passes to a new container once its holder has stopped. */
  private readonly draining = new Map<string, string>();
  /** Addresses that get requests only once the probe has found them well. */
  private readonly awaited = new Set<string>();
  private heartbeat?: NodeJS.Timeout;
  private beating = false;

  constructor(engine: Engine, gateway: string, lingerSeconds: number) {
    this.shell = new GatewayShell(engine, gateway, lingerSeconds);
  }

  async open(): Promise<Statistics> {
    const statistics = await this.sync();
    this.heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS).unref();
    return statistics;
  }

  async close(): Promise<void> {
    clearInterval(this.heartbeat);
    try {
      if (this.heartbeat) await this.shell.run((send) => send("release"));
    } finally {
      await this.shell.close();
    }
  }

  /** Those of the ports on which the address accepts the gateway's connections now. */
  async openPorts(address: string, ports: readonly number[]): Promise<number[]> {
    const command = `for port in ${ports.join(" ")}; do nc -w 1 ${address} $port -e true 2>/dev/null && echo $port & done; wait`;
    return (await this.shell.run((send) => send(command))).map(Number);
  }

  hasDrained(id: string): boolean {
    return [...this.draining.values()].includes(id);
  }

  /** Ends a drain of the replica, or of the one that had its address. */
  expect({ id, address }: Endpoint, untilProbed: boolean): void {
    for (const [drained, holder] of this.draining)
      if (holder === id || drained === address) this.draining.delete(drained);
    if (untilProbed) this.awaited.add(address);
    else this.awaited.delete(address);
  }

  /** Stands in for the servers' next check, which may be a second away. */
  async mark(servers: readonly Server[], health: "up" | "down"): Promise<void> {
    await this.shell.run((send) =>
      setServers(
        send,
        servers.flatMap(({ name, weightless }) => [
          `${name} health ${health}`,
          ...(weightless ? [`${name} weight 1`] : []),
        ]),
      ),
    );
  }

  /** Resolves with how many connections the replica still had when time ran out. */
  async drain({ id, address }: Endpoint, limits: DrainLimits, onWait: (requests: number) => void): Promise<number> {
    this.draining.set(address, id);
    const began = Date.now();
    let [streamsEnd, nextLook] = [began + limits.streamMs, began + Math.min(STREAMS_MS, limits.streamMs)];
    for (let pause = POLL_MS.first; ; pause = Math.min(pause * 2, POLL_MS.last)) {
      const now = Date.now();
      const looks = now >= Math.min(nextLook, streamsEnd);
      const own = (await this.sync(looks)).servers.filter((server) => server.address === address);
      const sum = (key: "connections" | "unanswered"): number => own.reduce((all, server) => all + server[key], 0);
      if (sum("connections") === 0 || this.draining.get(address) !== id) return 0;
      if (looks) nextLook = now + STREAMS_MS;
      if (sum("unanswered") > 0 && now < began + limits.requestMs) {
        // Its response needs time too.
        streamsEnd = Math.max(streamsEnd, now + STREAMS_MS + limits.streamMs);
        onWait(sum("unanswered"));
      } else if (looks && (now >= streamsEnd || sum("unanswered") === sum("connections"))) return sum("connections");
      await sleep(pause);
    }
  }

  /** Brings every server to the state that it should have, which also mends what a restart or an earlier run left. */
  sync(streams: boolean = false): Promise<Statistics> {
    return this.shell.run(async (send) => {
      const claim = this.draining.size > 0 ? `steer; : >${GAP_FILE}` : "steer";
      for (;;) {
        const statistics = parseStatistics(await send(`${claim}; ${statisticsCommand(streams)}`));
        const changes = statistics.servers.flatMap(({ name, address, fallback, state, old }) => {
          const held = this.draining.has(address) || (fallback && this.awaited.has(address));
          return old || held === (state === "drained") ? [] : `${name} state ${held ? "maint" : "ready"}`;
        });
        if (changes.length === 0) return statistics;
        await setServers(send, changes);
      }
    });
  }

  private beat(): void {
    if (this.beating) return;
    this.beating = true;
    // A gateway that stays out of reach fails the next call that somebody waits for.
    this.sync()
      .catch(() => {})
      .finally(() => {
        this.beating = false;
      });
  }
}

/** An old worker refuses these, and needs none. */
const setServers = (send: Send, changes: readonly string[]): Promise<string[]> =>
  send(
    `workers ${unique(changes)
      .map((change) => `"set server ${change}"`)
      .join(" ")}`,
  );
