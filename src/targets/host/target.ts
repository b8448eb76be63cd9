import { inspectContainer, listContainers } from "#docker/containers";
import { removeUnusedNetworks } from "#docker/networks";
import { holdImages, holdOnly, imagesIn, pinsOf } from "#history/images";
import type { RolloutResult } from "#model/events";
import type { DesiredState, Goal } from "#model/goal";
import type { History, ServiceHistory } from "#model/history";
import { projectLabel } from "#model/labels";
import type { ServicePlan } from "#model/plan";
import { isLive, type Replica, type ReplicaDetails } from "#model/replica";
import { podOf } from "#model/workload";
import { mergedResources } from "#sources/compose/hash";
import type { Adoption, Assessment, Hints, StandIns, Target } from "#targets/target";
import { allDone } from "#util/data";
import { assess, type HostAssessment, hasWork } from "./assess.ts";
import { adopt } from "./containers/adopt.ts";
import { isTemporary, removeTemporary } from "./containers/template-container.ts";
import type { HostRun } from "./context.ts";
import type { Host } from "./host.ts";
import { orphanedMembers } from "./pods/members.ts";
import { checkReconfigured, checksProxiesLate, prepare } from "./prepare.ts";
import { ContainerEvents } from "./replicas/events.ts";
import { withFinished } from "./replicas/finished.ts";
import { listReplicas } from "./replicas/list.ts";
import { restorePolicies, revive } from "./replicas/suspend.ts";
import { replaceNetwork } from "./resources/network-change.ts";
import { holdRunning } from "./resources/running-images.ts";
import { runStep } from "./run-step.ts";

/** Runs a project as plain containers on one engine. */
export class HostTarget implements Target {
  private run?: HostRun;
  private begun?: HostAssessment;

  constructor(private readonly host: Host) {}

  async replicas(): Promise<Replica[]> {
    return Promise.all((await listReplicas(this.host)).map((replica) => withFinished(this.host, replica)));
  }

  async details({ id }: Replica): Promise<ReplicaDetails> {
    const container = await inspectContainer(this.host.engine, id);
    return {
      restarts: container?.RestartCount ?? 0,
      exitCode: container?.State.Status === "exited" ? container.State.ExitCode : undefined,
      variables: (container?.Config.Env ?? []).flatMap((entry) => entry.split("=", 1)).sort(),
    };
  }

  adopt(hints: Hints, history: History): Promise<Adoption[]> {
    return adopt(this.host, hints, history);
  }

  holdImages(hints: Hints, history: History): Promise<StandIns> {
    return holdRunning(this.host, hints, history);
  }

  assess(desired: DesiredState, history: History): Promise<Assessment> {
    return assess(this.host, desired, history, false);
  }

  prepare(desired: DesiredState, history: History, first: Assessment): Promise<Assessment> {
    return prepare(this.host, desired, history, first as HostAssessment);
  }

  async begin(assessment: Assessment, history: History): Promise<void> {
    const { plan, goals } = assessment;
    this.begun = assessment as HostAssessment;
    await allDone(this.begun.facts.map((facts) => restorePolicies(this.host, facts)));
    const starting = goals.filter(({ workload }) =>
      plan.services.some((step) => step.service === workload.name && hasWork(step)),
    );
    await holdImages(
      this.host,
      starting.flatMap(({ pinned }) => (pinned ? imagesIn(pinned) : [])),
      [],
    );
    if (goals.some(({ workload }) => podOf(workload)))
      await (await import("./pods/prepare.ts")).projectFiles(this.host, assessment);
    const resources = mergedResources(goals.filter((goal) => !goal.follower).map((goal) => goal.workload));
    const image = goals.find((goal) => goal.pinned)?.pinned?.imageId ?? "";
    for (const step of plan.resources)
      if (step.action === "replace") await replaceNetwork(this.host, step, resources, image, history);
  }

  async rollOut(
    plan: ServicePlan,
    goal: Goal | undefined,
    history: ServiceHistory,
    desired: DesiredState,
  ): Promise<RolloutResult> {
    const { host, begun } = this;
    const serving = new Set(begun?.replicas.filter(isLive).map(({ id }) => id));
    this.run ??= {
      host,
      emit: host.emit,
      serving,
      events: new ContainerEvents(host),
      evicted: new Map(),
      removed: new Map(),
    };
    const facts = begun?.facts.find(({ goal }) => goal.workload.name === plan.service);
    if (begun && facts && checksProxiesLate(begun.plan)) await checkReconfigured(host, facts);
    return runStep({ ...this.run, plan, history, desired }, goal, facts?.files);
  }

  async end(history: History | undefined): Promise<void> {
    // The run has ended between a port's handover and the turn of the service that gave it up.
    for (const { holder } of [...(this.run?.evicted.values() ?? [])]) {
      const replicas = await listReplicas(this.host, holder.service);
      const exists = this.run?.removed.has(holder.id) || replicas.some(({ id }) => id === holder.id);
      const stranded = exists && !replicas.some(isLive);
      if (this.run && history && stranded) await revive(this.run, holder, history);
    }
    await holdOnly(this.host, pinsOf(history).flatMap(imagesIn));
  }

  async dismantle(): Promise<void> {
    const { engine, project, emit } = this.host;
    const containers = await listContainers(engine);
    await removeTemporary(this.host, [
      ...containers.filter((listing) => isTemporary(project, listing)),
      ...orphanedMembers(project, containers),
    ]);
    await removeUnusedNetworks(engine, projectLabel(project), emit);
  }

  close(): void {
    this.run?.events.close();
  }
}
