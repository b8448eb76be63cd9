// The replica driver for a service whose replicas are single containers, cloned from its template.

import type { Container } from "#model/engine-api";
import { hasWorked } from "#model/history";
import type { ReplicaRef } from "#model/plan";
import { isLive, type Mount } from "#model/replica";
import { API_SOCKET_CONFIG } from "#model/traits";
import { containerTemplate, DEFAULT_MONITOR_MS } from "#model/workload";
import { type Namer, namerFor } from "#plan/names";
import { say } from "#rollout/progress";
import type { ReplicaRequest } from "#rollout/seams";
import { ACCEPT_MS, HostDriver } from "../replicas/driver.ts";
import { awaitReady } from "../replicas/readiness.ts";
import { renameReplicas } from "../replicas/retire.ts";
import { createReplica, type ResolvedTemplate, resolveTemplate } from "./clone.ts";
import { containerFiles } from "./copied-files.ts";
import { runContainerHook, startWithHooks } from "./lifecycle.ts";
import { runPreStart } from "./pre-start.ts";
import { FAST_PROBE_API, hasCheck, type ProbeTiming, withFastStart } from "./probe.ts";
import { pinnedData } from "./template.ts";
import { apiSocketCredentials } from "./template-container.ts";

export class ContainerDriver extends HostDriver {
  private template?: Promise<ResolvedTemplate>;
  private preStart?: Promise<void>;

  async prepare(): Promise<void> {
    await this.resolved();
  }

  protected async createStopped(request: ReplicaRequest): Promise<ReplicaRef> {
    const { number, predecessor, others, together } = request;
    return createReplica(this.host, await this.resolved(), {
      number,
      predecessor: predecessor?.id,
      inherited: this.inheritedMounts(request),
      healthcheck: withFastStart(this.timing, together),
      accompanied: this.goal.count > 1 || (this.run.plan.order === "start-first" && others.some(isLive)),
    });
  }

  async start(replica: ReplicaRef): Promise<void> {
    // As in Compose: once for a new version, and not when its replicas only grow in number.
    if (this.run.plan.action !== "scale") this.preStart ??= runPreStart(this.host, await this.resolved(), replica);
    await this.preStart;
    say(this.run, `starting ${replica.name}`);
    await startWithHooks(this.host, replica, this.goal.workload);
  }

  protected async awaitChecks(replica: ReplicaRef, startedEarlier: boolean, signal: AbortSignal): Promise<Container> {
    const { run, host, goal, timing } = this;
    const { upForMs } = goal.workload.strategy;
    // With nothing to protect, a restart policy may do its work: the service may be waiting for its database.
    const first = run.plan.action === "create";
    // A service that is known as a server has failed if it exits, even with status 0.
    const server = !run.plan.finishes && run.history.before?.revisions.some(hasWorked);
    const mayFinish = first && !server && run.plan.evicts.length === 0;
    const expected = { ...timing, upForMs, mayRestart: first || upForMs !== undefined, mayFinish, startedEarlier };
    const container = await awaitReady(host, run.events, replica.id, expected, signal);
    if (!container.State.Running) return container;
    if (!hasCheck(timing.check) || timing.keepsData) {
      const limitMs = timing.monitorMs === undefined ? ACCEPT_MS : 2 * Math.max(timing.monitorMs, DEFAULT_MONITOR_MS);
      await this.gateway?.awaitAccepting(replica, limitMs, signal);
    }
    if (goal.hooks.healthcheck) await runContainerHook(host, goal.hooks.healthcheck, container, signal);
    return container;
  }

  rename(aside: readonly string[], succeeded: boolean): Promise<void> {
    return renameReplicas(this.run, this.nameOf, aside, succeeded);
  }

  get nameOf(): Namer {
    return namerFor(this.host.project, this.goal.workload, this.goal.nameTemplate);
  }

  private get timing(): ProbeTiming {
    const { run, goal } = this;
    const keepsData = Boolean(pinnedData(goal));
    // `pg_isready` says yes during `initdb`. But requests wait at a gateway meanwhile, and it checks the port too.
    const hurry = !keepsData || (run.plan.action === "update" && Boolean(this.gateway?.present));
    return {
      check: containerTemplate(goal.pinned).Config.Healthcheck,
      monitorMs: goal.workload.strategy.update.monitorMs,
      lastReadyMs: run.history.before?.readyMs,
      keepsData,
      fast: this.host.engine.api >= FAST_PROBE_API && hurry && !goal.workload.oneShot,
    };
  }

  /** What each anonymous volume's path gets: what an undo brings back, else the predecessor's, else what was left. */
  private inheritedMounts({ number, predecessor, others }: ReplicaRequest): Mount[] {
    const { formerVolumes = [], renewsVolumes } = this.goal;
    const free = ({ source }: Mount): boolean =>
      !others.some((other) => other !== predecessor && other.mounts.some((mount) => mount.source === source));
    const mounts = [
      ...formerVolumes.flatMap((former) => (former.number === number ? former.mount : [])).filter(free),
      ...(predecessor?.mounts ?? []),
      ...(this.run.history.before?.detached[number] ?? []).filter(free),
    ];
    return renewsVolumes
      ? []
      : mounts.filter((mount) => mount === mounts.find(({ target }) => target === mount.target));
  }

  private resolved(): Promise<ResolvedTemplate> {
    const { host, goal, nameOf } = this;
    const resolve = async (): Promise<ResolvedTemplate> => {
      const content =
        goal.workload.definition.use_api_socket && (await apiSocketCredentials(host, goal.pinned.imageId));
      const files = [...containerFiles(goal), ...(content ? [{ path: API_SOCKET_CONFIG, content, mode: 0o444 }] : [])];
      return resolveTemplate(host, goal.workload, goal.pinned, { files, nameOf });
    };
    this.template ??= resolve();
    return this.template;
  }
}
