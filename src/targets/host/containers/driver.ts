// Brings one new replica of a service into being, and up to the point where it may have traffic.

import type { Container } from "#model/engine-api";
import type { Goal } from "#model/goal";
import type { ReplicaRef } from "#model/plan";
import { isLive, type Mount, type Replica } from "#model/replica";
import { type PrivateData, privateData } from "#model/storage";
import { API_SOCKET_CONFIG } from "#model/traits";
import { containerTemplate, DEFAULT_MONITOR_MS, type Pinned, podOf } from "#model/workload";
import { namerFor } from "#plan/names";
import { type ServiceRun, say, stopSettings } from "../context.ts";
import { joinNetworks, networksFor } from "../replicas/joined-networks.ts";
import { runContainerHook, startReplica, stopReplica } from "../replicas/lifecycle.ts";
import { awaitReady } from "../replicas/readiness.ts";
import type { Traffic } from "../routers.ts";
import { createReplica, type ResolvedTemplate, resolveTemplate } from "./clone.ts";
import { containerFiles } from "./copied-files.ts";
import { runPreStart } from "./pre-start.ts";
import { hasCheck, type ProbeTiming, withFastStart } from "./probe.ts";
import { apiSocketCredentials } from "./template-container.ts";

/** The first API version with `StartInterval`. */
const FAST_PROBE_API = 44;
const ACCEPT_MS = 60_000;

export type PinnedGoal = Goal & { readonly pinned: Pinned };

export class Arrivals {
  private pattern?: Promise<ResolvedTemplate>;
  private preStart?: Promise<void>;
  readonly data?: PrivateData;

  constructor(
    private readonly job: ServiceRun,
    private readonly goal: PinnedGoal,
    private readonly traffic?: Traffic,
  ) {
    const imageVolumes = Object.keys(containerTemplate(goal.pinned).Config.Volumes ?? {});
    this.data = privateData(goal, imageVolumes);
  }

  get checked(): boolean {
    return hasCheck(this.timing.check);
  }

  private get timing(): ProbeTiming {
    const { job, goal } = this;
    const keepsData = Boolean(this.data);
    // `pg_isready` says yes during `initdb`. But requests wait at a gateway meanwhile, and it checks the port too.
    const hurry = !keepsData || (job.plan.action === "update" && Boolean(this.traffic?.gated));
    const fast = job.host.engine.api >= FAST_PROBE_API && hurry && !goal.workload.oneShot;
    return {
      check: containerTemplate(goal.pinned).Config.Healthcheck,
      monitorMs: goal.workload.strategy.update.monitorMs,
      lastReadyMs: job.link.before?.readyMs,
      keepsData,
      fast,
    };
  }

  /** Does what can be done before the first replica is created. */
  async prepare(): Promise<void> {
    if (!podOf(this.goal.workload)) await this.load();
  }

  /** `others` are the service's replicas now, and `together` is how many are being created. */
  async create(
    number: number,
    predecessor: Replica | undefined,
    others: readonly Replica[],
    together: number,
  ): Promise<ReplicaRef> {
    const replica = await this.make(number, predecessor, others, together);
    await joinNetworks(this.job.host, replica, networksFor(predecessor, others));
    return replica;
  }

  private async make(
    number: number,
    predecessor: Replica | undefined,
    others: readonly Replica[],
    together: number,
  ): Promise<ReplicaRef> {
    const { job, goal } = this;
    const pod = podOf(goal.workload);
    if (pod) {
      const { createPod } = await import("../pods/create.ts");
      return createPod(job.host, goal, pod, { number, predecessor: predecessor?.id, together });
    }
    return createReplica(job.host, await this.load(), {
      number,
      predecessor: predecessor?.id,
      inherited: this.inheritance(number, predecessor, others),
      healthcheck: withFastStart(this.timing, together),
      accompanied: goal.count > 1 || (job.plan.order === "start-first" && others.some(isLive)),
    });
  }

  /** What each anonymous volume's path gets: what an undo brings back, else the predecessor's, else what was left. */
  private inheritance(number: number, predecessor: Replica | undefined, others: readonly Replica[]): Mount[] {
    const { formerVolumes = [], renewsVolumes } = this.goal;
    const free = ({ source }: Mount): boolean =>
      !others.some((other) => other !== predecessor && other.mounts.some((mount) => mount.source === source));
    const mounts = [
      ...formerVolumes.flatMap((former) => (former.number === number ? former.mount : [])).filter(free),
      ...(predecessor?.mounts ?? []),
      ...(this.job.link.before?.detached[number] ?? []).filter(free),
    ];
    return renewsVolumes
      ? []
      : mounts.filter((mount) => mount === mounts.find(({ target }) => target === mount.target));
  }

  async start(replica: ReplicaRef): Promise<void> {
    await this.launch(replica).catch(async (error) => {
      // Left running without its start hook, it would pass the next run's check.
      await stopReplica(this.job.host, replica, stopSettings(this.job, this.job.plan.service));
      throw error;
    });
  }

  private async launch(replica: ReplicaRef): Promise<void> {
    const pod = podOf(this.goal.workload);
    if (pod) {
      say(this.job, `starting ${replica.name}`);
      return (await import("../pods/lifecycle.ts")).startPod(
        this.job.host,
        replica,
        pod,
        this.job.plan.action === "create",
      );
    }
    // As in Compose: once for a new version, and not when its replicas only grow in number.
    if (this.job.plan.action !== "scale") this.preStart ??= runPreStart(this.job.host, await this.load(), replica);
    await this.preStart;
    say(this.job, `starting ${replica.name}`);
    await startReplica(this.job.host, replica, this.goal.workload);
  }

  async ready(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Container> {
    const { job, goal, timing } = this;
    const { upForMs } = goal.workload.strategy;
    // With nothing to protect, a restart policy may do its work: the service may be waiting for its database.
    const first = job.plan.action === "create";
    const pod = podOf(goal.workload);
    if (pod) {
      const { awaitPod } = await import("../pods/readiness.ts");
      const main = await awaitPod(job, replica, pod, { upForMs, mayRestart: first, startedEarlier }, signal);
      if (upForMs) await this.traffic?.awaitAccepting(replica, Math.min(ACCEPT_MS, pod.deadlineMs), signal);
      return main;
    }
    // A service that is known as a server has failed if it exits, even with status 0.
    const server =
      !job.plan.finishes &&
      job.link.before?.revisions.some(({ outcome }) => outcome === "complete" || outcome === "undone");
    const mayFinish = first && !server && job.plan.evicts.length === 0;
    const expected = { ...timing, upForMs, mayRestart: first || upForMs !== undefined, mayFinish, startedEarlier };
    const container = await awaitReady(job.host, job.watch, replica.id, expected, signal);
    if (!container.State.Running) return container;
    if (!this.checked || this.data) {
      const limitMs = timing.monitorMs === undefined ? ACCEPT_MS : 2 * Math.max(timing.monitorMs, DEFAULT_MONITOR_MS);
      await this.traffic?.awaitAccepting(replica, limitMs, signal);
    }
    if (goal.hooks.healthcheck) await runContainerHook(job.host, goal.hooks.healthcheck, container, signal);
    return container;
  }

  private load(): Promise<ResolvedTemplate> {
    const { host } = this.job;
    const { workload, pinned, nameTemplate } = this.goal;
    const make = async (): Promise<ResolvedTemplate> => {
      const content = workload.definition.use_api_socket && (await apiSocketCredentials(host, pinned.imageId));
      const files = [
        ...containerFiles(this.goal),
        ...(content ? [{ path: API_SOCKET_CONFIG, content, mode: 0o444 }] : []),
      ];
      return resolveTemplate(host, workload, pinned, { files, nameOf: namerFor(host.project, workload, nameTemplate) });
    };
    this.pattern ??= make();
    return this.pattern;
  }
}
