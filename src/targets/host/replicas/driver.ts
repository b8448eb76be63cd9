// The part of a replica driver that containers and pods have in common.

import { inspectContainer } from "#docker/containers";
import type { Container } from "#model/engine-api";
import type { ReplicaFailure } from "#model/events";
import { goalOf, type PinnedGoal } from "#model/goal";
import { revisionOf } from "#model/identity";
import type { ReplicaRef } from "#model/plan";
import { isLive, type Replica } from "#model/replica";
import { parentsOf } from "#model/traits";
import { say } from "#rollout/progress";
import type { Readiness, ReplicaDriver, ReplicaRequest } from "#rollout/seams";
import type { Host } from "#targets/shared/target";
import type { GatewayRouter } from "#traffic/gateway/router";
import type { ServiceRun } from "../context.ts";
import { joinNetworks, networksFor } from "./joined-networks.ts";
import { removeReplica, setRestartPolicy, stopReplica } from "./lifecycle.ts";
import { listReplicas } from "./list.ts";
import { withDetails } from "./observe.ts";
import { ALREADY_STARTED, awaitReady, postMortem, timeToHealthy, troubleWith } from "./readiness.ts";
import { removeReplicas } from "./retire.ts";
import { release, revive, suspend } from "./suspend.ts";

export const ACCEPT_MS = 60_000;

export abstract class HostDriver implements ReplicaDriver {
  protected readonly host: Host;
  /** How many events each new replica had had at its last check. */
  private readonly seen = new Map<string, number>();
  /** When each new replica that passed had started. */
  private readonly startedAt = new Map<string, string>();

  constructor(
    protected readonly run: ServiceRun,
    protected readonly goal: PinnedGoal,
    protected readonly gateway?: GatewayRouter,
  ) {
    this.host = run.host;
  }

  abstract prepare(): Promise<void>;
  abstract start(replica: ReplicaRef): Promise<void>;
  abstract rename(aside: readonly string[], succeeded: boolean): Promise<void>;
  protected abstract createStopped(request: ReplicaRequest): Promise<ReplicaRef>;
  /** Resolves with the replica's main container. */
  protected abstract awaitChecks(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Container>;

  async list(): Promise<Replica[]> {
    const { workload } = this.goal;
    const replicas = await listReplicas(
      this.host,
      parentsOf(workload.definition).length > 0 ? undefined : workload.name,
    );
    return Promise.all(
      replicas.map((replica) => withDetails(this.host, replica, workload, this.run.history.current())),
    );
  }

  async create(request: ReplicaRequest): Promise<ReplicaRef> {
    const replica = await this.createStopped(request);
    await joinNetworks(this.host, replica, networksFor(request.predecessor, request.others));
    return replica;
  }

  async awaitReady(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Readiness> {
    this.seen.set(replica.id, this.run.events.seen(replica.id));
    const container = await this.awaitChecks(replica, startedEarlier, signal);
    this.startedAt.set(replica.id, container.State.StartedAt);
    return { finished: !container.State.Running, readyMs: startedEarlier ? undefined : timeToHealthy(container) };
  }

  async check({ id }: ReplicaRef): Promise<string | undefined> {
    this.seen.set(id, this.run.events.seen(id));
    return troubleWith(await inspectContainer(this.host.engine, id), this.startedAt.get(id));
  }

  hasNewEvents({ id }: ReplicaRef): boolean {
    return this.seen.get(id) !== this.run.events.seen(id);
  }

  diagnose(replica: ReplicaRef, reason: string): Promise<ReplicaFailure> {
    return postMortem(this.host, replica, reason);
  }

  stop(replica: ReplicaRef): Promise<void> {
    return stopReplica(this.host, replica, this.goal);
  }

  suspend(replica: Replica, fenced: boolean): Promise<void> {
    return suspend(this.run, replica, fenced);
  }

  release(replica: Replica): Promise<void> {
    return release(this.host, replica, revisionOf(replica, this.run.history.current().services[replica.service]));
  }

  async resume(replica: Replica): Promise<boolean> {
    const { run, host, gateway } = this;
    const container = await inspectContainer(host.engine, replica.id);
    if (container?.State.Running) return true;
    say(run, `starting ${replica.name} again`);
    if (!(await revive(run, replica, run.history.current()))) return false;
    const { monitorMs } = this.goal.workload.strategy.rollback;
    const expected = { ...ALREADY_STARTED, check: container?.Config.Healthcheck, monitorMs, upForMs: 0 };
    // It has served before, so behind a gateway it need not wait for a slow probe.
    if (gateway?.present && replica.service === run.plan.service) await gateway.awaitAccepting(replica, ACCEPT_MS);
    else if (!host.signal.aborted) await awaitReady(host, run.events, replica.id, expected, host.signal);
    return true;
  }

  async remaining(replicas: readonly Replica[]): Promise<Replica[]> {
    const { engine } = this.host;
    // The engine's own shutdown may be what the new replicas died of.
    await engine.outlastShutdown();
    const found = await Promise.all(replicas.map(({ id }) => this.run.removed.has(id) || inspectContainer(engine, id)));
    return replicas.filter((_, index) => found[index]);
  }

  async discard(replica: ReplicaRef, kept: boolean): Promise<void> {
    // First, since a kill after the stop would leave a container that the next reboot revives.
    await setRestartPolicy(this.host, replica, { Name: "no" });
    await this.stop(replica);
    // Something may have started it again while its stop hook ran.
    await (kept ? stopReplica(this.host, replica, {}) : removeReplica(this.host, replica));
  }

  remove(replicas: readonly Replica[]): Promise<void> {
    return removeReplicas(this.run, replicas);
  }

  async holders(): Promise<Replica[]> {
    const { evicts } = this.run.plan;
    const project = evicts.length > 0 ? await listReplicas(this.host) : [];
    return project.filter((one) => evicts.some(({ id, forData }) => id === one.id && (forData || isLive(one))));
  }

  /** A holder goes if it has a successor. Otherwise its own service's turn is still to come. */
  async handOver(holder: Replica, takers: readonly ReplicaRef[]): Promise<void> {
    const siblings = await listReplicas(this.host, holder.service);
    if (siblings.some((one) => isLive(one) && one.replaces === holder.id)) await removeReplica(this.host, holder);
    else if (isLive(holder) && goalOf(this.run.desired, holder.service))
      this.run.evicted.set(holder.id, { holder, takers });
  }
}
