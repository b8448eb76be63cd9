import { availableLogLines, type Engine, inspectContainer } from "#docker";
import {
  type Container,
  DEFAULT_MONITOR_MS,
  LABEL,
  LINES_KEPT,
  LINES_SHOWN,
  type ReplicaFailure,
  type ReplicaRef,
} from "#model";
import type { Host } from "#targets/shared/target";
import { failure, formatDuration, unique } from "#util";
import { deadlineMs, type ProbeTiming } from "../containers/probe.ts";
import type { HostRun } from "../context.ts";
import { inspectPod } from "../pods/members.ts";

const NEEDS_LONGER_HINT = "If it only needs longer, raise healthcheck.start_period or deploy.update_config.monitor.";

export interface Expectations extends ProbeTiming {
  /** With no health check, how long it must stay up, if not for `monitor`. */
  readonly upForMs?: number;
  /** With no health check, a restart begins the wait again instead of failing it. */
  readonly mayRestart: boolean;
  /** Exiting with status 0 is no failure. */
  readonly mayFinish: boolean;
  /** It was started before this run, so part of its time has passed. */
  readonly startedEarlier: boolean;
}

/** For a container that this run did not create. */
export const ALREADY_STARTED: Expectations = {
  keepsData: true,
  fast: false,
  mayRestart: false,
  mayFinish: false,
  startedEarlier: true,
};

/** Why a container that was started at `startedAt` no longer counts as running well. */
export function troubleWith(container: Container | undefined, startedAt: string | undefined): string | undefined {
  if (!container) return "was removed";
  const { Running, Restarting, ExitCode, OOMKilled, StartedAt, Health } = container.State;
  if (!Running || Restarting) return OOMKilled ? "ran out of memory" : `exited with status ${ExitCode}`;
  if (startedAt && StartedAt !== startedAt) return "exited, and was restarted";
  return Health?.Status === "unhealthy" ? "turned unhealthy" : undefined;
}

/** Resolves with the container once it is ready, or has finished. Throws with the reason if it fails. */
export async function awaitReady(
  { host, events }: HostRun,
  id: string,
  expected: Expectations,
  signal: AbortSignal,
): Promise<Container> {
  const monitorMs = expected.monitorMs ?? DEFAULT_MONITOR_MS;
  const upForMs = expected.upForMs ?? monitorMs;
  const began = Date.now();
  let lastStart: { readonly startedAt: string; readonly since: number } | undefined;
  for (;;) {
    const seen = events.seen(id);
    const container = await inspectContainer(host.engine, id);
    if (!container) throw failure("was removed");
    const { State, RestartCount } = container;
    if (expected.mayFinish && State.Status === "exited" && State.ExitCode === 0) return container;
    const restartAllowed = expected.mayRestart && !State.Health && State.Running;
    if (!lastStart || (restartAllowed && lastStart.startedAt !== State.StartedAt)) {
      const age = !lastStart && expected.startedEarlier ? host.engine.now() - Date.parse(State.StartedAt) : 0;
      lastStart = { startedAt: State.StartedAt, since: Date.now() - Math.max(0, age) };
    }
    const restartedUnseen = !expected.startedEarlier && RestartCount > 0;
    const trouble =
      troubleWith(container, lastStart.startedAt) ?? (restartedUnseen ? "exited, and was restarted" : undefined);
    const turnedUnhealthy =
      State.Running &&
      !State.Restarting &&
      State.StartedAt === lastStart.startedAt &&
      State.Health?.Status === "unhealthy";
    if (trouble && !restartAllowed)
      throw failure(trouble, turnedUnhealthy && !expected.startedEarlier ? NEEDS_LONGER_HINT : undefined);

    const upMs = Date.now() - lastStart.since;
    if (!State.Health) {
      if (upMs >= upForMs && !State.Restarting) return container;
      if (trouble && Date.now() - began > 2 * (monitorMs + (expected.upForMs ?? 0))) throw failure("keeps restarting");
      await events.after(id, seen, Math.max(upForMs - upMs, 10), signal);
      continue;
    }
    if (State.Health.Status === "healthy") return container;
    const last = State.Health.Log?.findLast((probe) => Date.parse(probe.Start) >= Date.parse(State.StartedAt));
    const limitMs = deadlineMs(expected, last && Date.parse(last.End) - Date.parse(last.Start));
    if (last && upMs > limitMs) throw failure(`was not healthy after ${formatDuration(limitMs)}`, NEEDS_LONGER_HINT);
    await events.after(id, seen, last ? limitMs - upMs : Infinity, signal);
  }
}

/** How long after its start a healthy container first passed its check. The engine keeps only the last few probes. */
export function timeToHealthy({ State }: Container): number | undefined {
  const startedAt = Date.parse(State.StartedAt);
  const first = State.Health?.Log?.find(({ ExitCode, Start }) => ExitCode === 0 && Date.parse(Start) >= startedAt);
  return first && Math.round(Date.parse(first.End) - startedAt);
}

export async function lastLogLines(
  engine: Engine,
  container: Container,
  tail: number = LINES_SHOWN,
): Promise<string[]> {
  const lines: string[] = [];
  for await (const line of availableLogLines(engine, container, { tail })) lines.push(line);
  return lines;
}

/** What the user needs to see of a failed container. */
export async function diagnose(host: Host, replica: ReplicaRef, reason: string): Promise<ReplicaFailure> {
  const container = await inspectContainer(host.engine, replica.id);
  // A pod's main container has not started if an init container failed.
  const unstarted = container?.Config.Labels[LABEL.pod] && container.State.Status === "created";
  const members = unstarted ? [...(await inspectPod(host, replica)).values()] : [];
  const culprit = members.find(({ State }) => State.ExitCode !== 0) ?? container;
  const logs = culprit ? await lastLogLines(host.engine, culprit, LINES_KEPT) : [];
  const probes = (container?.State.Health?.Log ?? [])
    .filter((probe) => probe.ExitCode !== 0)
    .map(({ ExitCode, Output }) => `exit ${ExitCode}: ${Output.trim().slice(0, 500) || "no output"}`);
  return { replica: replica.name, reason, logs, probes: unique(probes).slice(-3) };
}
