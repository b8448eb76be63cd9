// The replica driver for a Deployment, whose replicas are groups of containers.

import type { Container } from "#model/engine-api";
import type { PinnedGoal } from "#model/goal";
import type { ReplicaRef } from "#model/plan";
import type { Pod } from "#model/pod";
import { say } from "#rollout/progress";
import type { ReplicaRequest } from "#rollout/seams";
import type { GatewayRouter } from "#traffic/gateway/router";
import type { ServiceRun } from "../context.ts";
import { ACCEPT_MS, HostDriver } from "../replicas/driver.ts";
import { troubleInPod } from "./containers.ts";
import { createPod } from "./create.ts";
import { startPod } from "./lifecycle.ts";
import { awaitPod } from "./readiness.ts";

export class PodDriver extends HostDriver {
  /** When each new pod passed, on the engine's clock. */
  private readonly passedAt = new Map<string, number>();

  constructor(
    run: ServiceRun,
    goal: PinnedGoal,
    gateway: GatewayRouter,
    private readonly pod: Pod,
  ) {
    super(run, goal, gateway);
  }

  async prepare(): Promise<void> {}

  /** A pod keeps the name that it was created with. */
  async rename(): Promise<void> {}

  protected createStopped(request: ReplicaRequest): Promise<ReplicaRef> {
    return createPod(this.host, this.goal, this.pod, request);
  }

  start(replica: ReplicaRef): Promise<void> {
    say(this.run, `starting ${replica.name}`);
    return startPod(this.host, replica, this.pod, this.run.plan.action === "create");
  }

  protected async awaitChecks(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Container> {
    const { run, pod } = this;
    const { upForMs } = this.goal.workload.strategy;
    const main = await awaitPod(
      run,
      replica,
      pod,
      { upForMs, mayRestart: run.plan.action === "create", startedEarlier },
      signal,
    );
    if (upForMs) await this.gateway?.awaitAccepting(replica, Math.min(ACCEPT_MS, pod.deadlineMs), signal);
    this.passedAt.set(replica.id, this.host.engine.now());
    return main;
  }

  override async check(replica: ReplicaRef): Promise<string | undefined> {
    return (await super.check(replica)) ?? troubleInPod(this.host, replica, this.passedAt.get(replica.id));
  }
}
