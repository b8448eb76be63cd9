// The replica driver for a Deployment, whose replicas are groups of containers.

import type { PinnedGoal, Pod } from "#model";
import { admissionNetworks } from "#plan/admission";
import { say } from "#rollout/progress";
import type { ReplicaDriver } from "#rollout/seams";
import type { GatewayRouter } from "#traffic/gateway/router";
import type { ServiceRun } from "../context.ts";
import { type DriverSteps, hostDriver } from "../replicas/driver.ts";
import { createPod } from "./create.ts";
import { startPod } from "./lifecycle.ts";
import { awaitPod, troubleInPod } from "./readiness.ts";

export function podDriver(run: ServiceRun, goal: PinnedGoal, pod: Pod, gateway: GatewayRouter): ReplicaDriver {
  const { host } = run;
  const { upForMs } = goal.workload.strategy;
  const picked = admissionNetworks(host.project, goal.workload, run.history.current()).length > 0;
  const first = run.plan.action === "create";
  /** When each new pod passed, on the engine's clock. */
  const passedAt = new Map<string, number>();
  const steps: DriverSteps = {
    async prepare() {},
    /** A pod keeps the name that it was created with. */
    async rename() {},
    create: (request) => createPod(host, goal, pod, request, picked),
    start(replica) {
      say(run, `starting ${replica.name}`);
      return startPod(host, replica, pod, first);
    },
    async awaitChecks(replica, startedEarlier, signal) {
      const main = await awaitPod(run, replica, pod, { upForMs, mayRestart: first, startedEarlier }, signal);

      passedAt.set(replica.id, host.engine.now());
      return main;
    },
    checkMembers: (replica) => troubleInPod(host, replica, passedAt.get(replica.id)),
  };
  return hostDriver(run, goal, steps, gateway);
}
