// Lets a service's replicas in at its gateways, if it has any, and drains them.

import { readContainerFile } from "#docker";
import type { ReplicaRef } from "#model";
import {
  backendsOf,
  DEFAULT_GRACE_MS,
  DEFAULT_MONITOR_MS,
  gatewayFor,
  graceOf,
  isLive,
  isReady,
  LABEL,
  ofService,
  podOf,
} from "#model";
import { admissionNetworks, ownAdmissionNetworks } from "#plan/admission";
import { say } from "#rollout/progress";
import type { Router } from "#rollout/seams";
import { allDone, failure, formatDuration, isProblem, messageOf, plural } from "#util";
import type { RouterContext } from "../routers.ts";
import { ACCEPT_MS, awaitArrival, type SteeredGateway, withBaseline } from "./arrival.ts";
import { ROUTES_PATH } from "./layout.ts";
import { addressOn, behind, enrol, join, leave } from "./membership.ts";
import { drainAt } from "./runtime/drain.ts";
import { type Overseer, Steering } from "./runtime/steering.ts";
import { DEFAULT_ASSET_GRACE_MS, DEFAULT_DRAIN, type GatewaySettings, rawSettings, readSettings } from "./settings.ts";
import { parseRoutes, type Routes, routeCommands } from "./versions/routes.ts";
import { TrafficSplit } from "./versions/split.ts";

/** The longest that a drain outlasts a kill. Requests may be waiting for the drained replica. */
const LONGEST_LINGER_MS = 30_000;
const PROGRESS_MS = 10_000;
/** How long a new gateway has to reach the replicas that serve. */
const TAKE_OVER_MS = 10_000;
/** How long a replica is waited for that need not listen at all. */
const GLANCE_MS = 2000;

export class GatewayRouter implements Partial<Router> {
  readonly traffic: TrafficSplit;
  private readonly networks: readonly string[];
  private readonly settings?: GatewaySettings;
  private gateways: readonly SteeredGateway[] = [];
  /** For a gateway that is being replaced: the routes of the old one. */
  private inherited: Routes = new Map();

  constructor(private readonly context: RouterContext) {
    const { project, workload, history } = context;
    this.networks = admissionNetworks(project, workload, history);
    this.settings = rawSettings(workload.definition) && readSettings(workload.name, workload.definition);
    this.traffic = new TrafficSplit(context, this.settings?.assetGraceMs ?? DEFAULT_ASSET_GRACE_MS);
  }

  get present(): boolean {
    return this.gateways.length > 0;
  }

  async open(): Promise<void> {
    const { plan } = this.context;
    await enrol(this.context);
    if (gatewayFor(this.context.workload) && plan.from > 0) this.inherited = await this.routesOfPredecessor();
    if (this.networks.length === 0) return;
    const project = await this.context.listReplicas();
    const gateways = project.filter(
      ({ id, labels, state }) =>
        labels[LABEL.gatewayFor] && state === "running" && !plan.evicts.some((one) => one.id === id),
    );
    const found = this.networks.flatMap((network) =>
      gateways.filter(({ networks }) => networks[network]).map((gateway) => this.steer(gateway, network, this.traffic)),
    );
    const own = ofService(project, plan.service);
    this.traffic.begin(own.filter(isLive));
    this.gateways = await allDone(found.map((steered) => withBaseline(steered, own))).catch(async (error) => {
      await Promise.allSettled(found.map(({ steering }) => steering.close()));
      throw error;
    });
  }

  admit(replica: ReplicaRef, canary: boolean = false): Promise<void> {
    if (gatewayFor(this.context.workload)) return this.takeOver(replica);
    return this.traffic.admitting(replica.id, canary, () => this.connect(replica));
  }

  private async connect(replica: ReplicaRef): Promise<void> {
    const { plan, workload, signal } = this.context;
    await join(this.context, plan.service, replica, this.networks);
    for (const steered of this.gateways) {
      // A pod that has passed its own probe is ready, even if its Service names a port that it does not have.
      const optional = podOf(workload) && !workload.strategy.upForMs && steered.portsInUse.length === 0;
      const arrival = { replica, signal, settings: this.settings, limitMs: optional ? GLANCE_MS : this.acceptMs() };
      await awaitArrival(this.context, steered, arrival).catch((error) => {
        if (!optional || !isProblem(error, "failed")) throw error;
        this.warn(`${replica.name} ${error.message}.`);
      });
    }
  }

  async readmit(replica: ReplicaRef): Promise<void> {
    for (const steered of this.gateways) {
      const drained = steered.steering.drainOf(replica.id);
      steered.steering.expect({ id: replica.id, address: "" }, false);
      if (!drained) continue;
      // One that the gateway did not find well before is not waited for: it may never be.
      const member = addressOn(steered.network, await this.context.networkHolder(replica.id));
      if (!member || !steered.well?.includes(replica.id)) await steered.steering.sync();
      else await awaitArrival(this.context, steered, { replica, settings: this.settings, limitMs: ACCEPT_MS });
    }
  }

  async drain(replica: ReplicaRef): Promise<void> {
    const { workload } = this.context;
    const { requestMs, streamMs } = this.settings ?? DEFAULT_DRAIN;
    const limits = { requestMs, streamMs: Math.max(streamMs, graceOf(workload) ?? 0) };
    const container = this.present ? await this.context.networkHolder(replica.id) : undefined;
    const began = Date.now();
    let nextLine = began;
    const onWait = (requests: number): void => {
      if (Date.now() < nextLine) return;
      nextLine = Date.now() + PROGRESS_MS;
      const text = `waiting for ${replica.name} to answer ${plural(requests, "request")}, for ${formatDuration(requestMs)} at most`;
      say(this.context, text);
    };

    const onLinger = (): void =>
      say(
        this.context,
        `${replica.name} answers for its static files for ${formatDuration(this.traffic.graceMs)} more`,
      );
    const left = await allDone(
      this.gateways.map(async ({ network, steering }) => {
        const address = addressOn(network, container);
        if (address) return drainAt(steering, this.traffic, { id: replica.id, address }, { limits, onWait, onLinger });
        steering.lose(replica.id);
        return 0;
      }),
    );
    const cut = left.reduce((sum, count) => sum + count, 0);
    if (cut === 0) return;
    const waited = formatDuration(Date.now() - began);
    this.warn(`${replica.name} still had ${plural(cut, "connection")} after ${waited}, and is stopped all the same.`);
  }

  expel(replica: ReplicaRef): Promise<void> {
    return leave(this.context, replica, this.networks);
  }

  async close(): Promise<void> {
    // If this fails, the drains end by themselves.
    await Promise.all(
      this.gateways.map(({ steering }) =>
        steering.close(...this.traffic.parting(steering)).catch((error) => this.warn(messageOf(error))),
      ),
    );
  }

  private async routesOfPredecessor(): Promise<Routes> {
    const { engine, plan } = this.context;
    const [old] = (await this.context.listReplicas(plan.service)).filter(isLive);
    return parseRoutes((old && (await readContainerFile(engine, old.id, ROUTES_PATH))?.toString()) ?? "");
  }

  private steer(gateway: ReplicaRef, network: string, overseer?: Overseer): SteeredGateway {
    const lingerMs = Math.min(graceOf(this.context.workload) ?? DEFAULT_GRACE_MS, LONGEST_LINGER_MS);
    const steering = new Steering(this.context.engine, gateway.id, Math.ceil(lingerMs / 1000) + 1, overseer);
    return { network, steering, portsInUse: [] };
  }

  /** How long a new replica may take to accept the gateway's connections. */
  private acceptMs(): number {
    const { workload } = this.context;
    const { monitorMs } = workload.strategy.update;
    // Its health check has called it, so it listens already, if it ever will.
    const { probe, ownProbe, modes } = this.settings ?? {};
    if (probe && !ownProbe && modes?.has(probe.port)) return DEFAULT_MONITOR_MS;
    const deadlineMs = podOf(workload)?.deadlineMs ?? ACCEPT_MS;
    return monitorMs === undefined ? Math.min(ACCEPT_MS, deadlineMs) : 2 * Math.max(monitorMs, DEFAULT_MONITOR_MS);
  }

  /** A new gateway that takes the place of something that served has passed only once it reaches a replica. */
  private async takeOver(gateway: ReplicaRef): Promise<void> {
    const { plan, workload, project, signal } = this.context;
    const [network] = ownAdmissionNetworks(project, workload);
    const members = behind(this.context, await this.context.listReplicas());
    const replicas = members.filter((one) => network && one.networks[network] && isReady(one));
    if (!network || replicas.length === 0) return;
    const required = !backendsOf(workload) && (plan.action === "update" || plan.evicts.length > 0);
    const steered = this.steer(gateway, network);
    // With no health check, they may still be starting.
    const limitMs = !required ? GLANCE_MS : replicas.some(({ health }) => health) ? TAKE_OVER_MS : ACCEPT_MS;
    try {
      const { routes } = await steered.steering.open();
      if (routes && this.inherited.size > 0) await steered.steering.run(...routeCommands(routes, this.inherited));
      const results = await Promise.allSettled(
        replicas.map((replica) => awaitArrival(this.context, steered, { replica, signal, limitMs })),
      );
      signal.throwIfAborted();
      const [first] = results;
      if (!required || first?.status !== "rejected" || results.some(({ status }) => status === "fulfilled")) return;
      throw failure(`reaches no replica: ${replicas[0]?.name} ${messageOf(first.reason)}`, first.reason?.hint);
    } finally {
      await steered.steering.close();
    }
  }

  private warn(text: string): void {
    this.context.emit({ type: "warning", service: this.context.plan.service, text });
  }
}
