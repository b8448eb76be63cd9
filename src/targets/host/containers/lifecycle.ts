// Starts and stops one container, with the hooks that Compose or the file attach to that.

import { containerNetworks, type ExecOptions, exec, findImage, startContainer, stopContainer } from "#docker";
import { interpreterOf, runHostCommand } from "#hooks/host-command";
import type { Container, HostCommand, ReplicaRef, Workload } from "#model";
import { COMPOSE_LABEL, DEFAULT_GRACE_MS, environmentList, graceOf } from "#model";
import type { Host } from "#targets/shared/target";
import { failure, formatDuration, messageOf, timeLimit } from "#util";
import type { StopSettings } from "../context.ts";
import type { ResolvedTemplate } from "./clone.ts";
import { runHelper } from "./helper.ts";

/** A container's hooks can run while nothing serves, and in CI nobody presses Ctrl-C. */
const HOOK_LIMIT_MS = 10 * 60_000;

const hookLimit = (label: string, signal: AbortSignal): AbortSignal =>
  timeLimit(HOOK_LIMIT_MS, signal, failure(`${label} did not finish in ${formatDuration(HOOK_LIMIT_MS)}`));

async function runInside(
  host: Host,
  id: string,
  service: string,
  label: string,
  command: readonly string[],
  options: ExecOptions & { readonly signal: AbortSignal },
): Promise<void> {
  const signal = hookLimit(label, options.signal);
  const { status, output } = await exec(host.engine, id, command, { ...options, signal });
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
  if (!workload) return;
  for (const hook of workload.definition[key] ?? []) {
    const { command = [], user, privileged, working_dir: workingDir } = hook;
    const env = environmentList(hook.environment);
    await runInside(host, id, workload.name, key, command, { user, privileged, workingDir, env, signal });
  }
}

export function runHostHook(host: Host, hook: HostCommand, container: Container, signal: AbortSignal): Promise<void> {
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
  const onLine = (text: string): void => host.emit({ type: "output", service, text });
  return runHostCommand(hook, values, host.hooks, onLine, hookLimit(hook.key, signal));
}

/** A revert after Ctrl-C still runs its hooks, but only for a short time. */
const hookSignal = ({ signal }: Host): AbortSignal => (signal.aborted ? AbortSignal.timeout(DEFAULT_GRACE_MS) : signal);

/** Runs the service's `pre_start` hooks, each in a container of its own that has the replica's volumes and networks. */
export async function runPreStart(
  host: Host,
  { workload, template }: ResolvedTemplate,
  replica: ReplicaRef,
): Promise<void> {
  for (const hook of workload.definition.pre_start ?? []) {
    const Config = {
      Image: !hook.image || hook.image === workload.image ? template.Config.Image : hook.image,
      Cmd: hook.command,
      User: hook.user,
      WorkingDir: hook.working_dir,
      Env: environmentList({ ...workload.definition.environment, ...hook.environment }),
    };
    const HostConfig = {
      Privileged: hook.privileged,
      VolumesFrom: [replica.id],
      NetworkMode: template.HostConfig.NetworkMode,
    };
    const status = await runHelper(host, { Config, HostConfig, Endpoints: template.Endpoints }, (text) =>
      host.emit({ type: "output", service: workload.name, text }),
    );
    if (status !== 0) throw failure(`pre_start exited with status ${status}`);
  }
}

export async function startWithHooks(host: Host, { id }: ReplicaRef, workload: Workload | undefined): Promise<void> {
  await startContainer(host.engine, id);
  await runComposeHooks(host, id, workload, "post_start", hookSignal(host));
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

  await attempt(hooks.preStop && runHostHook(host, hooks.preStop, container, signal));
  const script = workload?.strategy.preStopScript;
  if (script && !container.State.Restarting) {
    const image = await findImage(host.engine, container.Image);
    const [command, input] = scriptCall(script, image?.Config?.Shell ?? undefined);
    await attempt(runInside(host, container.Id, service, "x-pre-stop-command", command, { input, signal }));
  }
  await attempt(runComposeHooks(host, container.Id, workload, "pre_stop", signal));
  if (settings.interruptible) host.signal.throwIfAborted();
  await stopContainer(host.engine, container.Id, settings.graceMs ?? graceOf(workload));
  await attempt(hooks.postStop && runHostHook(host, hooks.postStop, container, hookSignal(host)));
}
