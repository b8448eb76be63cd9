// Converts a Deployment or Service into the Compose definition that service.ts translates. Pure.

import { posix } from "node:path";
import type { FileReference, HealthcheckDefinition, Objects, Pod, Source, Workload } from "#model";
import { hasPods, LABEL, mainOf } from "#model";
import { type Fault, refuseAll } from "#sources/kubernetes/faults";
import type { Located, Place } from "#sources/kubernetes/place";
import { type PodOwnerSpec, podSpecAt } from "#sources/kubernetes/pod/template";
import { missingObjects, projectedFiles, resolveVariables, withVariables } from "#sources/kubernetes/values";
import { omit, refusal } from "#util";

export interface Converted {
  readonly workload: Workload;
  /** The content of each mounted file, by its path. It stays apart from the workload, which history stores. */
  readonly contents: ReadonlyMap<string, Buffer>;
}

interface Projected {
  readonly kind: Source["kind"];
  readonly reference: FileReference & { readonly target: string };
  readonly content: Buffer;
}

const SHARES_PER_CPU = 1024;
const START_INTERVAL_MS = 1000;

import { IGNORE_HINT } from "#traffic/edge/ingress-checks";

const NOT_HERE = "cannot be honoured on a Swarm.";

const KINDS_OF_ONE_HOST = new Map([
  [
    "StatefulSet",
    "Swarm gives its tasks no lasting names, and starts them in no order. Use a Deployment with a claim.",
  ],
  ["Job", "Swarm would run it again on its own, and counts tries otherwise. Use a one-shot service of a Compose file."],
  ["Pod", "A task has no lasting name. Use a Deployment."],
  ["PersistentVolume", "Use a hostPath volume."],
  ["Ingress", `The edge serves one engine. Give the Service the type LoadBalancer. ${IGNORE_HINT}`],
]);

/** Refuses an object for what it is, whatever pods it has. */
export function refuseObject({ manifest: { kind }, at }: Located): void {
  if (KINDS_OF_ONE_HOST.has(kind)) at.in("kind").refuse(`${kind} ${NOT_HERE}`, KINDS_OF_ONE_HOST.get(kind));
  const binding = (kind === "PersistentVolumeClaim" ? ["volumeName", "selector"] : []).map((key) => at.in("spec", key));
  refuseAll(binding.flatMap((place) => (place.value ? place.fault(NOT_HERE, "It has no PersistentVolumes.") : [])));
}

/** `at` is the manifest that has `spec`, and `pod` its template. */
export function refuseInexpressible(spec: PodOwnerSpec, pod: Pod, at: Place): void {
  const faults: Fault[] = [];
  const refuse = (place: Place, used: unknown, hint?: string): unknown =>
    used && faults.push(place.fault(NOT_HERE, hint));
  const template = spec.template.spec;
  const inPod = podSpecAt(at);
  const onDelete = at.in("spec", "updateStrategy", "type");
  refuse(onDelete, onDelete.value === "OnDelete");
  const inContainer = inPod.in("containers", 0);
  const [container, second] = template.containers;
  const single = "A Swarm task is one container.";
  refuse(inPod.in("containers", 1), second, single);
  refuse(inPod.in("initContainers"), template.initContainers?.length, single);
  refuse(at.in("spec", "minReadySeconds"), spec.minReadySeconds, "Swarm stops the old pod once the new one is ready.");
  for (const key of ["hostPID", "hostIPC", "shareProcessNamespace"] as const) refuse(inPod.in(key), template[key]);

  const main = mainOf(pod);
  for (const key of ["postStart", "preStop"] as const)
    refuse(inContainer.in("lifecycle", key), main[key], "Swarm runs no hooks. Finish requests on SIGTERM.");
  refuse(inContainer.in("startupProbe"), main.startup, "A readinessProbe has progressDeadlineSeconds to first pass.");
  const probe = inContainer.in("readinessProbe");
  for (const key of ["httpGet", "tcpSocket", "grpc"] as const)
    refuse(probe.in(key), container?.readinessProbe?.[key], "Use exec, with a client that the image has.");
  refuse(probe.in("successThreshold"), (main.readiness?.successes ?? 1) > 1);
  for (const [index, { hostPort, hostIP }] of (container?.ports ?? []).entries()) {
    const bound = hostPort && hostIP && hostIP !== "0.0.0.0";
    refuse(inContainer.in("ports", index, "hostIP"), bound, "Swarm would publish the port on every address.");
  }

  const readable = "Its value would be in the service's specification and in history. Mount the Secret as a volume.";
  for (const [index, { secretRef }] of (container?.envFrom ?? []).entries())
    refuse(inContainer.in("envFrom", index, "secretRef"), secretRef, readable);
  for (const [index, { name, valueFrom }] of (container?.env ?? []).entries()) {
    const from = inContainer.in("env", index, "valueFrom");
    const late = main.variables.some((variable) => variable.kind === "field" && variable.name === name);
    refuse(from.in("secretKeyRef"), valueFrom?.secretKeyRef, readable);
    refuse(from.in("fieldRef"), valueFrom?.fieldRef && late, "Swarm fills in {{.Task.Name}} or {{.Node.Hostname}}.");
  }

  const context = { ...template.securityContext, ...container?.securityContext };
  const security = (key: string): Place =>
    (Object.hasOwn(container?.securityContext ?? {}, key) ? inContainer : inPod).in("securityContext", key);
  refuse(security("privileged"), context.privileged, "Give it the capabilities that it needs.");
  refuse(security("seLinuxOptions"), Object.keys(context.seLinuxOptions ?? {}).length);
  for (const key of ["seccompProfile", "appArmorProfile"] as const)
    refuse(security(key), context[key] && context[key].type !== "RuntimeDefault");
  const unnamed = context.runAsUser === undefined;
  refuse(security("runAsNonRoot"), unnamed && main.nonRoot, "Set runAsUser too.");
  refuse(security("runAsGroup"), unnamed && context.runAsGroup !== undefined, "Set runAsUser too.");

  for (const [index, { hostPath }] of (template.volumes ?? []).entries())
    refuse(inPod.in("volumes", index, "hostPath", "type"), hostPath?.type?.endsWith("OrCreate"), "Create the path.");
  for (const [index, { volume: name, subPath, readOnly }] of main.mounts.entries()) {
    const [volume, mount] = [pod.volumes[name], inContainer.in("volumeMounts", index)];
    if (volume?.kind === "claim") {
      refuse(mount.in("subPath"), subPath, "Swarm does not create the folder. Use a claim for each.");
      refuse(security("fsGroup"), !readOnly && context.fsGroup !== undefined, "A claim's new volume is root's.");
    } else if (volume?.kind === "scratch") {
      const again = main.mounts.findIndex((other) => other.volume === name) < index;
      refuse(mount, again, "An emptyDir can be mounted once.");
      refuse(mount, !volume.memory && context.runAsUser, "Only root could write to it. Use medium: Memory.");
    }
  }
  refuseAll(faults);
}

function filesOf(pod: Pod, objects: Objects): Projected[] {
  return mainOf(pod).mounts.flatMap(({ volume: name, target, subPath = "." }) => {
    const volume = pod.volumes[name];
    if (volume?.kind !== "files") return [];
    return projectedFiles(volume, objects).flatMap(({ path, content, mode }) => {
      const inside = posix.relative(`/${subPath}`, `/${path}`);
      if (inside.split("/")[0] === "..") return [];
      const source = `${volume.source.name}.${path}`.replace(/[^\w.-]/g, "_");
      const reference = { source, target: posix.join(target, inside), mode, gid: volume.group?.toString() };
      return { kind: volume.source.kind, reference, content };
    });
  });
}

/** Swarm stops a task that is unhealthy, so failures must not count before the rollout's deadline. */
function healthcheckOf(pod: Pod): HealthcheckDefinition | undefined {
  const { readiness, definition } = mainOf(pod);
  if (!readiness) return definition.healthcheck;
  return {
    ...definition.healthcheck,
    start_period: `${pod.deadlineMs / 1000}s`,
    start_interval: `${Math.max(readiness.delayMs, START_INTERVAL_MS) / 1000}s`,
  };
}

/** It also accepts a converted workload from history, and gives that the values that `objects` have now. */
export function convertManifest(workload: Workload, objects: Objects): Converted {
  const { name, definition, strategy } = workload;
  // The gateway finds each pod by DNS, so nothing needs a virtual IP.
  const endpoint_mode = "dnsrr";
  if (!hasPods(workload)) {
    const global = { ...definition, deploy: { mode: "global", endpoint_mode } };
    return { workload: { ...workload, definition: global }, contents: new Map() };
  }
  const { pod } = workload;
  const [missing] = missingObjects(pod, objects);
  if (missing) throw refusal(`${workload.kind} ${name} needs ${missing.text}. Nothing was changed.`);

  const main = mainOf(pod);
  const variables = resolveVariables(main.variables, objects, {});
  const files = filesOf(pod, objects);
  const references = (kind: Source["kind"]): FileReference[] =>
    files.filter((file) => file.kind === kind).map(({ reference }) => reference);
  const cpus = Number(main.definition.cpu_shares ?? 0) / SHARES_PER_CPU;
  return {
    workload: {
      ...workload,
      strategy: omit(strategy, "afterReadyMs"),
      definition: {
        ...omit(definition, "cpu_shares", "memswap_limit"),
        ...withVariables(main, variables),
        labels: { [LABEL.container]: main.name },
        ports: definition.ports?.map((port) => ({ ...port, mode: "host" })),
        healthcheck: healthcheckOf(pod),
        configs: references("ConfigMap"),
        secrets: references("Secret"),
        deploy: {
          ...(workload.fixedCount && { mode: "global" }),
          endpoint_mode,
          resources: { reservations: { cpus } },
        },
      },
    },
    contents: new Map(files.map(({ reference, content }) => [reference.target, content])),
  };
}
