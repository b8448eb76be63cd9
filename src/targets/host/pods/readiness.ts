// Waits until a new pod may have traffic.

import { type Container, mainOf, type Pod, type Probe, type ReplicaRef } from "#model";
import type { Host } from "#targets/shared/target";
import { failure, formatDuration, sleep } from "#util";
import type { ServiceRun } from "../context.ts";
import { type Expectations, lastLogLines, troubleWith } from "../replicas/readiness.ts";
import { type PodContext, runHandler } from "./handlers.ts";
import { hasSucceeded, inspectPod, isApp, roleOf, SANDBOX } from "./members.ts";

const POLL_MS = 250;
/** The engine doubles its wait each time, so this is about half a minute of crashing. */
const MOST_RESTARTS = 9;

const isDone = (pod: Pod, container: Container): boolean =>
  roleOf(container) === "init" || Boolean(pod.finite && hasSucceeded(container));

export interface PodStart extends PodContext {
  readonly deadline: number;
  /** Throws if there is no point in going on. */
  readonly check?: () => Promise<unknown>;
}

/** Runs a probe until it has passed often enough. Only a startup probe has a limit of its own. */
export async function awaitProbe(
  start: PodStart,
  name: string,
  kind: "startup" | "readiness",
  probe: Probe,
  startedAt: number = Date.now(),
): Promise<void> {
  const { host, deadline, signal, check } = start;
  const first = startedAt + probe.delayMs;
  const limit = kind === "startup" ? first + probe.failures * probe.periodMs : Infinity;
  let reason: string | undefined;
  for (let [passes, next] = [0, first]; passes < probe.successes; ) {
    await sleep(Math.min(POLL_MS, Math.max(0, next - Date.now())), signal);
    await check?.();
    if (Date.now() >= next) {
      reason = await runHandler(start, name, probe.handler, probe.timeoutMs);
      passes = reason ? 0 : passes + 1;
      next = Date.now() + (reason ? POLL_MS : probe.periodMs);
    }
    if (passes >= probe.successes || !((reason && Date.now() > limit) || Date.now() > deadline)) continue;
    if (reason) host.emit({ type: "output", service: name, text: reason });
    const within = Date.now() > limit ? formatDuration(limit - startedAt) : "progressDeadlineSeconds";
    throw failure(`the ${kind} probe of container ${name} did not pass within ${within}`);
  }
}

/** Resolves with the main container. Throws with the reason if the pod fails. */
export async function awaitPod(
  { host, events, plan }: ServiceRun,
  replica: ReplicaRef,
  pod: Pod,
  { upForMs = 0, mayRestart, startedEarlier }: Pick<Expectations, "upForMs" | "mayRestart" | "startedEarlier">,
  signal: AbortSignal,
): Promise<Container> {
  const began = Date.now();
  const deadline = began + pod.deadlineMs;
  const lastStarts = new Map<string, { readonly startedAt: string; readonly since: number }>();
  const inspectOrFail = async (): Promise<Map<string, Container>> => {
    const containers = await inspectPod(host, replica);
    const absent = pod.containers.find(({ name, role }) => role !== "init" && !containers.has(name));
    if (absent) throw failure(`has lost its container ${absent.name}`);
    for (const [name, container] of containers) {
      const { State, RestartCount } = container;
      if (isDone(pod, container)) continue;
      const restarted = startedEarlier
        ? State.StartedAt !== (lastStarts.get(name)?.startedAt ?? State.StartedAt)
        : RestartCount > 0;
      if (lastStarts.get(name)?.startedAt !== State.StartedAt)
        lastStarts.set(name, { startedAt: State.StartedAt, since: Date.now() });
      const trouble =
        troubleWith({ ...container, State: { ...State, Health: undefined } }, undefined) ??
        (restarted && "exited, and was restarted");
      if (!trouble || (mayRestart && State.Running && RestartCount < MOST_RESTARTS && Date.now() <= deadline)) continue;
      // The summary has only the main container's logs.
      const logs = roleOf(container) === "main" ? [] : await lastLogLines(host.engine, container);
      for (const text of logs) host.emit({ type: "output", service: plan.service, text });
      throw failure(`container ${name} ${trouble}`);
    }
    return containers;
  };

  const start = { host, containers: await inspectOrFail(), deadline, signal, check: inspectOrFail };
  for (const { name, role, startup, readiness } of pod.containers) {
    if (startup && role === "app") await awaitProbe(start, name, "startup", startup, began);
    // The engine's health check knows of no delay, and takes one success.
    if (readiness && (readiness.delayMs > 0 || readiness.successes > 1))
      await awaitProbe(start, name, "readiness", readiness, began);
  }
  const isPending = ([name, container]: [string, Container]): boolean => {
    const { Restarting, Health } = container.State;
    const upMs = Date.now() - (lastStarts.get(name)?.since ?? 0);
    return !isDone(pod, container) && (Restarting || (Health?.Status ?? "healthy") !== "healthy" || upMs < upForMs);
  };
  for (;;) {
    const now = await inspectOrFail();
    const [name, pending] = [...now].find(isPending) ?? [];
    if (!pending || [...now.values()].every((one) => isDone(pod, one) || !isApp(one)))
      return now.get(mainOf(pod).name) as Container;
    if (Date.now() > deadline + upForMs) {
      const text = pending.State.Health?.Log?.findLast(({ ExitCode }) => ExitCode !== 0)?.Output.trim();
      if (text && roleOf(pending) !== "main") host.emit({ type: "output", service: plan.service, text });
      const probe = name === SANDBOX ? "a readiness probe" : `the readiness probe of container ${name}`;
      throw failure(`${probe} did not pass within progressDeadlineSeconds (${formatDuration(pod.deadlineMs)})`);
    }
    await events.after(pending.Id, events.seen(pending.Id), POLL_MS, signal);
  }
}

/** Why a pod that was ready at `since` no longer is. */
export async function troubleInPod(
  host: Host,
  replica: ReplicaRef,
  pod: Pod,
  since: number = Infinity,
): Promise<string | undefined> {
  for (const [name, container] of await inspectPod(host, replica)) {
    if (isDone(pod, container)) continue;
    const restarted = container.RestartCount > 0 && Date.parse(container.State.StartedAt) > since;
    const trouble = troubleWith(container, undefined) ?? (restarted && "exited, and was restarted");
    if (trouble) return name === SANDBOX ? trouble : `container ${name} ${trouble}`;
  }
  return undefined;
}
