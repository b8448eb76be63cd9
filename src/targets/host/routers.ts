// Tells whatever routes requests to a service about its replicas coming and going.

import { containerNetworks } from "#docker/containers";
import { currentRevision, type History } from "#model/history";
import { LABEL } from "#model/labels";
import type { ReplicaRef, ServicePlan } from "#model/plan";
import { isReady, type Replica } from "#model/replica";
import { backendsOf } from "#model/workload";
import type { Endpoint, GatewayControl } from "#traffic/gateway/pinning";
import { formatDuration } from "#util/duration";
import { failure, messageOf } from "#util/errors";
import { sleep } from "#util/sleep";
import type { Host } from "./host.ts";
import { reloadNginx } from "./nginx.ts";
import { networkHolder } from "./pods/containers.ts";
import { listReplicas } from "./replicas/list.ts";

const DRAIN_MS = 30_000;

export class Traffic {
  private readonly endpoints = new Map<string, Endpoint>();

  private constructor(
    private readonly host: Host,
    private readonly plan: ServicePlan,
    private readonly gates: readonly { readonly gateway: Replica; readonly front: GatewayControl }[],
  ) {}

  /** Pins the service's gateways, if it has any, to the replicas that serve now. */
  static async open(
    host: Host,
    plan: ServicePlan,
    serving: readonly Replica[] | undefined,
    history: History,
  ): Promise<Traffic> {
    const project = serving ? await listReplicas(host) : [];
    const behind = ({ service, labels }: Replica): readonly (string | undefined)[] =>
      backendsOf(currentRevision(history.services[service])?.workload) ?? [labels[LABEL.gatewayFor]];
    const gateways = project
      .filter((gateway) => behind(gateway).includes(plan.service))
      .filter((gateway) => gateway.state === "running" && !plan.evicts.some(({ id }) => id === gateway.id));
    const gates = await Promise.all(
      gateways.map(async (gateway) => {
        const { pinGateway } = await import("#traffic/gateway/pinning");
        // A Service may pick other deployments too, and their pods go on serving.
        const others = project.filter(
          (replica) =>
            replica.service !== plan.service && behind(gateway).includes(replica.service) && isReady(replica),
        );
        const endpoints = [...(serving ?? []), ...others].flatMap(
          ({ id, networks }) => endpointFor(gateway, id, networks) ?? [],
        );
        return { gateway, front: await pinGateway(host.engine, gateway.id, endpoints) };
      }),
    );
    return new Traffic(host, plan, gates);
  }

  get gated(): boolean {
    return this.gates.length > 0;
  }

  async awaitAccepting(replica: ReplicaRef, limitMs: number, signal?: AbortSignal): Promise<void> {
    const deadline = Date.now() + limitMs;
    await this.atEachGate(replica, true, async (front, endpoint) => {
      while (!(await front.accepts(endpoint))) {
        signal?.throwIfAborted();
        if (Date.now() > deadline)
          throw failure(`accepted no connection from the gateway in ${formatDuration(limitMs)}`);
        await sleep(50);
      }
    });
  }

  admit(replica: ReplicaRef): Promise<void> {
    return this.atEachGate(replica, true, (front, endpoint) => front.admit(endpoint));
  }

  drain(replica: ReplicaRef, graceMs: number = 0): Promise<void> {
    const limitMs = Math.max(DRAIN_MS, graceMs);
    return this.atEachGate(replica, false, async (front, endpoint) => {
      if (await front.drain(endpoint, limitMs)) return;
      this.warn(`${replica.name} still had connections after ${formatDuration(limitMs)}, and is stopped all the same.`);
    });
  }

  reloadProxies(): Promise<void> {
    return reloadNginx(this.host, this.plan, this.gated);
  }

  async close(): Promise<void> {
    // If this fails, the lease runs out by itself.
    await Promise.all(this.gates.map(({ front }) => front.close().catch((error) => this.warn(messageOf(error)))));
  }

  private warn(text: string): void {
    this.host.emit({ type: "warning", service: this.plan.service, text });
  }

  /** A container that has died has no address, so the one that it had is remembered. */
  private async atEachGate(
    replica: ReplicaRef,
    required: boolean,
    act: (front: GatewayControl, endpoint: Endpoint) => Promise<void>,
  ): Promise<void> {
    if (!this.gated) return;
    const container = await networkHolder(this.host, replica.id);
    for (const { gateway, front } of this.gates) {
      const key = `${gateway.id} ${replica.id}`;
      const endpoint =
        (container && endpointFor(gateway, replica.id, containerNetworks(container))) ??
        (required ? undefined : this.endpoints.get(key));
      if (!endpoint && required)
        throw failure(container?.State.Running ? `is on no network of ${gateway.service}` : "is not running");
      if (!endpoint) continue;
      this.endpoints.set(key, endpoint);
      await act(front, endpoint);
    }
  }
}

function endpointFor(gateway: Replica, id: string, networks: Replica["networks"]): Endpoint | undefined {
  const address = Object.keys(gateway.networks)
    .map((network) => networks[network]?.address)
    .find(Boolean);
  return address ? { id, address } : undefined;
}
