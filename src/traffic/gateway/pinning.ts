import { type Engine, exec, tolerate } from "#docker";
import { failure, sleep } from "#util";
import { LEASE_SECONDS } from "./layout.ts";
import { RuntimeApi } from "./runtime.ts";
import { type Slot, type SlotReport, steer } from "./steering.ts";

const RENEW_MS = (LEASE_SECONDS * 1000) / 6;
const POLL_MS = { first: 5, last: 100 };
/** After this, requests wait at the gateway for DNS instead. */
const DNS_CATCH_UP_MS = 1000;

/** A replica as a gateway reaches it. */
export interface Endpoint {
  /** The container's ID. */
  readonly id: string;
  /** Its IPv4 address on a network that it shares with the gateway. */
  readonly address: string;
}

/** Pins a gateway's traffic to `serving`, on a lease that is renewed until it is closed. */
export async function pinGateway(
  engine: Engine,
  gateway: string,
  serving: readonly Endpoint[],
): Promise<PinnedGateway> {
  const pinned = new PinnedGateway(engine, gateway, serving);
  await pinned.open();
  return pinned;
}

/** Every call sends the whole set of pins, which also mends whatever a restart or an earlier run left. */
export class PinnedGateway {
  private readonly api: RuntimeApi;
  /** Container IDs by address: an address passes to a new container once its holder has stopped. */
  private readonly pins: Map<string, string>;
  private ports: readonly number[] = [];
  /** The ports on which a replica answered at the start. An app need not listen on all that it publishes. */
  private portsInUse: readonly number[] = [];
  private renewal?: NodeJS.Timeout;
  private renewing = false;

  constructor(
    private readonly engine: Engine,
    private readonly gateway: string,
    serving: readonly Endpoint[],
  ) {
    this.api = new RuntimeApi(engine, gateway, () => this.renew());
    this.pins = new Map(serving.map(({ id, address }) => [address, id]));
  }

  async open(): Promise<void> {
    try {
      const before = await this.api.run((send) => steer(send, "status"));
      if (before.ports.length === 0) {
        throw failure("The gateway's configuration has no servers named pin.", "Put its server-template lines back.");
      }
      this.ports = before.ports;
      const answering = before.slots.filter(({ state, address }) => state === "up" && this.pins.has(address));
      this.portsInUse = this.ports.filter((port) => answering.some((slot) => slot.port === port));
      await this.sendPins();
    } catch (error) {
      await this.api.disconnect();
      throw error;
    }
    this.renewal = setInterval(() => this.renew(), RENEW_MS).unref();
  }

  /** Whether the replica accepts connections now, as seen from the gateway. */
  async accepts({ address }: Endpoint): Promise<boolean> {
    const needsAll = this.portsInUse.length > 0;
    for (const port of needsAll ? this.portsInUse : this.ports) {
      const open = await this.connects(address, port);
      if (open !== needsAll) return open;
    }
    return needsAll;
  }

  async admit({ id, address }: Endpoint): Promise<void> {
    this.pins.set(address, id);
    await this.sendPins();
  }

  /** Resolves true when the replica's requests have finished, and false when time ran out first. */
  async drain({ id, address }: Endpoint, limitMs: number): Promise<boolean> {
    for (const [pinned, holder] of this.pins) if (holder === id) this.pins.delete(pinned);
    const deadline = Date.now() + limitMs;
    for (let pause = POLL_MS.first; ; pause = Math.min(pause * 2, POLL_MS.last)) {
      const { slots, oldSlots } = await this.sendPins();
      const holder = this.pins.get(address) ?? id;
      const busy = [...slots, ...oldSlots].some((slot) => slot.address === address && slot.connections > 0);
      if (!busy || holder !== id) return true;
      if (Date.now() >= deadline) return false;
      await sleep(pause);
    }
  }

  /** Returns traffic to DNS, without losing a request. */
  async close(): Promise<void> {
    if (!this.renewal) return;
    clearInterval(this.renewal);
    this.renewal = undefined;
    try {
      const deadline = Date.now() + DNS_CATCH_UP_MS;
      while (!dnsCanTakeOver((await this.sendPins()).slots) && Date.now() < deadline) await sleep(25);
      await this.api.run((send) => steer(send, "release"));
    } finally {
      await this.api.disconnect();
    }
  }

  private renew(): void {
    if (!this.renewal || this.renewing) return;
    this.renewing = true;
    // A gateway that stays out of reach fails the next call that somebody waits for.
    this.sendPins()
      .catch(() => {})
      .finally(() => {
        this.renewing = false;
      });
  }

  private sendPins(): Promise<SlotReport> {
    return this.api.run((send) => steer(send, `pin ${[...this.pins.keys()].join(",")}`));
  }

  private async connects(address: string, port: number): Promise<boolean> {
    const command = ["nc", "-w", "1", address, String(port), "-e", "true"];
    // 409: the gateway is restarting.
    const result = await exec(this.engine, this.gateway, command).catch(tolerate(409));
    return result?.status === 0;
  }
}

function dnsCanTakeOver(slots: readonly Slot[]): boolean {
  const up = (kind: Slot["kind"]): Slot[] => slots.filter((slot) => slot.kind === kind && slot.state === "up");
  const pinned = up("pin");
  const listed = up("dns").filter(({ address }) => pinned.some((pin) => pin.address === address));
  return pinned.every(({ port }) => listed.some((slot) => slot.port === port));
}
