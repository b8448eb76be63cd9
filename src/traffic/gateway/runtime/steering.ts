// One running gateway, during a rollout. Which replicas it can reach is up to its network. This only has it hold off.

import type { Engine } from "#docker";
import { failure, unique } from "#util";
import { GAP_FILE, TIER } from "../layout.ts";
import { GatewayShell, type Send, SILENCE_SECONDS } from "./shell.ts";
import { parseStatistics, type Server, type Statistics, statisticsCommand } from "./statistics.ts";

/** A gateway is read this often while somebody watches it, and otherwise only to show that we are alive. */
const HEARTBEAT_MS = { watched: 200, idle: (SILENCE_SECONDS * 1000) / 6 };
/** A server that has not taken a change after so many tries never will. */
const MOST_ROUNDS = 20;

export interface Endpoint {
  /** The replica's ID. */
  readonly id: string;
  /** Its address on the gateway's network. */
  readonly address: string;
}

/** Sees each of a gateway's statistics before the servers' states are set, and may begin drains. */
export interface Overseer {
  readonly watching: boolean;
  /** Returns commands for the gateway's shell. */
  oversee(steering: Steering, statistics: Statistics): string[];
}

export class Steering {
  /** Replica IDs by address: an address passes to a new container once its holder has stopped. */
  readonly holders = new Map<string, string>();
  private readonly shell: GatewayShell;
  /** By address. */
  private readonly draining = new Map<string, { readonly id: string; readonly lingers: boolean }>();
  /** Addresses that get requests only once the probe has found them well. */
  private readonly awaited = new Set<string>();
  private heartbeat?: NodeJS.Timeout;
  /** The sync that has yet to begin. */
  private waiting?: { readonly streams: boolean; readonly result: Promise<Statistics> };
  /** Infinity while one is under way. */
  private syncedAt = 0;

  constructor(
    engine: Engine,
    gateway: string,
    lingerSeconds: number,
    private readonly overseer?: Overseer,
  ) {
    this.shell = new GatewayShell(engine, gateway, lingerSeconds);
  }

  async open(): Promise<Statistics> {
    const statistics = await this.sync();
    this.heartbeat = setInterval(() => this.beat(), HEARTBEAT_MS.watched / 2).unref();
    return statistics;
  }

  /** `last` are commands for the shell. */
  async close(...last: string[]): Promise<void> {
    clearInterval(this.heartbeat);
    try {
      if (this.heartbeat) await this.run(...last, "release");
    } finally {
      await this.shell.close();
    }
  }

  run(...commands: string[]): Promise<string[]> {
    return this.shell.run((send) => send(commands.join("; ")));
  }

  /** Those of the ports on which the address accepts the gateway's connections now. */
  async openPorts(address: string, ports: readonly number[]): Promise<number[]> {
    const command = `for port in ${ports.join(" ")}; do nc -w 1 ${address} $port -e true 2>/dev/null && echo $port & done; wait`;
    return (await this.run(command)).map(Number);
  }

  drainOf(id: string): { readonly lingers: boolean } | undefined {
    return [...this.draining.values()].find((drain) => drain.id === id);
  }

  /** The replica has an address here, and is not being drained. */
  offers(id: string): boolean {
    return [...this.holders.values()].includes(id) && !this.drainOf(id);
  }

  /** Ends a drain of the replica, or of the one that had its address. */
  expect({ id, address }: Endpoint, untilProbed: boolean): void {
    for (const [drained, holder] of this.draining)
      if (holder.id === id || drained === address) this.draining.delete(drained);
    if (address) this.holders.set(address, id);
    if (untilProbed) this.awaited.add(address);
    else this.awaited.delete(address);
  }

  /** From the next sync on, the replica gets nothing new. One that `lingers` still gets what a rule sends it. */
  hold({ id, address }: Endpoint, lingers: boolean): void {
    this.draining.set(address, { id, lingers });
  }

  /** The replica has stopped, and so answers for nothing. */
  lose(id: string): void {
    for (const [address, holder] of this.holders) {
      if (holder !== id) continue;
      if (this.draining.has(address)) this.hold({ id, address }, false);
      else this.holders.delete(address);
    }
  }

  /** Stands in for the servers' next check, which may be a second away. */
  async mark(servers: readonly Server[], health: "up" | "down"): Promise<void> {
    await this.run(
      ...setServers(
        servers.flatMap(({ name, weightless }) => [
          `${name} health ${health}`,
          ...(weightless ? [`${name} weight 1`] : []),
        ]),
      ),
    );
  }

  /**
   * Brings every server to the state that it should have, which also mends what a restart or an earlier run left.
   * Callers that wait for their turn at the shell share one sync.
   */
  sync(streams: boolean = false): Promise<Statistics> {
    if (this.waiting && (this.waiting.streams || !streams)) return this.waiting.result;
    const result: Promise<Statistics> = this.shell
      .run((send) => {
        if (this.waiting?.result === result) this.waiting = undefined;
        return this.exchange(send, statisticsCommand(streams));
      })
      .finally(() => {
        this.syncedAt = Date.now();
      });
    this.waiting = { streams, result };
    return result;
  }

  private async exchange(send: Send, command: string): Promise<Statistics> {
    this.syncedAt = Infinity;
    for (let round = 1; ; round++) {
      const claim = this.draining.size > 0 ? `steer; : >${GAP_FILE}` : "steer";
      const statistics = parseStatistics(await send(`${claim}; ${command}`));
      const first = this.overseer?.oversee(this, statistics) ?? [];
      const changes = statistics.servers.flatMap((server) => this.changeOf(server) ?? []);
      const commands = [...first, ...setServers(changes)];
      const reply = commands.length > 0 ? await send(commands.join("; ")) : [];
      if (changes.length === 0) return statistics;
      if (round === MOST_ROUNDS)
        throw failure(`The gateway does not take "set server ${changes[0]}". ${reply[0] ?? ""}`.trim());
    }
  }

  private changeOf({ name, address, tier, state, old }: Server): string | undefined {
    if (old) return undefined;
    const drain = this.draining.get(address);
    if (drain?.lingers && tier !== TIER.fallback) return state === "up" ? `${name} state drain` : undefined;
    if (drain || (tier === TIER.fallback && this.awaited.has(address)))
      return state === "drained" ? undefined : `${name} state maint`;
    return state === "drained" || state === "lingers" ? `${name} state ready` : undefined;
  }

  private beat(): void {
    const due = Date.now() - this.syncedAt >= HEARTBEAT_MS[this.overseer?.watching ? "watched" : "idle"];
    // A gateway that stays out of reach fails the next call that somebody waits for.
    if (due) this.sync().catch(() => {});
  }
}

/** The shell's command for these calls of HAProxy's, if there are any. */
export const toWorkers = (calls: readonly string[]): string[] =>
  calls.length > 0
    ? [
        `workers ${unique(calls)
          .map((call) => `"${call}"`)
          .join(" ")}`,
      ]
    : [];

/** An old worker refuses these, and needs none. */
export const setServers = (changes: readonly string[]): string[] =>
  toWorkers(changes.map((change) => `set server ${change}`));
