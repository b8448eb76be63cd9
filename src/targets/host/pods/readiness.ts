// Waits until a new pod may have traffic.

import type { Container } from "#model/engine-api";
import type { ReplicaRef } from "#model/plan";
import { mainOf, type Pod, type Probe } from "#model/pod";
import type { Host } from "#targets/shared/target";
import { sleep } from "#util/clock";
import { formatDuration } from "#util/duration";
import { failure } from "#util/errors";
import type { ServiceRun } from "../context.ts";
import { lastLogLines, troubleWith } from "../replicas/readiness.ts";
import { inspectPod, roleOf, SANDBOX } from "./containers.ts";
import { runHandler } from "./handlers.ts";

const POLL_MS = 250;
/** The engine doubles its wait each time, so this is about half a minute of crashing. */
const MOST_RESTARTS = 9;

interface Waiting {
  readonly deadline: number;
  readonly signal: AbortSignal;
  /** Throws if there is no point in going on. */
  readonly check?: () => Promise<unknown>;
}

export interface PodExpectations {
  readonly upForMs?: number;
  readonly mayRestart: boolean;
  readonly startedEarlier: boolean;
}

/** Runs a probe until it has passed often enough. Only a startup probe has a limit of its own. */
export async function awaitProbe(
  host: Host,
  containers: ReadonlyMap<string, Container>,
  name: string,
  kind: "startup" | "readiness",
  probe: Probe,
  { deadline, signal, check }: Waiting,
  startedAt: number = Date.now(),
): Promise<void> {
  const first = startedAt + probe.delayMs;
  const limit = kind === "startup" ? first + probe.failures * probe.periodMs : Infinity;
  let complaint: string | undefined;
  for (let [passes, next] = [0, first]; passes < probe.successes; ) {
    await sleep(Math.min(POLL_MS, Math.max(0, next - Date.now())), signal);
    await check?.();
    if (Date.now() >= next) {
      complaint = await runHandler(host, containers, name, probe.handler, probe.timeoutMs, signal);
      passes = complaint ? 0 : passes + 1;
      next = Date.now() + (complaint ? POLL_MS : probe.periodMs);
    }
    if (passes >= probe.successes || !((complaint && Date.now() > limit) || Date.now() > deadline)) continue;
    if (complaint) host.emit({ type: "output", service: name, text: complaint });
    const within = Date.now() > limit ? formatDuration(limit - startedAt) : "progressDeadlineSeconds";
    throw failure(`the ${kind} probe of container ${name} did not pass within ${within}`);
  }
}

/** Resolves with the main container. Throws with the reason if the pod fails. */
export async function awaitPod(
  { host, events, plan }: ServiceRun,
  replica: ReplicaRef,
  pod: Pod,
  { upForMs = 0, mayRestart, startedEarlier }: PodExpectations,
  signal: AbortSignal,
): Promise<Container> {
  const began = Date.now();
  const deadline = began + pod.deadlineMs;
  const lives = new Map<string, { readonly startedAt: string; readonly since: number }>();
  const look = async (): Promise<Map<string, Container>> => {
    const containers = await inspectPod(host, replica);
    const absent = pod.containers.find(({ name, role }) => role !== "init" && !containers.has(name));
    if (absent) throw failure(`has lost its container ${absent.name}`);
    for (const [name, container] of containers) {
      const { State, RestartCount } = container;
      if (roleOf(container) === "init") continue;
      const restarted = startedEarlier
        ? State.StartedAt !== (lives.get(name)?.startedAt ?? State.StartedAt)
        : RestartCount > 0;
      if (lives.get(name)?.startedAt !== State.StartedAt)
        lives.set(name, { startedAt: State.StartedAt, since: Date.now() });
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

  const containers = await look();
  const waiting = { deadline, signal, check: look };
  for (const { name, role, startup, readiness } of pod.containers) {
    if (startup && role === "app") await awaitProbe(host, containers, name, "startup", startup, waiting, began);
    // The engine's health check knows of no delay, and takes one success.
    if (readiness && (readiness.delayMs > 0 || readiness.successes > 1))
      await awaitProbe(host, containers, name, "readiness", readiness, waiting, began);
  }
  for (;;) {
    const now = await look();
    const [name, late] =
      [...now].find(
        ([name, container]) =>
          roleOf(container) !== "init" &&
          (container.State.Restarting ||
            (container.State.Health?.Status ?? "healthy") !== "healthy" ||
            Date.now() - (lives.get(name)?.since ?? 0) < upForMs),
      ) ?? [];
    if (!late) return now.get(mainOf(pod).name) as Container;
    if (Date.now() > deadline + upForMs) {
      const text = late.State.Health?.Log?.findLast(({ ExitCode }) => ExitCode !== 0)?.Output.trim();
      if (text && roleOf(late) !== "main") host.emit({ type: "output", service: plan.service, text });
      const probe = name === SANDBOX ? "a readiness probe" : `the readiness probe of container ${name}`;
      throw failure(`${probe} did not pass within progressDeadlineSeconds (${formatDuration(pod.deadlineMs)})`);
    }
    await events.after(late.Id, events.seen(late.Id), POLL_MS, signal);
  }
}
