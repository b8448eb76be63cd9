// Starting, stopping and removing one container, with the hooks that Compose or the file attach to that.

import { setTimeout as sleep } from "node:timers/promises";
import { findImage } from "../compose/images.ts";
import { EngineError, tolerate } from "../docker/engine.ts";
import { type ExecOptions, exec } from "../docker/exec.ts";
import { interpreterOf, runHostCommand } from "../hooks/host-command.ts";
import type { ContainerHook, Environment } from "../model/definition.ts";
import { formatDuration, parseDuration } from "../model/duration.ts";
import { failure, messageOf } from "../model/errors.ts";
import type { HostCommand, HostHooks } from "../model/hooks.ts";
import { COMPOSE_LABEL, LABEL } from "../model/labels.ts";
import type { ReplicaRef } from "../model/plan.ts";
import { DEFAULT_GRACE_MS, type Workload } from "../model/workload.ts";
import { type Inspection, inspect, listReplicas, networksOf, type RestartPolicy } from "./containers.ts";
import type { Host } from "./host.ts";
import { otherMembers } from "./pod-containers.ts";

export const environmentList = (environment: Environment | undefined): string[] =>
  Object.entries(environment ?? {}).flatMap(([key, value]) => (value === null ? [] : `${key}=${value}`));

/** A container's hooks can run while nothing serves, and in CI nobody presses Ctrl-C. */
const HOOK_LIMIT_MS = 10 * 60_000;

const UPDATE_ATTEMPTS = 20;
const UPDATE_RETRY_MS = 100;

async function bounded<T>(
  label: string,
  signal: AbortSignal | undefined,
  run: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  const timer = setTimeout(
    () => limit.abort(failure(`${label} did not finish in ${formatDuration(HOOK_LIMIT_MS)}`)),
    HOOK_LIMIT_MS,
  );
  try {
    return await run(AbortSignal.any([limit.signal, ...(signal ? [signal] : [])]));
  } finally {
    clearTimeout(timer);
  }
}

async function runInside(
  host: Host,
  id: string,
  service: string,
  label: string,
  command: readonly string[],
  options: ExecOptions,
): Promise<void> {
  const { status, output } = await bounded(label, options.signal, (signal) =>
    exec(host.engine, id, command, { ...options, signal }),
  );
  for (const text of output.split("\n").filter(Boolean)) host.emit({ type: "output", service, text });
  if (status !== 0) throw failure(`${label} exited with status ${status}`);
}

async function runComposeHooks(
  host: Host,
  id: string,
  workload: Workload | undefined,
  key: "post_start" | "pre_stop",
  signal: AbortSignal,
): Promise<void> {
  const hooks: readonly ContainerHook[] = workload?.definition[key] ?? [];
  for (const { command = [], user, privileged, working_dir: workingDir, environment } of hooks) {
    await runInside(host, id, workload?.name ?? "", key, command, {
      user,
      privileged,
      workingDir,
      env: environmentList(environment),
      signal,
    });
  }
}

export function runContainerHook(
  host: Host,
  hook: HostCommand,
  container: Inspection,
  signal: AbortSignal,
): Promise<void> {
  const service = container.Config.Labels[COMPOSE_LABEL.service];
  const networks = networksOf(container);
  const own = networks[container.HostConfig.NetworkMode] ?? Object.values(networks)[0];
  const values = {
    ContainerID: container.Id,
    ContainerShortID: container.Id.slice(0, 12),
    ContainerIP: container.HostConfig.NetworkMode === "host" ? "127.0.0.1" : (own?.address ?? ""),
    ProjectName: host.project,
    ServiceName: service,
  };
  return bounded(hook.key, signal, (limited) =>
    runHostCommand(hook, values, host.hooks, (text) => host.emit({ type: "output", service, text }), limited),
  );
}

/** After Ctrl-C, what puts things back still runs its hooks, but not for ever. */
const hookSignal = ({ signal }: Host): AbortSignal => (signal.aborted ? AbortSignal.timeout(DEFAULT_GRACE_MS) : signal);

export async function startReplica(host: Host, { id }: ReplicaRef, workload: Workload | undefined): Promise<void> {
  await host.engine.post(`/containers/${id}/start`);
  await runComposeHooks(host, id, workload, "post_start", hookSignal(host));
}

/** Starts a replica that has run before. It gets a new network namespace, which those that shared the old must join. */
export async function restartReplica(host: Host, replica: ReplicaRef, workload: Workload | undefined): Promise<void> {
  if (workload?.pod) return (await import("./pod-lifecycle.ts")).startPod(host, replica, workload.pod, false);
  await startReplica(host, replica, workload);
  const sharers = (await listReplicas(host)).filter(
    (other) => other.state === "running" && other.parents.includes(replica.id),
  );
  await Promise.all(sharers.map(({ id }) => host.engine.post(`/containers/${id}/restart`)));
}

export interface StopSettings {
  readonly workload?: Workload;
  readonly hooks?: HostHooks;
  /** Overrides `stop_grace_period`. */
  readonly graceMs?: number;
  /** Ctrl-C during a hook leaves the container running. */
  readonly interruptible?: boolean;
}

export const graceOf = (workload: Workload | undefined): number | undefined =>
  parseDuration(workload?.definition.stop_grace_period ?? "");

/** A hook that fails is reported, and does not keep the container from stopping. The engine sends its `stop_signal`. */
export async function stopReplica(host: Host, replica: ReplicaRef, settings: StopSettings): Promise<void> {
  const { workload, hooks = {} } = settings;
  const container = await inspect(host.engine, replica.id);
  if (container?.Config.Labels[LABEL.pod])
    return (await import("./pod-lifecycle.ts")).stopPod(host, replica, settings.graceMs);
  if (!container?.State.Running) return;
  const service = container.Config.Labels[COMPOSE_LABEL.service] ?? "";
  const signal = hookSignal(host);
  const attempt = (hook: Promise<void> | undefined): Promise<void> | undefined =>
    hook?.catch((error) => host.emit({ type: "warning", service, text: `${replica.name}: ${messageOf(error)}` }));

  await attempt(hooks.preStop && runContainerHook(host, hooks.preStop, container, signal));
  const script = workload?.strategy.preStopScript;
  if (script && !container.State.Restarting) {
    const [command, input] = scriptCall(script, (await findImage(host.engine, container.Image))?.Config?.Shell);
    await attempt(runInside(host, replica.id, service, "x-pre-stop-command", command, { input, signal }));
  }
  await attempt(runComposeHooks(host, replica.id, workload, "pre_stop", signal));
  if (settings.interruptible) host.signal.throwIfAborted();

  const graceMs = settings.graceMs ?? graceOf(workload);
  const t = graceMs === undefined ? undefined : Math.ceil(graceMs / 1000);
  await host.engine.post(`/containers/${replica.id}/stop`, { query: { t } }).catch(tolerate(404));
  await attempt(hooks.postStop && runContainerHook(host, hooks.postStop, container, hookSignal(host)));
}

/** Writes no file, so that it works in a read-only container: a shell takes the script with -c, others as input. */
function scriptCall(script: string, shell: readonly string[] | undefined): [string[], string?] {
  const interpreter = interpreterOf(script);
  if (!interpreter) return [[...(shell ?? ["/bin/sh", "-c"]), script]];
  return interpreter.some((word) => /(^|\/)(ba|da|a|z|k)?sh$/.test(word))
    ? [[...interpreter, "-c", script]]
    : [interpreter, script];
}

/** Kept stopped, a container must have none: `always` would revive it with the engine, beside its replacement. */
export async function setRestartPolicy(host: Host, replica: ReplicaRef, policy: RestartPolicy): Promise<void> {
  const others = (await otherMembers(host, replica.id)).filter(({ Labels }) => Labels[LABEL.role] !== "init");
  for (const id of [replica.id, ...others.map(({ Id }) => Id)]) await updatePolicy(host, id, policy, UPDATE_ATTEMPTS);
}

async function updatePolicy(host: Host, id: string, policy: RestartPolicy, attempts: number): Promise<void> {
  await host.engine.post(`/containers/${id}/update`, { body: { RestartPolicy: policy } }).catch(async (error) => {
    if (!(error instanceof EngineError)) throw error;
    // The engine refuses for a container that is being removed, which needs no policy.
    const status = (await inspect(host.engine, id))?.State.Status;
    if (!status || status === "removing" || status === "dead") return;
    // It also refuses between a container's exit and the moment that it has noted it.
    if (attempts <= 1) throw error;
    await sleep(UPDATE_RETRY_MS);
    await updatePolicy(host, id, policy, attempts - 1);
  });
}

/** Never its volumes. 409 means that it is being removed already. */
export async function removeReplica(host: Host, replica: ReplicaRef): Promise<void> {
  const remove = (id: string): Promise<void> =>
    host.engine.delete(`/containers/${id}`, { force: true }).catch(tolerate(404, 409));
  await Promise.all((await otherMembers(host, replica.id)).map(({ Id }) => remove(Id)));
  await remove(replica.id);
}
