// The part of a replica driver that containers and pods have in common.

import { inspectContainer } from "#docker";
import type { Container, Goal, PinnedGoal, Replica, ReplicaRef } from "#model";
import { backendsOf, goalOf, isLive, parentsOf, revisionOf, secretPaths } from "#model";
import { say } from "#rollout/progress";
import type { ReplicaDriver } from "#rollout/seams";
import { linkNamespace } from "#traffic/gateway/namespaces";
import type { GatewayRouter } from "#traffic/gateway/router";
import { readSecret } from "../containers/copied-files.ts";
import type { ServiceRun } from "../context.ts";
import { joinNetworks, networksFor } from "./joined-networks.ts";
import { removeReplica, setRestartPolicy, stopReplica } from "./lifecycle.ts";
import { listReplicas } from "./list.ts";
import { withDetails } from "./observe.ts";
import { ALREADY_STARTED, awaitReady, diagnose, timeToHealthy, troubleWith } from "./readiness.ts";
import { rememberVolumes, removeReplicas } from "./retire.ts";
import { release, revive, suspend } from "./suspend.ts";

/** The steps in which containers and pods differ. */
export interface DriverSteps extends Pick<ReplicaDriver, "prepare" | "create" | "start" | "rename"> {
  /** Resolves with the replica's main container. */
  awaitChecks(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Container>;
  /** Why a replica is no longer ready although its main container is. */
  checkMembers?(replica: ReplicaRef): Promise<string | undefined>;
}

export function hostDriver(
  run: ServiceRun,
  goal: PinnedGoal,
  steps: DriverSteps,
  gateway?: GatewayRouter,
): ReplicaDriver {
  const { host, events, history, plan } = run;
  const { workload } = goal;
  /** How many events each new replica had had at its last check. */
  const seen = new Map<string, number>();
  /** When each new replica that passed had started. */
  const startedAt = new Map<string, string>();
  return {
    ...steps,
    async list() {
      const replicas = await listReplicas(host, parentsOf(workload.definition).length > 0 ? undefined : workload.name);
      return Promise.all(replicas.map((replica) => withDetails(host, replica, workload, history.current())));
    },
    async create(request) {
      const replica = await steps.create(request);
      await joinNetworks(host, replica, networksFor(request.predecessor, request.others));
      return replica;
    },
    async awaitReady(replica, startedEarlier, signal) {
      seen.set(replica.id, events.seen(replica.id));
      const container = await steps.awaitChecks(replica, startedEarlier, signal);
      startedAt.set(replica.id, container.State.StartedAt);
      if (backendsOf(workload)) await linkNamespace(host, replica.id);
      return { finished: !container.State.Running, readyMs: startedEarlier ? undefined : timeToHealthy(container) };
    },
    async check(replica) {
      seen.set(replica.id, events.seen(replica.id));
      const container = await inspectContainer(host.engine, replica.id);
      return troubleWith(container, startedAt.get(replica.id)) ?? steps.checkMembers?.(replica);
    },
    hasNewEvents: ({ id }) => seen.get(id) !== events.seen(id),
    async diagnose(replica, reason) {
      // Its last lines go into history, and its secrets may be files that only the server has.
      const read = (path: string): Promise<string> => readSecret(host, replica.id, path).catch(() => "");
      host.emit({ type: "mask", values: await Promise.all(secretPaths([workload]).map(read)) });
      return diagnose(host, replica, reason);
    },
    stop: (replica) => stopReplica(host, replica, goal),
    suspend: (replica, fenced) => suspend(run, replica, fenced),
    release: (replica) => release(host, replica, revisionOf(replica, history.current().services[replica.service])),
    resume: (replica) => resume(run, goal, replica, gateway),
    remove: (replicas) => removeReplicas(run, replicas),
    async remaining(replicas) {
      // The engine's own shutdown may be what the new replicas died of.
      await host.engine.outlastShutdown();
      const found = await Promise.all(
        replicas.map(({ id }) => run.removed.has(id) || inspectContainer(host.engine, id)),
      );
      return replicas.filter((_, index) => found[index]);
    },
    async discard(replica) {
      // First, since a kill after the stop would leave a container that the next reboot revives.
      await setRestartPolicy(host, replica, { Name: "no" });
      await stopReplica(host, replica, goal);
      const all = await listReplicas(host, plan.service);
      const own = all.find(({ id }) => id === replica.id);
      // With its predecessor gone, it is the last to hold the slot's anonymous volumes.
      if (own && !all.some(({ id }) => id === own.replaces)) await rememberVolumes(run, [own], all);
      await removeReplica(host, replica);
    },
    async holders() {
      const project = plan.evicts.length > 0 ? await listReplicas(host) : [];
      return project.filter((one) => plan.evicts.some(({ id, forData }) => id === one.id && (forData || isLive(one))));
    },
    async handOver(holder, takers) {
      // A holder is removed if it has a successor. Otherwise its own service's step is still to come.
      const siblings = await listReplicas(host, holder.service);
      if (siblings.some((one) => isLive(one) && one.replaces === holder.id)) await removeReplica(host, holder);
      else if (isLive(holder) && goalOf(run.desired, holder.service)) run.evicted.set(holder.id, { holder, takers });
    },
  };
}

async function resume(run: ServiceRun, goal: Goal, replica: Replica, gateway?: GatewayRouter): Promise<void> {
  const { host } = run;
  const container = await inspectContainer(host.engine, replica.id);
  if (container?.State.Running) return;
  say(run, `starting ${replica.name} again`);
  if (!(await revive(run, replica, run.history.current()))) return;
  // It has served before, so behind a gateway, which tries it by itself, it need not wait for a slow probe.
  if (host.signal.aborted || (gateway?.present && replica.service === run.plan.service)) return;
  const { monitorMs } = goal.workload.strategy.rollback;
  const expected = { ...ALREADY_STARTED, check: container?.Config.Healthcheck, monitorMs, upForMs: 0 };
  await awaitReady(run, replica.id, expected, host.signal);
}
