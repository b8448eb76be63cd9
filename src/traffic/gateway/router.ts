// Steers the gateways in front of a service, if it has any, during its rollout.

import { containerNetworks } from "#docker";
import { backendsOf, currentWorkload, graceOf, isReady, LABEL, type Replica, type ReplicaRef } from "#model";
import type { Router } from "#rollout/seams";
import { failure, formatDuration, messageOf, sleep } from "#util";
import type { RouterContext } from "../routers.ts";
import { type Endpoint, type PinnedGateway, pinGateway } from "./pinning.ts";

const DRAIN_MS = 30_000;

export class GatewayRouter implements Partial<Router> {
  private readonly endpoints = new Map<string, Endpoint>();
  private gateways: readonly { readonly gateway: Replica; readonly pinned: PinnedGateway }[] = [];

  constructor(private readonly context: RouterContext) {}

  async open(serving: readonly Replica[]): Promise<void> {
    const { engine, plan, history } = this.context;
    const project = await this.context.listReplicas();
    const backends = ({ service, labels }: Replica): readonly (string | undefined)[] =>
      backendsOf(currentWorkload(history.services[service])) ?? [labels[LABEL.gatewayFor]];
    const gateways = project
      .filter((gateway) => backends(gateway).includes(plan.service))
      .filter((gateway) => gateway.state === "running" && !plan.evicts.some(({ id }) => id === gateway.id));
    this.gateways = await Promise.all(
      gateways.map(async (gateway) => {
        // A Service may pick other deployments too, and their pods go on serving.
        const others = project.filter(
          (one) => one.service !== plan.service && backends(gateway).includes(one.service) && isReady(one),
        );
        const endpoints = [...serving, ...others].flatMap((one) => endpointFor(gateway, one.id, one.networks) ?? []);
        return { gateway, pinned: await pinGateway(engine, gateway.id, endpoints) };
      }),
    );
  }

  get present(): boolean {
    return this.gateways.length > 0;
  }

  async awaitAccepting(replica: ReplicaRef, limitMs: number, signal?: AbortSignal): Promise<void> {
    const deadline = Date.now() + limitMs;
    await this.atEachGateway(replica, true, async (pinned, endpoint) => {
      while (!(await pinned.accepts(endpoint))) {
        signal?.throwIfAborted();
        if (Date.now() > deadline)
          throw failure(`accepted no connection from the gateway in ${formatDuration(limitMs)}`);
        await sleep(50);
      }
    });
  }

  admit(replica: ReplicaRef): Promise<void> {
    return this.atEachGateway(replica, true, (pinned, endpoint) => pinned.admit(endpoint));
  }

  drain(replica: ReplicaRef): Promise<void> {
    const limitMs = Math.max(DRAIN_MS, graceOf(this.context.workload) ?? 0);
    return this.atEachGateway(replica, false, async (pinned, endpoint) => {
      if (await pinned.drain(endpoint, limitMs)) return;
      this.warn(`${replica.name} still had connections after ${formatDuration(limitMs)}, and is stopped all the same.`);
    });
  }

  async close(): Promise<void> {
    // If this fails, the lease runs out by itself.
    await Promise.all(this.gateways.map(({ pinned }) => pinned.close().catch((error) => this.warn(messageOf(error)))));
  }

  private warn(text: string): void {
    this.context.emit({ type: "warning", service: this.context.plan.service, text });
  }

  /** A container that has died has no address, so the one that it had is remembered. */
  private async atEachGateway(
    replica: ReplicaRef,
    required: boolean,
    act: (pinned: PinnedGateway, endpoint: Endpoint) => Promise<void>,
  ): Promise<void> {
    if (!this.present) return;
    const container = await this.context.networkHolder(replica.id);
    for (const { gateway, pinned } of this.gateways) {
      const key = `${gateway.id} ${replica.id}`;
      const endpoint =
        (container && endpointFor(gateway, replica.id, containerNetworks(container))) ??
        (required ? undefined : this.endpoints.get(key));
      if (!endpoint && required)
        throw failure(container?.State.Running ? `is on no network of ${gateway.service}` : "is not running");
      if (!endpoint) continue;
      this.endpoints.set(key, endpoint);
      await act(pinned, endpoint);
    }
  }
}

function endpointFor(gateway: Replica, id: string, networks: Replica["networks"]): Endpoint | undefined {
  const address = Object.keys(gateway.networks)
    .map((network) => networks[network]?.address)
    .find(Boolean);
  return address ? { id, address } : undefined;
}
