// One container of a pod template, with a Compose definition for all that Compose can express.

import type { ContainerHook, Handler, Pod, PodContainer, ServiceDefinition } from "#model";
import { checkAll } from "../faults.ts";
import type { Place } from "../place.ts";
import { amountOf } from "../shape.ts";
import { resolveVariables, withVariables } from "../values.ts";
import { handlerOf, healthcheckOf, probeOf } from "./probes.ts";
import type { ContainerSpec, PodSpec } from "./schema.ts";
import { type PodContext, variablesOf } from "./variables.ts";
import { mountDefinition, podMounts } from "./volumes.ts";

const DEFAULT_GRACE_SECONDS = 30;
/** The least that the engine accepts. */
const LEAST_MEMORY = 6 * 1024 * 1024;
const LEAST_CPUS = 0.01;
const RESTART_POLICIES = { Always: "unless-stopped", OnFailure: "on-failure", Never: "no" } as const;
const PULL_POLICIES = { Always: "always", IfNotPresent: "missing", Never: "never" } as const;

export const nonEmpty = <T>(items: readonly T[] | undefined): readonly T[] | undefined =>
  items?.length ? items : undefined;

export function containerOf(
  spec: ContainerSpec,
  role: PodContainer["role"],
  pod: PodContext & Pick<Pod, "volumes">,
  at: Place,
): PodContainer {
  const { name, image, lifecycle, readinessProbe, startupProbe } = spec;
  for (const key of ["readinessProbe", "startupProbe", "lifecycle"] as const)
    if (role === "init" && spec[key]) at.in(key).refuse("cannot be set on an init container that runs to its end.");
  const [variables, mounts, resources, security] = checkAll(
    () => variablesOf(spec, pod, at),
    () => podMounts(spec, pod.spec, at.in("volumeMounts")),
    () => resourcesOf(spec, at.in("resources")),
    () => securityOf(spec, pod.spec, at.in("securityContext")),
  );
  const parts = {
    command: nonEmpty(spec.command),
    args: nonEmpty(spec.args),
    variables,
    mounts,
    ports: (spec.ports ?? []).map((port) => ({ name: port.name, port: port.containerPort })),
    nonRoot: spec.securityContext?.runAsNonRoot ?? pod.spec.securityContext?.runAsNonRoot ?? false,
    readiness: readinessProbe && probeOf(readinessProbe, spec, at.in("readinessProbe")),
    startup: startupProbe && probeOf(startupProbe, spec, at.in("startupProbe")),
    postStart: lifecycle?.postStart && handlerOf(lifecycle.postStart, spec, at.in("lifecycle", "postStart")),
    preStop: lifecycle?.preStop && handlerOf(lifecycle.preStop, spec, at.in("lifecycle", "preStop")),
  };
  const known = resolveVariables(parts.variables, {}, {});
  const hooks = (handler: Handler | undefined): ContainerHook[] | undefined =>
    handler?.kind === "exec" ? [{ command: handler.command }] : undefined;
  const floating = !image.includes("@") && !/:(?!latest$)[^/]*$/.test(image);
  const definition = {
    image,
    pull_policy: PULL_POLICIES[spec.imagePullPolicy ?? (floating ? "Always" : "IfNotPresent")],
    ...withVariables(parts, known),
    working_dir: spec.workingDir,
    volumes: nonEmpty(parts.mounts.flatMap((mount) => mountDefinition(mount, pod.volumes[mount.volume]))),
    healthcheck: healthcheckOf(parts.readiness),
    post_start: hooks(parts.postStart),
    pre_stop: hooks(parts.preStop),
    restart: role === "init" ? "no" : RESTART_POLICIES[(role === "app" && pod.spec.restartPolicy) || "Always"],
    stop_signal: lifecycle?.stopSignal,
    stop_grace_period: `${pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS}s`,
    stdin_open: spec.stdin || undefined,
    tty: spec.tty || undefined,
    pid: pod.spec.hostPID ? "host" : undefined,
    ipc: pod.spec.hostIPC ? "host" : undefined,
    ...resources,
    ...security,
  };
  if (parts.nonRoot && /^0(:|$)/.test(definition.user ?? ""))
    at.in("securityContext").refuse("has runAsNonRoot, but runAsUser is 0.");
  return { name, role, definition, ...parts };
}

function resourcesOf({ resources = {} }: ContainerSpec, at: Place): ServiceDefinition {
  const amounts = (key: "cpu" | "memory"): [number, number] => {
    const limit = amountOf(resources.limits?.[key] ?? 0);
    const request = amountOf(resources.requests?.[key] ?? limit);
    if (limit > 0 && request > limit) at.in("requests", key).refuse("is above its limit.");
    return [limit, request];
  };
  const [[cpus, cpuRequest], [memory, memoryRequest]] = [amounts("cpu"), amounts("memory")];
  if (memory > 0 && memory < LEAST_MEMORY)
    at.in("limits", "memory").refuse(
      "is below 6Mi, the least that the engine allows.",
      "Mi is mebibytes; m is thousandths of a byte.",
    );
  return {
    cpus: cpus ? Math.max(cpus, LEAST_CPUS) : undefined,
    cpu_shares: cpuRequest ? Math.min(Math.max(2, Math.floor(cpuRequest * 1024)), 262_144) : undefined,
    mem_limit: Math.ceil(memory) || undefined,
    memswap_limit: Math.ceil(memory) || undefined,
    mem_reservation: memoryRequest >= LEAST_MEMORY ? Math.ceil(memoryRequest) : undefined,
  };
}

function securityOf(spec: ContainerSpec, pod: PodSpec, at: Place): ServiceDefinition {
  const context = { ...pod.securityContext, ...spec.securityContext };
  const { runAsUser, runAsGroup, capabilities, appArmorProfile: appArmor, fsGroup, supplementalGroups = [] } = context;
  if (context.privileged && context.allowPrivilegeEscalation === false)
    at.in("allowPrivilegeEscalation").refuse("cannot be false in a privileged container.");
  if (appArmor?.type === "Localhost" && !appArmor.localhostProfile)
    at.in("appArmorProfile").refuse("needs a localhostProfile.");
  const options = [
    context.allowPrivilegeEscalation === false && "no-new-privileges=true",
    context.seccompProfile?.type === "Unconfined" && "seccomp=unconfined",
    appArmor && appArmor.type !== "RuntimeDefault" && `apparmor=${appArmor.localhostProfile ?? "unconfined"}`,
    ...Object.entries(context.seLinuxOptions ?? {}).map(([key, value]) => `label=${key}:${value}`),
  ];
  return {
    // With only a group, the user is the image's.
    user: runAsGroup === undefined ? runAsUser?.toString() : `${runAsUser ?? ""}:${runAsGroup}`,
    group_add: nonEmpty([fsGroup ?? [], supplementalGroups].flat().map(String)),
    privileged: context.privileged || undefined,
    read_only: context.readOnlyRootFilesystem || undefined,
    cap_add: nonEmpty(capabilities?.add),
    cap_drop: nonEmpty(capabilities?.drop),
    security_opt: nonEmpty(options.flatMap((option) => option || [])),
  };
}
