// Creates, updates or removes one service, and reports the steps.

import { deleteService, EngineError, listNodes, listTasks, saveService } from "#docker";
import type { Goal, ServiceHistory, ServicePlan, ServiceSpec } from "#model";
import { DEFAULT_GRACE_MS, stackLabel } from "#model";
import type { Host } from "#targets/shared/target";
import { NS_PER_MS, sleep } from "#util";
import { type Observed, observeService } from "../cluster.ts";
import { registryHeaders } from "../resources/credentials.ts";
import { listObjects, objectsUsedBy, withObjectIds } from "../resources/files.ts";
import { activeTasks } from "../tasks.ts";
import type { Release } from "../translate/spec.ts";

export const POLL_MS = 200;
/** Beyond its grace period, for a node to report that a task has stopped. */
const REPORT_MS = 30_000;

export interface ServiceStep {
  readonly cluster: Host;
  readonly plan: ServicePlan;
  readonly history: ServiceHistory;
}

export type ServiceUpdate = ServiceStep & { readonly goal: Goal & Release };

export function report({ cluster, plan, history }: ServiceStep, text: string): void {
  cluster.emit({ type: "progress", service: plan.service, text });
  history.addEvent({ text });
}

/** Makes a specification from the service as it is now, or nothing if it needs no change. */
export type SpecWriter = (observed: Observed | undefined) => ServiceSpec | undefined;

/** Swarm's updater writes to the service too, so losing a race against it is ordinary, and `write` then runs again. */
export async function submit(cluster: Host, name: string, write: SpecWriter): Promise<void> {
  for (;;) {
    const observed = await observeService(cluster, name);
    const spec = write(observed);
    if (!spec) return;
    const container = spec.TaskTemplate.ContainerSpec;
    const [objects, headers] = await Promise.all([
      listObjects(cluster, objectsUsedBy(spec)),
      registryHeaders(cluster, container.Image),
    ]);
    const body = { ...spec, TaskTemplate: { ...spec.TaskTemplate, ContainerSpec: withObjectIds(container, objects) } };
    try {
      await saveService(cluster.engine, body, headers, observed?.service);
      return;
    } catch (error) {
      if (!(error instanceof EngineError && /out of sequence/.test(error.message))) throw error;
    }
  }
}

/** Returns once its tasks have stopped. Its volumes stay. */
export async function removeService(cluster: Host, observed: Observed): Promise<void> {
  const { ID, Spec } = observed.service;
  await deleteService(cluster.engine, ID);
  const grace = Spec.TaskTemplate.ContainerSpec.StopGracePeriod;
  const deadline = Date.now() + (grace === undefined ? DEFAULT_GRACE_MS : grace / NS_PER_MS) + REPORT_MS;
  while (Date.now() < deadline) {
    // A removed service's tasks can be found only by label.
    const [all, nodes] = await Promise.all([
      listTasks(cluster.engine, { label: [stackLabel(cluster.project)] }),
      listNodes(cluster.engine),
    ]);
    const tasks = all.filter((task) => task.ServiceID === ID && task.NodeID);
    if (activeTasks({ ...observed, tasks, nodes }).length === 0) return;
    await sleep(POLL_MS, cluster.signal);
  }
  cluster.emit({ type: "warning", service: observed.name, text: "A node has not confirmed that its tasks stopped." });
}
