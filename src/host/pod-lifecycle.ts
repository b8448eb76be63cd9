// Starts and stops the containers of a pod, in Kubernetes' order.
import { tolerate } from "../docker/engine.ts";
import { logLines } from "../docker/exec.ts";
import { pause } from "../docker/pause.ts";
import { allDone } from "../model/data.ts";
import { formatDuration } from "../model/duration.ts";
import { failure } from "../model/errors.ts";
import { COMPOSE_LABEL, LABEL } from "../model/labels.ts";
import type { ReplicaRef } from "../model/plan.ts";
import { type Handler, joinsSandbox, type Pod, type PodContainer } from "../model/pod.ts";
import { type Inspection, inspect } from "./containers.ts";
import type { Host } from "./host.ts";
import { inspectPod, roleOf, SANDBOX } from "./pod-containers.ts";
import { LONGEST_WAIT_MS, runHandler } from "./pod-handlers.ts";
import { awaitProbe } from "./pod-readiness.ts";

/** On a first rollout an init container may be waiting for another deployment, so it is run again after these. */
const INIT_RETRIES_MS = [1000, 2000, 4000, 8000];
/** What Kubernetes leaves a container whose preStop has used the grace period up. */
const LAST_GRACE_MS = 2000;

export async function startPod(host: Host, replica: ReplicaRef, pod: Pod, patient: boolean): Promise<void> {
  // Putting a pod back does not heed Ctrl-C.
  const signal = host.signal.aborted ? new AbortController().signal : host.signal;
  const deadline = Date.now() + pod.deadlineMs;
  const containers = await inspectPod(host, replica);
  const sandbox = containers.get(SANDBOX);
  const startSandbox = async (): Promise<void> => sandbox && host.engine.post(`/containers/${sandbox.Id}/start`);
  if (joinsSandbox(pod)) await startSandbox();
  const lostMemory = Object.values(pod.volumes).some((volume) => volume.kind === "scratch" && volume.memory);
  for (const spec of pod.containers) {
    const { name, role, postStart, startup } = spec;
    const container = containers.get(name);
    if (!container) throw failure(`has lost its container ${name}`);
    if (role === "init") {
      const done = container.State.Status === "exited" && container.State.ExitCode === 0;
      if (!done || lostMemory) await runInit(host, container, spec, patient ? INIT_RETRIES_MS : [], deadline, signal);
      continue;
    }
    await host.engine.post(`/containers/${container.Id}/start`);
    // One that only probes comes second, when there is a name to look up.
    if (!joinsSandbox(pod)) await startSandbox();
    const complaint = postStart && (await runHandler(host, containers, name, postStart, deadline - Date.now(), signal));
    if (complaint) {
      // As output it has its secrets hidden, and stays out of history.
      host.emit({ type: "output", service: container.Config.Labels[COMPOSE_LABEL.service], text: complaint });
      throw failure(`the postStart hook of container ${name} failed`);
    }
    if (role === "sidecar" && startup)
      await awaitProbe(host, containers, name, "startup", startup, { deadline, signal });
  }
}

async function runInit(
  { engine, emit }: Host,
  container: Inspection,
  { name }: PodContainer,
  retries: readonly number[],
  deadline: number,
  signal: AbortSignal,
): Promise<void> {
  const service = container.Config.Labels[LABEL.pod];
  for (let attempt = 0; ; attempt++) {
    await engine.post(`/containers/${container.Id}/start`);
    let state = (await inspect(engine, container.Id))?.State;
    const since = Date.parse(state?.StartedAt ?? "") / 1000;
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), Math.min(deadline - Date.now(), LONGEST_WAIT_MS));
    try {
      for await (const text of logLines(
        engine,
        container,
        { follow: true, since },
        AbortSignal.any([signal, late.signal]),
      ))
        emit({ type: "output", service, text });
    } catch {
      // Some logging drivers cannot be read. The container's state decides.
    } finally {
      clearTimeout(timer);
    }
    for (; state?.Running; state = (await inspect(engine, container.Id))?.State) {
      if (Date.now() >= deadline) throw failure(`init container ${name} did not finish within progressDeadlineSeconds`);
      await pause(50, signal);
    }
    if (state?.ExitCode === 0) return;
    const [waitMs, complaint] = [retries[attempt], `init container ${name} exited with status ${state?.ExitCode}`];
    if (waitMs === undefined || Date.now() + waitMs > deadline) throw failure(complaint);
    emit({ type: "progress", service, text: `${complaint}; trying again in ${formatDuration(waitMs)}` });
    await pause(waitMs, signal);
  }
}

/** Each container carries its own hook and grace period, so a pod stops as its own revision says. */
export async function stopPod(host: Host, replica: ReplicaRef, graceMs: number | undefined): Promise<void> {
  const containers = await inspectPod(host, replica);
  const began = Date.now();
  const stop = async ([name, container]: [string, Inspection]): Promise<void> => {
    const { Labels, StopTimeout = 0 } = container.Config;
    const leftMs = (): number => began + (graceMs ?? StopTimeout * 1000) - Date.now();
    const hook: Handler | undefined = Labels[LABEL.preStop] && JSON.parse(Labels[LABEL.preStop] ?? "");
    if (hook && !container.State.Restarting && leftMs() > 0) {
      const complaint = await runHandler(host, containers, name, hook, leftMs(), new AbortController().signal);
      if (complaint) {
        const service = Labels[COMPOSE_LABEL.service];
        host.emit({ type: "warning", service, text: `${replica.name}: the preStop hook of container ${name} failed.` });
        host.emit({ type: "output", service, text: complaint });
      }
    }
    const t = Math.ceil(Math.max(leftMs(), hook ? LAST_GRACE_MS : 0) / 1000);
    await host.engine.post(`/containers/${container.Id}/stop`, { query: { t } }).catch(tolerate(404));
  };
  for (const roles of [["main", "app", "init"], ["sidecar"], ["sandbox"]])
    await allDone(
      [...containers].filter(([, each]) => each.State.Running && roles.includes(roleOf(each) ?? "")).map(stop),
    );
}
