// The replica driver for the kinds whose replicas are groups of containers.

import { inspectContainer } from "#docker";
import { hasPods, LABEL, type PinnedGoal, type Pod, type ReplicaRef } from "#model";
import { say } from "#rollout/progress";
import type { ReplicaDriver } from "#rollout/seams";
import type { GatewayRouter } from "#traffic/gateway/router";
import type { ServiceRun } from "../context.ts";
import { type DriverSteps, hostDriver } from "../replicas/driver.ts";
import { createPod } from "./create.ts";
import type { PodVersion } from "./identity.ts";
import { startPod } from "./lifecycle.ts";
import { awaitPod, troubleInPod } from "./readiness.ts";

/** What a pod below the partition is made of. */
function heldVersion({ history, plan }: ServiceRun): PodVersion | undefined {
  const record = history.current().services[plan.service];
  const { workload, pinned } = record?.revisions.find(({ number }) => number === record.heldRevision) ?? {};
  return hasPods(workload) && pinned ? { workload, pinned } : undefined;
}

export function podDriver(run: ServiceRun, goal: PinnedGoal & PodVersion, gateway: GatewayRouter): ReplicaDriver {
  const { host } = run;
  const { upForMs, ordinals } = goal.workload.strategy;
  const first = run.plan.action === "create";
  const held = heldVersion(run);
  const podOf = async ({ id }: ReplicaRef): Promise<Pod> => {
    const hash = held && (await inspectContainer(host.engine, id))?.Config.Labels[LABEL.hash];
    return (held && hash === held.workload.pod.hash ? held : goal).workload.pod;
  };
  /** When each new pod passed, on the engine's clock. */
  const passedAt = new Map<string, number>();
  const steps: DriverSteps = {
    async prepare() {},
    /** A pod keeps the name that it was created with. */
    async rename() {},
    create: (request) => createPod(run, held && request.number <= (ordinals?.partition ?? 0) ? held : goal, request),
    async start(replica) {
      say(run, `starting ${replica.name}`);
      return startPod(host, replica, await podOf(replica), first);
    },
    async awaitChecks(replica, startedEarlier, signal) {
      const expected = { upForMs, mayRestart: first, startedEarlier };
      const main = await awaitPod(run, replica, await podOf(replica), expected, signal);
      passedAt.set(replica.id, host.engine.now());
      return main;
    },
    checkMembers: async (replica) => troubleInPod(host, replica, await podOf(replica), passedAt.get(replica.id)),
  };
  return hostDriver(run, goal, steps, gateway);
}
