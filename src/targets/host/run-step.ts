// Carries out one service's step of the plan on a host. Most steps go through the rollout loop.

import type { Goal, Outcome, PinnedGoal, RolloutResult, Workload } from "#model";
import {
  analysisOf,
  backendsOf,
  COMPLETE,
  containerTemplate,
  DEFAULT_GRACE_MS,
  goalOf,
  hasCheck,
  hasPods,
  isLive,
  isPassive,
  startsReplicas,
} from "#model";
import { healthGate, pauseGate } from "#rollout/gates";
import { rollOut } from "#rollout/loop";
import { say } from "#rollout/progress";
import type { RolloutContext } from "#rollout/seams";
import { trialGate } from "#rollout/trial/gate";
import { maintenanceFiles } from "#traffic/gateway/maintenance";
import { enrol, removeGatewayNetworks } from "#traffic/gateway/membership";
import { reloadGateway } from "#traffic/gateway/reload";
import { GatewayRouter } from "#traffic/gateway/router";
import { nginxRouter } from "#traffic/proxies/nginx";
import { traefikRouter } from "#traffic/proxies/traefik";
import { combine, type RouterContext } from "#traffic/routers";
import { allDone, failure, isProblem, messageOf, systemClock } from "#util";
import { containerFiles } from "./containers/copied-files.ts";
import { containerDriver } from "./containers/driver.ts";
import { pinnedData } from "./containers/template.ts";
import { type ServiceRun, stopSettings } from "./context.ts";
import { runOneShot } from "./one-shot.ts";
import { podDriver } from "./pods/driver.ts";
import { runJob } from "./pods/job.ts";
import { networkHolder } from "./pods/members.ts";
import { stopReplica } from "./replicas/lifecycle.ts";
import { listReplicas } from "./replicas/list.ts";
import { ALREADY_STARTED, awaitReady } from "./replicas/readiness.ts";
import { removeReplicas } from "./replicas/retire.ts";
import type { MountChange } from "./resources/file-changes.ts";
import { compareFiles, watchedMounts } from "./resources/mounted-files.ts";

/** There is no goal for a removal. */
export async function runStep(
  run: ServiceRun,
  wanted: Goal | undefined,
  files: MountChange | undefined,
): Promise<RolloutResult> {
  const { plan } = run;
  if (!wanted?.pinned) return remove(run, wanted || run.desired.ownGrace ? undefined : DEFAULT_GRACE_MS);
  const goal = { ...wanted, pinned: wanted.pinned };
  if (plan.action === "reload") return reload(run, goal, files);
  if (plan.action !== "tidy" && plan.to > 0) await awaitDependencies(run, goal.workload);
  const { workload } = goal;
  if (plan.action === "run")
    return hasPods(workload) && workload.job ? runJob(run, { ...goal, workload }, workload.job) : runOneShot(run, goal);
  const result = await rollOut(rolloutContext(run, goal));
  if (result.state === "complete" && !goal.scaleOnly) await recordMountedFiles(run, goal.workload);
  return result;
}

/** Gives the loop its driver, routers and gates. */
function rolloutContext(run: ServiceRun, goal: PinnedGoal): RolloutContext {
  const { host, plan, history, serving, desired } = run;
  const { workload } = goal;
  if (!plan.policy) throw failure(`The plan for ${plan.service} has no policy.`);
  const routing = { ...routerContext(run, workload), goal };
  const gateway = new GatewayRouter(routing);
  const driver = hasPods(workload)
    ? podDriver(run, { ...goal, workload }, gateway)
    : containerDriver(run, goal, gateway);
  const checked =
    hasCheck(containerTemplate(goal.pinned).Config.Healthcheck) ||
    workload.strategy.upForMs !== undefined ||
    goal.hooks.healthcheck ||
    desired.goals.some(
      (other) => other.workload.definition.depends_on?.[plan.service]?.condition === "service_healthy",
    );
  const shared = { plan, goal, traffic: gateway.traffic, clock: systemClock, emit: host.emit, signal: host.signal };
  const tried = analysisOf(goal).trial !== false && !isPassive(goal);
  return {
    ...shared,
    history,
    serving,
    driver,
    policy: plan.policy,
    data: pinnedData(goal),
    unchecked: !checked,
    router: combine([gateway, nginxRouter(routing, gateway), traefikRouter(routing)]),
    gates: [healthGate(driver), ...(tried ? [trialGate(shared)] : []), ...(goal.scaleOnly ? [] : [pauseGate(history)])],
  };
}

function routerContext({ host, plan, history }: ServiceRun, workload: Workload): RouterContext {
  return {
    ...host,
    plan,
    workload,
    history: history.current(),
    listReplicas: (service) => listReplicas(host, service),
    networkHolder: (id) => networkHolder(host, id),
  };
}

async function remove(run: ServiceRun, graceMs: number | undefined): Promise<Outcome> {
  const replicas = await listReplicas(run.host, run.plan.service);
  const settings = { ...stopSettings(run, run.plan.service), graceMs };
  await allDone(replicas.map((replica) => stopReplica(run.host, replica, settings)));
  await removeReplicas(run, replicas);
  // A Compose file names its gateway's network, which therefore stays, as its other networks do.
  if (settings.workload && backendsOf(settings.workload))
    await removeGatewayNetworks(routerContext(run, settings.workload));
  return COMPLETE;
}

async function reload(run: ServiceRun, goal: Goal, files: MountChange | undefined): Promise<Outcome> {
  const { engine, signal } = run.host;
  await enrol(routerContext(run, goal.workload));
  for (const replica of (await listReplicas(run.host, run.plan.service)).filter(isLive)) {
    const warn = (text: string): void => run.emit({ type: "warning", service: run.plan.service, text });
    await (files?.proxy?.reload(engine, replica, signal) ??
      reloadGateway(
        engine,
        replica.id,
        [...containerFiles(goal), ...maintenanceFiles(goal.workload, run.history.current())],
        warn,
      ));
    say(run, `reloaded ${replica.name}`);
  }
  if (files) await run.history.amend(run.plan.service, (record) => ({ ...record, mounted: files.present }));
  return COMPLETE;
}

async function recordMountedFiles({ host, plan, history }: ServiceRun, workload: Workload): Promise<void> {
  if (watchedMounts(workload).length === 0) return;
  const running = (await listReplicas(host, plan.service)).filter(({ state }) => state === "running");
  const comparison = await compareFiles(host, workload, running, history.before?.mounted, history.current().key);
  // A writable file that has changed since new containers started was written by them.
  const own = startsReplicas(plan) && comparison?.changed.every(({ writable }) => writable);
  const mounted = own ? comparison?.present : comparison?.had;
  if (comparison || history.before?.mounted) await history.amend(plan.service, (record) => ({ ...record, mounted }));
}

/** A dependency that this run left alone may still be starting, or be unhealthy. Compose would wait, or refuse. */
export async function awaitDependencies(run: ServiceRun, { definition }: Workload): Promise<void> {
  const { host, plan } = run;
  for (const [service, { condition, required }] of Object.entries(definition.depends_on ?? {})) {
    if (condition !== "service_healthy" || !plan.after.includes(service)) continue;
    const replicas = (await listReplicas(host, service)).filter(isLive);
    const wanted = goalOf(run.desired, service);
    if (replicas.length === 0 && required !== false && wanted?.count && !wanted.workload.oneShot)
      throw failure(`It depends on ${service}, which is not running.`);
    for (const replica of replicas.filter(({ health }) => health && health !== "healthy")) {
      say(run, `waiting for ${replica.name} to be healthy`);
      await awaitReady(run, replica.id, ALREADY_STARTED, host.signal).catch((error) => {
        if (!isProblem(error, "failed")) throw error;
        if (required !== false) throw failure(`It depends on ${replica.name}, which ${messageOf(error)}.`);
      });
    }
  }
}
