// Shares a service's requests out between its versions, at all its gateways, and counts how each is answered.

import { analysisOf, type CanaryState, isCanary, isPassive, type Replica, type ReplicaRef, runs } from "#model";
import type { Reading, ReplicaReading, Traffic } from "#rollout/seams";
import { allDone, type Counts, failure, NO_COUNTS, sumCounts, sumTimed, unique } from "#util";
import type { RouterContext } from "../../routers.ts";
import type { Statistics } from "../runtime/statistics.ts";
import { type Endpoint, type Overseer, type Steering, setServers, toWorkers } from "../runtime/steering.ts";
import { isPublic, type Presence, routeCommands, routesFor } from "./routes.ts";
import { ROUTE } from "./rules.ts";
import { Tally, trafficIn } from "./tally.ts";
import { weightChanges } from "./weights.ts";

const CLEAR_COUNTERS = toWorkers(["clear counters all"]);

interface Watched {
  readonly tally: Tally;
  /** The addresses that it had at the start. A Service may have other deployments' among them. */
  readonly known: ReadonlySet<string>;
  statistics: Statistics;
}

export class TrafficSplit implements Traffic, Overseer {
  openedAt?: number;
  private readonly gateways = new Map<Steering, Watched>();
  private readonly members = new Map<string, Pick<Presence, "side" | "canary">>();
  /** The replicas that are about to join. */
  private readonly arriving = new Set<string>();
  private readonly listeners: ((reading: Reading) => void)[] = [];
  private canary?: CanaryState;
  private throttled?: { readonly ids: readonly string[]; readonly share: number };
  /** When a page last went out, or a static file was asked for. */
  private seenAt = -Infinity;
  private requestedAt = -Infinity;
  private drained = false;

  /** `graceMs` is how long a version goes on answering for its static files. */
  constructor(
    private readonly context: RouterContext,
    readonly graceMs: number,
  ) {
    this.canary = context.history.services[context.plan.service]?.canary;
  }

  get watching(): boolean {
    return this.listeners.length > 0;
  }

  /** The rollout may change which version runs. Scaling leaves the routes and the counters as they are. */
  private get changesVersions(): boolean {
    const { goal } = this.context;
    return goal !== undefined && !isPassive(goal);
  }

  /** Comes before any gateway is read. */
  begin(replicas: readonly Replica[]): void {
    const { goal } = this.context;
    this.openedAt = Date.now();
    const isNew = (replica: Replica): boolean => goal !== undefined && runs(replica, goal.pinned);
    // A canary that is to give way to another is still not of the old version.
    const allOld = replicas.every((replica) => isCanary(replica) || !isNew(replica));
    for (const replica of replicas) {
      const canary = isCanary(replica);
      this.members.set(replica.id, { canary, side: isNew(replica) || (canary && allOld) ? "new" : "old" });
    }
  }

  /** Runs a replica's admission, with the routes and weights that must be there before its first request. */
  async admitting(id: string, canary: boolean, admit: () => Promise<void>): Promise<void> {
    this.members.set(id, { side: "new", canary });
    this.arriving.add(id);
    try {
      if (this.context.plan.from > 0 && this.changesVersions) await this.read();
      await admit();
    } finally {
      this.arriving.delete(id);
    }
  }

  before(): ReadonlyMap<string, Counts> | undefined {
    const all = [...this.gateways.values()];
    if (!all.some(({ statistics }) => statistics.servers.some(({ http }) => http))) return undefined;
    return new Map(
      [...this.members.keys()].map((id) => [id, sumCounts(all.map(({ tally }) => tally.before.get(id) ?? NO_COUNTS))]),
    );
  }

  async read(): Promise<Reading> {
    await allDone([...this.gateways.keys()].map((steering) => steering.sync()));
    return this.reading();
  }

  onReading(listener: (reading: Reading) => void): void {
    this.listeners.push(listener);
  }

  throttle(replicas: readonly ReplicaRef[], share: number): void {
    this.throttled = { ids: replicas.map(({ id }) => id), share };
  }

  withdraw(replicas: readonly ReplicaRef[]): void {
    for (const steering of this.gateways.keys())
      for (const [address, id] of steering.holders)
        if (replicas.some((replica) => replica.id === id) && !steering.drainOf(id))
          this.hold(steering, { id, address });
  }

  async split(canary: CanaryState): Promise<void> {
    if (this.gateways.size === 0 || [...this.gateways.values()].some(({ statistics }) => !statistics.routes))
      throw failure(
        "No gateway that can give a canary its share is running.",
        "Deploy the gateway along with the service.",
      );
    this.canary = canary;
    await this.read();
  }

  /** Begins a drain. The last replica of a version lingers if pages may yet ask for its files. */
  hold(steering: Steering, endpoint: Endpoint): void {
    const member = this.members.get(endpoint.id);
    const watched = this.gateways.get(steering);
    const others = this.presences(steering).filter(
      (one) => one.id !== endpoint.id && one.state !== "leaves" && isPublic(one, this.canary?.share),
    );
    const lingers =
      Boolean(member && isPublic(member, this.canary?.share) && watched?.statistics.routes) &&
      Date.now() - this.seenAt < this.graceMs &&
      others.some(({ side, state }) => side !== member?.side && state === "serves") &&
      !others.some(({ side }) => side === member?.side);
    this.drained = true;
    steering.hold(endpoint, lingers);
  }

  oversee(steering: Steering, statistics: Statistics): string[] {
    const opening = !this.gateways.has(steering);
    const watched = this.gateways.get(steering) ?? {
      statistics,
      tally: new Tally(),
      known: new Set(statistics.servers.map(({ address }) => address)),
    };
    this.gateways.set(steering, Object.assign(watched, { statistics }));
    if (!this.changesVersions) return [];
    watched.tally.take(statistics.servers, steering.holders);
    if (statistics.routes?.has(ROUTE.seen)) this.seenAt = Date.now();
    this.requestedAt = Math.max(this.requestedAt, Date.now() - statistics.idleMs);
    for (const listener of this.listeners) listener(this.reading());
    // Slots with no address are not listed, and must not pass old counts on to a newcomer.
    if (opening) watched.tally.cleared();
    return [
      ...(opening ? CLEAR_COUNTERS : []),
      ...this.routeChanges(steering, statistics, true),
      ...this.weightChanges(steering, watched),
    ];
  }

  /** The commands that leave a gateway right for the replicas that stay. */
  parting(steering: Steering): string[] {
    const statistics = this.gateways.get(steering)?.statistics;
    if (!statistics || !this.changesVersions) return [];
    this.throttled = undefined;
    const mixed = unique(this.presences(steering).map(({ side }) => side)).length > 1;
    // For `rollout status`, a replica must not be credited with what the last holder of its slot did.
    return [...this.routeChanges(steering, statistics, false), ...(mixed && this.drained ? CLEAR_COUNTERS : [])];
  }

  private presences(steering: Steering): (Presence & { readonly id: string })[] {
    const servers = this.gateways.get(steering)?.statistics.servers.filter(({ old }) => !old) ?? [];
    return [...this.members].flatMap(([id, member]) => {
      const own = servers.filter(({ address }) => steering.holders.get(address) === id);
      const drain = steering.drainOf(id);
      // A canary keeps its routes while it restarts.
      const there = own.length > 0 || this.arriving.has(id) || (member.canary && steering.offers(id));
      if (!drain) return there ? { ...member, id, servers: own, state: "serves" } : [];
      const gone = !drain.lingers && own.every(({ state }) => state === "drained");
      return gone ? [] : { ...member, id, servers: own, state: drain.lingers ? "lingers" : "leaves" };
    });
  }

  private routeChanges(steering: Steering, { servers, routes }: Statistics, underWay: boolean): string[] {
    const { goal } = this.context;
    if (!routes || !goal) return [];
    const { canary, throttled, graceMs } = this;
    const most = throttled?.ids.some((id) => this.members.get(id)?.canary)
      ? Math.ceil(throttled.share * 100) || 1
      : 100;
    const wanted = routesFor({
      replicas: this.presences(steering),
      servers: servers.filter(({ old }) => !old),
      had: routes,
      canary: canary && { ...canary, share: Math.min(canary.share, most) },
      sharesFiles: graceMs > 0,
      retryOnOld: Boolean(analysisOf(goal).retryOnOld),
    });
    const watches = underWay && graceMs > 0 && this.context.plan.action === "update";
    return routeCommands(routes, watches ? new Map([...wanted, [ROUTE.watch, "1"]]) : wanted);
  }

  private weightChanges({ holders }: Steering, { statistics, known }: Watched): string[] {
    if (!this.throttled) return [];
    const { ids, share } = this.throttled;
    const tried = [...holders].flatMap(([address, id]) => (ids.includes(id) ? address : []));
    const settled = unique([...known, ...holders.keys()]).filter((address) => !tried.includes(address));
    // A canary is held back by its routes.
    const count = ids.filter((id) => !this.members.get(id)?.canary).length;
    return setServers(weightChanges(statistics.servers, { tried, settled, count, share }));
  }

  private reading(): Reading {
    const all = [...this.gateways].map(([steering, { statistics, tally }]) => ({
      steering,
      tally,
      traffic: trafficIn(statistics, steering.holders),
    }));
    const offered = (id: string): boolean => all.some(({ steering }) => steering.offers(id));
    const canaryShare = [...this.members].some(([id, { canary }]) => canary && offered(id))
      ? (this.canary?.share ?? 0)
      : 0;
    const replicas = [...this.members].map(([id, { canary }]): [string, ReplicaReading] => [
      id,
      {
        ...sumCounts(all.map(({ tally }) => tally.counts.get(id) ?? NO_COUNTS)),
        latencyMs: sumTimed(all.flatMap(({ traffic }) => traffic.get(id) ?? [])).latencyMs,
        taken: all.reduce((sum, { tally }) => sum + (tally.taken.get(id) ?? 0), 0),
        offered: offered(id) && (canary ? canaryShare > 0 : canaryShare < 100),
      },
    ]);
    return { replicas: new Map(replicas), idleMs: Date.now() - this.requestedAt };
  }
}
