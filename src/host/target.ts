import { mergedResources } from "../compose/hash.ts";
import { tolerate } from "../docker/engine.ts";
import { holdImages, holdOnly, imagesIn, pinsOf } from "../history/images.ts";
import { allDone } from "../model/data.ts";
import { failure } from "../model/errors.ts";
import type { Goal, Wish } from "../model/goal.ts";
import type { History } from "../model/history.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import { type ServicePlan, startsReplicas } from "../model/plan.ts";
import { isLive, type Replica, type ReplicaDetails } from "../model/replica.ts";
import type { Adoption, Assessment, Hints, RolloutLink, StandIns, Target, Verdict } from "../model/target.ts";
import { DEFAULT_GRACE_MS } from "../model/workload.ts";
import { adopt } from "./adopt.ts";
import { assess, type HostAssessment, hasWork } from "./assess.ts";
import { inspect, listContainers, listReplicas } from "./containers.ts";
import { containerFiles } from "./copied-files.ts";
import { awaitDependencies } from "./dependencies.ts";
import type { FileChange } from "./file-changes.ts";
import { withFinished } from "./finished.ts";
import type { Host } from "./host.ts";
import { type Job, type Run, say, stopSettings } from "./job.ts";
import { stopReplica } from "./lifecycle.ts";
import { isScaffolding, removeScaffolding } from "./mould.ts";
import { lookAtFiles, watchedMounts } from "./mounted-files.ts";
import { replaceNetwork } from "./network-change.ts";
import type { Network } from "./network-difference.ts";
import { runOneShot } from "./one-shot.ts";
import { orphanedMembers } from "./pod-members.ts";
import { checkReconfigured, checksProxiesLate, prepare } from "./prepare.ts";
import { rollOut } from "./rollout.ts";
import { holdRunning } from "./running-images.ts";
import { restorePolicies, revive } from "./swap.ts";
import { discard } from "./tidy.ts";
import { Watch } from "./watch.ts";

const COMPLETE: Verdict = { state: "complete", failures: [] };

/** Runs a project as plain containers on one engine. */
export class HostTarget implements Target {
  private run?: Run;
  private begun?: HostAssessment;

  constructor(private readonly host: Host) {}

  async replicas(): Promise<Replica[]> {
    return Promise.all((await listReplicas(this.host)).map((replica) => withFinished(this.host, replica)));
  }

  async details({ id }: Replica): Promise<ReplicaDetails> {
    const container = await inspect(this.host.engine, id);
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

  assess(wish: Wish, history: History): Promise<Assessment> {
    return assess(this.host, wish, history, false);
  }

  prepare(wish: Wish, history: History, first: Assessment): Promise<Assessment> {
    return prepare(this.host, wish, history, first as HostAssessment);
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
    if (goals.some(({ workload }) => workload.pod))
      await (await import("./pod-prepare.ts")).projectFiles(this.host, assessment);
    const resources = mergedResources(goals.filter((goal) => !goal.follower).map((goal) => goal.workload));
    const image = goals.find((goal) => goal.pinned)?.pinned?.imageId ?? "";
    for (const step of plan.resources)
      if (step.action === "replace") await replaceNetwork(this.host, step, resources, image, history);
  }

  async rollOut(plan: ServicePlan, goal: Goal | undefined, link: RolloutLink, wish: Wish): Promise<Verdict> {
    const { host, begun } = this;
    const serving = new Set(begun?.replicas.filter(isLive).map(({ id }) => id));
    this.run ??= { host, serving, watch: new Watch(host), evicted: new Map(), removed: new Map() };
    const job: Job = { ...this.run, plan, link, wish };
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
    await removeScaffolding(this.host, [
      ...containers.filter((listing) => isScaffolding(project, listing)),
      ...orphanedMembers(project, containers),
    ]);
    for (const { Id, Name } of await engine.get<Network[]>("/networks", {
      filters: { label: [`${COMPOSE_LABEL.project}=${project}`] },
    })) {
      const removed = await engine.delete(`/networks/${Id}`).then(() => true, tolerate(403, 404, 409));
      emit(
        removed
          ? { type: "progress", text: `removed network ${Name}` }
          : { type: "warning", text: `Network ${Name} is in use, and stays.` },
      );
    }
  }

  close(): void {
    this.run?.watch.close();
  }

  private async remove(job: Job, graceMs: number | undefined): Promise<Verdict> {
    const replicas = await listReplicas(job.host, job.plan.service);
    const settings = stopSettings(job, job.plan.service);
    await allDone(
      replicas.map((replica) =>
        stopReplica(job.host, replica, { ...settings, graceMs: job.wish.ownGrace ? undefined : graceMs }),
      ),
    );
    await discard(job, replicas, replicas);
    return COMPLETE;
  }

  private async reload(job: Job, goal: Goal, files: FileChange | undefined): Promise<Verdict> {
    const { reloadGateway } = await import("../gateway/reload.ts");
    for (const replica of (await listReplicas(job.host, job.plan.service)).filter(isLive)) {
      await (files?.proxy?.reload(job.host, replica) ??
        reloadGateway(job.host.engine, replica.id, containerFiles(goal)));
      say(job, `reloaded ${replica.name}`);
    }
    if (files) await job.link.amend(job.plan.service, (record) => ({ ...record, mounted: files.present }));
    return COMPLETE;
  }
}
