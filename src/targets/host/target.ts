import { inspectContainer, listContainers } from "#docker/containers";
import { removeUnusedNetworks } from "#docker/networks";
import { holdImages, holdOnly, imagesIn, pinsOf } from "#history/images";
import type { DesiredState, Goal } from "#model/goal";
import type { History } from "#model/history";
import { projectLabel } from "#model/labels";
import { type ServicePlan, startsReplicas } from "#model/plan";
import { isLive, type Replica, type ReplicaDetails } from "#model/replica";
import { DEFAULT_GRACE_MS, podOf } from "#model/workload";
import { mergedResources } from "#sources/compose/hash";
import type { Adoption, Assessment, Hints, RolloutResult, ServiceHistory, StandIns, Target } from "#targets/target";
import { allDone } from "#util/data";
import { failure } from "#util/errors";
import { assess, type HostAssessment, hasWork } from "./assess.ts";
import { adopt } from "./containers/adopt.ts";
import { containerFiles } from "./containers/copied-files.ts";
import { isTemporary, removeTemporary } from "./containers/template-container.ts";
import { type HostRun, type ServiceRun, say, stopSettings } from "./context.ts";
import { awaitDependencies } from "./dependencies.ts";
import type { Host } from "./host.ts";
import { runOneShot } from "./one-shot.ts";
import { orphanedMembers } from "./pods/members.ts";
import { checkReconfigured, checksProxiesLate, prepare } from "./prepare.ts";
import { withFinished } from "./replicas/finished.ts";
import { stopReplica } from "./replicas/lifecycle.ts";
import { listReplicas } from "./replicas/list.ts";
import { restorePolicies, revive } from "./replicas/suspend.ts";
import { discard } from "./replicas/tidy.ts";
import { ContainerEvents } from "./replicas/watch.ts";
import type { MountChange } from "./resources/file-changes.ts";
import { lookAtFiles, watchedMounts } from "./resources/mounted-files.ts";
import { replaceNetwork } from "./resources/network-change.ts";
import { holdRunning } from "./resources/running-images.ts";
import { rollOut } from "./rollout.ts";

const COMPLETE: RolloutResult = { state: "complete", failures: [] };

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
    link: ServiceHistory,
    desired: DesiredState,
  ): Promise<RolloutResult> {
    const { host, begun } = this;
    const serving = new Set(begun?.replicas.filter(isLive).map(({ id }) => id));
    this.run ??= { host, serving, watch: new ContainerEvents(host), evicted: new Map(), removed: new Map() };
    const job: ServiceRun = { ...this.run, plan, link, desired };
    if (!goal?.pinned) return this.remove(job, goal ? undefined : DEFAULT_GRACE_MS);
    const pinned = { ...goal, pinned: goal.pinned };
    const facts = begun?.facts.find(({ goal }) => goal.workload.name === plan.service);
    if (begun && facts && checksProxiesLate(begun.plan)) await checkReconfigured(host, facts);
    if (plan.action === "reload") return this.reload(job, goal, facts?.files);
    if (plan.action !== "tidy" && plan.to > 0) await awaitDependencies(job, goal.workload);
    if (plan.action === "run") return runOneShot(job, pinned);
    if (!plan.policy) throw failure(`The plan for ${plan.service} has no policy.`);
    const verdict = await rollOut(job, pinned, plan.policy);
    if (verdict.state === "complete" && !goal.scaleOnly && watchedMounts(goal.workload).length > 0) {
      const running = (await listReplicas(host, plan.service)).filter(({ state }) => state === "running");
      const look = await lookAtFiles(host, goal.workload, running, link.before?.mounted, link.history().key);
      // A writable file that has changed since new containers started was written by them.
      const own = startsReplicas(plan) && look?.changed.every(({ writable }) => writable);
      const mounted = own ? look?.present : look?.had;
      if (look || link.before?.mounted) await link.amend(plan.service, (record) => ({ ...record, mounted }));
    }
    return verdict;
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
    this.run?.watch.close();
  }

  private async remove(job: ServiceRun, graceMs: number | undefined): Promise<RolloutResult> {
    const replicas = await listReplicas(job.host, job.plan.service);
    const settings = stopSettings(job, job.plan.service);
    await allDone(
      replicas.map((replica) =>
        stopReplica(job.host, replica, { ...settings, graceMs: job.desired.ownGrace ? undefined : graceMs }),
      ),
    );
    await discard(job, replicas, replicas);
    return COMPLETE;
  }

  private async reload(job: ServiceRun, goal: Goal, files: MountChange | undefined): Promise<RolloutResult> {
    const { reloadGateway } = await import("#traffic/gateway/reload");
    for (const replica of (await listReplicas(job.host, job.plan.service)).filter(isLive)) {
      await (files?.proxy?.reload(job.host, replica) ??
        reloadGateway(job.host.engine, replica.id, containerFiles(goal)));
      say(job, `reloaded ${replica.name}`);
    }
    if (files) await job.link.amend(job.plan.service, (record) => ({ ...record, mounted: files.present }));
    return COMPLETE;
  }
}
