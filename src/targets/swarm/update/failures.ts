// Says why a task failed, with its own output.

import { availableLogLines, inspectContainer } from "#docker";
import { LINES_KEPT, type ReplicaFailure, type Task } from "#model";
import type { Host } from "#targets/shared/target";
import type { Observed } from "../cluster.ts";
import { nodeName } from "../nodes.ts";
import { taskName, wasCancelled } from "../tasks.ts";

const PROBES_SHOWN = 3;
/** The manager waits for ever for the logs of a node that has just been lost. */
const LOGS_MS = 10_000;

/** What a task has written. */
export async function taskLogs({ engine }: Host, task: Task, tail?: number): Promise<string[]> {
  const lines: string[] = [];
  const signal = AbortSignal.timeout(LOGS_MS);
  const read = async (): Promise<void> => {
    for await (const line of availableLogLines(engine, task, { tail }, signal)) lines.push(line);
  };
  const late = new Promise((resolve) => signal.addEventListener("abort", resolve));
  if (task.Status.ContainerStatus?.ContainerID) await Promise.race([read(), late]);
  return lines;
}

/** Only the node that ran the container has these. */
async function probesOf({ engine }: Host, task: Task): Promise<string[]> {
  const id = task.Status.ContainerStatus?.ContainerID;
  const container = id ? await inspectContainer(engine, id).catch(() => undefined) : undefined;
  return (container?.State.Health?.Log ?? [])
    .slice(-PROBES_SHOWN)
    .map(({ ExitCode, Output }) => `status ${ExitCode}: ${Output.trim()}`);
}

/** Why Swarm has given the task no node so far, if it has tried. */
export function whyUnplaced({ Status: { State, Err } }: Task): string | undefined {
  if (State === "new") return "Swarm gives it no address: the subnet of one of its networks is full or taken";
  return State === "pending" ? Err : undefined;
}

export const lacksImage = ({ Status }: Task): boolean =>
  /no such image|pull access|manifest unknown|failed to resolve reference/i.test(Status.Err ?? "");

/** Swarm stops an unhealthy task, and if that then exits with status 0 it does not say why it was stopped. */
export function reasonOf(task: Task, checked: boolean = false): string {
  const { State, Err } = task.Status;
  if (State === "complete" && checked) return "was stopped as unhealthy, or exited by itself with status 0";
  if (State === "complete") return "exited with status 0. If it is meant to finish, set x-one-shot: true";
  if (lacksImage(task))
    return `the node cannot get the image ${task.Spec.ContainerSpec.Image}. Push it to a registry that every node reaches (${Err})`;
  if (wasCancelled(task)) return `the node cancelled its start (${Err})`;
  return whyUnplaced(task) || Err || State;
}

export const taskOnNode = (observed: Observed, task: Task): string =>
  `${taskName(observed, task)} on ${nodeName(observed.nodes, task.NodeID) || "no node"}`;

/** The last lines that a failed task wrote, and its last health checks. */
export async function outputOf(cluster: Host, task: Task): Promise<Pick<ReplicaFailure, "logs" | "probes">> {
  const [logs, probes] = await Promise.all([taskLogs(cluster, task, LINES_KEPT), probesOf(cluster, task)]);
  return { logs, probes };
}
