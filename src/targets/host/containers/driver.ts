// The replica driver for a service whose replicas are single containers, cloned from its template.

import type { ContainerFile } from "#docker";
import type { Goal, Mount, PinnedGoal } from "#model";
import { API_SOCKET_CONFIG, containerTemplate, hasWorked, isLive } from "#model";
import { canaryName } from "#plan/canary";
import { namerFor } from "#plan/names";
import { say } from "#rollout/progress";
import type { ReplicaDriver, ReplicaRequest } from "#rollout/seams";
import type { Host } from "#targets/shared/target";
import { maintenanceFiles } from "#traffic/gateway/maintenance";
import type { GatewayRouter } from "#traffic/gateway/router";
import type { ServiceRun } from "../context.ts";
import { type DriverSteps, hostDriver } from "../replicas/driver.ts";
import { awaitReady } from "../replicas/readiness.ts";
import { renameReplicas } from "../replicas/retire.ts";
import { createReplica, type ResolvedTemplate, resolveTemplate } from "./clone.ts";
import { containerFiles } from "./copied-files.ts";
import { runHostHook, runPreStart, startWithHooks } from "./lifecycle.ts";
import { FAST_PROBE_API, type ProbeTiming, withFastStart } from "./probe.ts";
import { pinnedData } from "./template.ts";
import { apiSocketCredentials } from "./template-container.ts";

export function containerDriver(run: ServiceRun, goal: PinnedGoal, gateway?: GatewayRouter): ReplicaDriver {
  const { host, plan, history } = run;
  const { workload } = goal;
  const nameOf = namerFor(host.project, workload, goal.nameTemplate);
  let template: Promise<ResolvedTemplate> | undefined;
  let preStart: Promise<void> | undefined;
  const resolved = (): Promise<ResolvedTemplate> => {
    template ??= filesToCopy(host, goal).then((files) =>
      resolveTemplate(host, goal, [...files, ...maintenanceFiles(workload, history.current())]),
    );
    return template;
  };

  const steps: DriverSteps = {
    async prepare() {
      await resolved();
    },
    async create(request) {
      const { number, predecessor, others, together, canary } = request;
      return createReplica(host, await resolved(), {
        name: canary ? canaryName(host.project, workload.name, number) : nameOf(number),
        canary,
        number,
        predecessor: predecessor?.id,
        inherited: inheritedMounts(run, goal, request),
        healthcheck: withFastStart(probeTiming(run, goal, gateway), together),
        besideOthers: canary || goal.count > 1 || (plan.order === "start-first" && others.some(isLive)),
      });
    },
    async start(replica) {
      // As in Compose: once for a new version, and not when its replicas only grow in number.
      if (plan.action !== "scale") preStart ??= runPreStart(host, await resolved(), replica);
      await preStart;
      say(run, `starting ${replica.name}`);
      await startWithHooks(host, replica, workload);
    },
    async awaitChecks(replica, startedEarlier, signal) {
      const timing = probeTiming(run, goal, gateway);
      const { upForMs } = workload.strategy;
      // With nothing to protect, a restart policy may do its work: the service may be waiting for its database.
      const first = plan.action === "create";
      // A service that is known as a server has failed if it exits, even with status 0.
      const server = !plan.finishes && history.before?.revisions.some(hasWorked);
      const mayFinish = first && !server && plan.evicts.length === 0;
      const expected = { ...timing, upForMs, mayRestart: first || upForMs !== undefined, mayFinish, startedEarlier };
      const container = await awaitReady(run, replica.id, expected, signal);
      if (!container.State.Running) return container;

      if (goal.hooks.healthcheck) await runHostHook(host, goal.hooks.healthcheck, container, signal);
      return container;
    },
    rename: (aside, succeeded) => renameReplicas(run, nameOf, aside, succeeded),
  };
  return hostDriver(run, goal, steps, gateway);
}

function probeTiming({ host, plan, history }: ServiceRun, goal: PinnedGoal, gateway?: GatewayRouter): ProbeTiming {
  const data = pinnedData(goal);
  const awaited = plan.action === "update" && Boolean(gateway?.present);
  // `pg_isready` says yes during `initdb`. But requests wait at a gateway meanwhile, and it checks the port too.
  const hurry = !data || awaited;
  return {
    check: containerTemplate(goal.pinned).Config.Healthcheck,
    monitorMs: goal.workload.strategy.update.monitorMs,
    lastReadyMs: history.before?.readyMs,
    // Its start is not cut short. But while requests wait for it, only a database's is worth that.
    keepsData: awaited ? Boolean(data?.database) : Boolean(data),
    fast: host.engine.api >= FAST_PROBE_API && hurry && !goal.workload.oneShot,
  };
}

/** Each anonymous volume's path gets the volume that an undo brings back, else the predecessor's, else a detached one. */
function inheritedMounts(run: ServiceRun, goal: Goal, { number, predecessor, others }: ReplicaRequest): Mount[] {
  if (goal.renewsVolumes) return [];
  const free = ({ source }: Mount): boolean =>
    !others.some((other) => other !== predecessor && other.mounts.some((mount) => mount.source === source));
  const mounts = [
    ...(goal.formerVolumes ?? []).flatMap((former) => (former.number === number ? former.mount : [])).filter(free),
    ...(predecessor?.mounts ?? []),
    ...(run.history.before?.detached[number] ?? []).filter(free),
  ];
  return mounts.filter((mount) => mount === mounts.find(({ target }) => target === mount.target));
}

export async function filesToCopy(host: Host, goal: PinnedGoal): Promise<ContainerFile[]> {
  const content = goal.workload.definition.use_api_socket && (await apiSocketCredentials(host, goal.pinned.imageId));
  return [...containerFiles(goal), ...(content ? [{ path: API_SOCKET_CONFIG, content, mode: 0o444 }] : [])];
}
