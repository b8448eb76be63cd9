// Starts and stops the containers of a pod, in Kubernetes' order.

import { availableLogLines, inspectContainer, startContainer, stopContainer } from "#docker";
import { COMPOSE_LABEL, type Container, type Handler, joinsSandbox, LABEL, type Pod, type ReplicaRef } from "#model";
import type { Host } from "#targets/shared/target";
import { allDone, failure, formatDuration, sleep, timeLimit } from "#util";
import { runHandler } from "./handlers.ts";
import { hasSucceeded, inspectPod, roleOf, SANDBOX } from "./members.ts";
import { awaitProbe, type PodStart } from "./readiness.ts";
import { inMemory } from "./storage/volumes.ts";

/** On a first rollout an init container may be waiting for another deployment, so it is run again after these. */
const INIT_RETRIES_MS = [1000, 2000, 4000, 8000];
/** What Kubernetes leaves a container whose preStop has used the grace period up. */
const LAST_GRACE_MS = 2000;

export async function startPod(host: Host, replica: ReplicaRef, pod: Pod, first: boolean): Promise<void> {
  // A revert starts pods after Ctrl-C, and must not be aborted by it.
  const signal = host.signal.aborted ? new AbortController().signal : host.signal;
  const deadline = Date.now() + pod.deadlineMs;
  const containers = await inspectPod(host, replica);
  const start = { host, containers, deadline, signal };
  const sandbox = containers.get(SANDBOX);
  const startSandbox = async (): Promise<void> => sandbox && startContainer(host.engine, sandbox.Id);
  if (joinsSandbox(pod)) await startSandbox();
  // A volume in memory was emptied when the pod stopped, so the init containers must run again.
  const hasMemoryVolume = Object.values(pod.volumes).some(inMemory);
  for (const { name, role, postStart, startup } of pod.containers) {
    const container = containers.get(name);
    if (!container) throw failure(`has lost its container ${name}`);
    if (role === "init") {
      if (!hasSucceeded(container) || hasMemoryVolume)
        await runInit(start, container, name, first ? INIT_RETRIES_MS : []);
      continue;
    }
    if (pod.finite && role === "app" && hasSucceeded(container)) continue;
    await startContainer(host.engine, container.Id);
    // A sandbox that only probes starts second, once the pod's name can be looked up.
    if (!joinsSandbox(pod)) await startSandbox();
    const reason = postStart && (await runHandler(start, name, postStart, deadline - Date.now()));
    if (reason) {
      // As output it has its secrets hidden, and stays out of history.
      host.emit({ type: "output", service: container.Config.Labels[COMPOSE_LABEL.service], text: reason });
      throw failure(`the postStart hook of container ${name} failed`);
    }
    if (role === "sidecar" && startup) await awaitProbe(start, name, "startup", startup);
  }
}

async function runInit(start: PodStart, container: Container, name: string, retries: readonly number[]): Promise<void> {
  const { host, deadline, signal } = start;
  const { engine, emit } = host;
  const service = container.Config.Labels[LABEL.pod];
  for (let attempt = 0; ; attempt++) {
    await startContainer(engine, container.Id);
    let state = (await inspectContainer(engine, container.Id))?.State;
    const since = Date.parse(state?.StartedAt ?? "") / 1000;
    const inTime = timeLimit(deadline - Date.now(), signal);
    for await (const text of availableLogLines(engine, container, { follow: true, since }, inTime))
      emit({ type: "output", service, text });

    for (; state?.Running; state = (await inspectContainer(engine, container.Id))?.State) {
      if (Date.now() >= deadline) throw failure(`init container ${name} did not finish within progressDeadlineSeconds`);
      await sleep(50, signal);
    }
    if (state?.ExitCode === 0) return;
    const [waitMs, reason] = [retries[attempt], `init container ${name} exited with status ${state?.ExitCode}`];
    if (waitMs === undefined || Date.now() + waitMs > deadline) throw failure(reason);
    emit({ type: "progress", service, text: `${reason}; trying again in ${formatDuration(waitMs)}` });
    await sleep(waitMs, signal);
  }
}

/** Each container carries its own hook and grace period, so a pod stops as its own revision says. */
export async function stopPod(host: Host, replica: ReplicaRef, graceMs: number | undefined): Promise<void> {
  const containers = await inspectPod(host, replica);
  const context = { host, containers, signal: new AbortController().signal };
  const began = Date.now();
  const stop = async ([name, container]: [string, Container]): Promise<void> => {
    const { Labels, StopTimeout } = container.Config;
    const leftMs = (): number => began + (graceMs ?? (StopTimeout ?? 0) * 1000) - Date.now();
    const hook: Handler | undefined = Labels[LABEL.preStop] && JSON.parse(Labels[LABEL.preStop] ?? "");
    if (hook && !container.State.Restarting && leftMs() > 0) {
      const reason = await runHandler(context, name, hook, leftMs());
      if (reason) {
        const service = Labels[COMPOSE_LABEL.service];
        host.emit({ type: "warning", service, text: `${replica.name}: the preStop hook of container ${name} failed.` });
        host.emit({ type: "output", service, text: reason });
      }
    }
    await stopContainer(
      host.engine,
      container.Id,
      Math.max(leftMs(), hook ? LAST_GRACE_MS : 0),
      Labels[LABEL.stopSignal],
    );
  };
  for (const roles of [["main", "app", "init"], ["sidecar"], ["sandbox"]])
    await allDone(
      [...containers].filter(([, each]) => each.State.Running && roles.includes(roleOf(each) ?? "")).map(stop),
    );
}
