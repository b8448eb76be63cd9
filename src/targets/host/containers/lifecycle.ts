// Starts and stops one container, with the hooks that Compose or the file attach to that.

import { containerNetworks, startContainer, stopContainer } from "#docker/containers";
import { type ExecOptions, exec } from "#docker/exec";
import { findImage } from "#docker/images";
import { interpreterOf, runHostCommand } from "#hooks/host-command";
import { type ContainerHook, environmentList } from "#model/definition";
import type { Container } from "#model/engine-api";
import type { HostCommand, HostHooks } from "#model/goal";
import { COMPOSE_LABEL } from "#model/labels";
import type { ReplicaRef } from "#model/plan";
import { graceOf } from "#model/traits";
import { DEFAULT_GRACE_MS, type Workload } from "#model/workload";
import type { Host } from "#targets/shared/target";
import { formatDuration } from "#util/duration";
import { failure, messageOf } from "#util/errors";

/** A container's hooks can run while nothing serves, and in CI nobody presses Ctrl-C. */
const HOOK_LIMIT_MS = 10 * 60_000;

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
  container: Container,
  signal: AbortSignal,
): Promise<void> {
  const service = container.Config.Labels[COMPOSE_LABEL.service];
  const networks = containerNetworks(container);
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

export async function startWithHooks(host: Host, { id }: ReplicaRef, workload: Workload | undefined): Promise<void> {
  await startContainer(host.engine, id);
  await runComposeHooks(host, id, workload, "post_start", hookSignal(host));
}

export interface StopSettings {
  readonly workload?: Workload;
  readonly hooks?: HostHooks;
  /** Overrides `stop_grace_period`. */
  readonly graceMs?: number;
  /** Ctrl-C during a hook leaves the container running. */
  readonly interruptible?: boolean;
}

/** Writes no file, so that it works in a read-only container: a shell takes the script with -c, others as input. */
function scriptCall(script: string, shell: readonly string[] | undefined): [string[], string?] {
  const interpreter = interpreterOf(script);
  if (!interpreter) return [[...(shell ?? ["/bin/sh", "-c"]), script]];
  return interpreter.some((word) => /(^|\/)(ba|da|a|z|k)?sh$/.test(word))
    ? [[...interpreter, "-c", script]]
    : [interpreter, script];
}

/** A hook that fails is reported, and does not keep the container from stopping. */
export async function stopWithHooks(
  host: Host,
  name: string,
  container: Container,
  settings: StopSettings,
): Promise<void> {
  const { workload, hooks = {} } = settings;
  const service = container.Config.Labels[COMPOSE_LABEL.service] ?? "";
  const signal = hookSignal(host);
  const attempt = (hook: Promise<void> | undefined): Promise<void> | undefined =>
    hook?.catch((error) => host.emit({ type: "warning", service, text: `${name}: ${messageOf(error)}` }));

  await attempt(hooks.preStop && runContainerHook(host, hooks.preStop, container, signal));
  const script = workload?.strategy.preStopScript;
  if (script && !container.State.Restarting) {
    const [command, input] = scriptCall(
      script,
      (await findImage(host.engine, container.Image))?.Config?.Shell ?? undefined,
    );
    await attempt(runInside(host, container.Id, service, "x-pre-stop-command", command, { input, signal }));
  }
  await attempt(runComposeHooks(host, container.Id, workload, "pre_stop", signal));
  if (settings.interruptible) host.signal.throwIfAborted();
  await stopContainer(host.engine, container.Id, settings.graceMs ?? graceOf(workload));
  await attempt(hooks.postStop && runContainerHook(host, hooks.postStop, container, hookSignal(host)));
}
