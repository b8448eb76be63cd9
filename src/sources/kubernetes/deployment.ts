// A Deployment as a workload.

import type { Labels, Resources, ServiceDefinition } from "#model/definition";
import { claimVolumeName, mainOf, POD_HASH_PREFIX, type Pod, podsDnsName, selects, usesOwnAddress } from "#model/pod";
import type { DeploymentWorkload, Limits, Strategy } from "#model/workload";
import { digest, mapValues, omit } from "#util/data";
import type { Located } from "./manifests.ts";
import type { Place } from "./place.ts";
import { containerOf, filled } from "./pod/container.ts";
import type { PodSpec } from "./pod/schema.ts";
import { volumesOf } from "./pod/volumes.ts";
import type { DeploymentManifest } from "./schema.ts";
import { refuseTwice } from "./shape.ts";

export const CHANGE_CAUSE = "kubernetes.io/change-cause";

const UNBOUNDED = 2 ** 31 - 1;
/** With no probe to pass, a pod must at least outlive a crash at its start. */
const UNPROBED_UP_MS = 2000;

const MODERN = { limit: "25%" as string | number, history: 10, deadline: 600, needsSelector: true };
const DEFAULTS: Readonly<Record<string, typeof MODERN>> = {
  "apps/v1beta1": { ...MODERN, history: 2, needsSelector: false },
  "extensions/v1beta1": { limit: 1, history: UNBOUNDED, deadline: UNBOUNDED, needsSelector: false },
};
const defaultsOf = ({ apiVersion }: DeploymentManifest): typeof MODERN => DEFAULTS[apiVersion] ?? MODERN;

export const namespaceNetwork = (namespace: string): Resources["networks"] => ({
  default: { name: `${namespace}_default` },
});

export function workloadOf(
  { manifest, at }: Located<DeploymentManifest>,
  namespace: string,
  toolsImage: string,
): DeploymentWorkload {
  const { metadata, spec } = manifest;
  const defaults = defaultsOf(manifest);
  checkSelector(manifest, at.in("spec"));
  const deadline = spec.progressDeadlineSeconds ?? defaults.deadline;
  if (deadline <= (spec.minReadySeconds ?? 0))
    at.in("spec", "progressDeadlineSeconds").refuse("must be greater than minReadySeconds.");

  const template = templateOf(spec.template, namespace, at.in("spec", "template", "spec"));
  const network = networkOf(spec.template.spec, metadata.name);
  if (usesOwnAddress(template) && (network.ports || network.network_mode))
    at.in("spec", "template", "spec").refuse("cannot have status.podIP together with hostPort or hostNetwork.");
  const hash = POD_HASH_PREFIX + digest([template, network, spec.template.metadata?.annotations ?? {}]);
  const pod: Pod = { ...template, hash, deadlineMs: deadline * 1000, toolsImage };
  const { definition } = mainOf(pod);
  const claims = Object.values(pod.volumes).flatMap((volume) => (volume.kind === "claim" ? volume.claim : []));
  return {
    kind: "Deployment",
    name: metadata.name,
    image: definition.image,
    definition: { ...definition, ...network },
    resources: {
      networks: network.networks && namespaceNetwork(namespace),
      volumes: Object.fromEntries(claims.map((claim) => [claim, { name: claimVolumeName(namespace, claim) }])),
    },
    strategy: strategyOf(manifest, pod, at.in("spec", "strategy")),
    historyLimit: spec.revisionHistoryLimit ?? defaults.history,
    hostHookKeys: [],
    manifest: { ...manifest, metadata: omit(metadata, "namespace") },
    pod,
  };
}

function templateOf(
  { metadata, spec }: DeploymentManifest["spec"]["template"],
  namespace: string,
  at: Place,
): Pick<Pod, "labels" | "containers" | "volumes" | "sharesProcesses"> {
  const { labels = {}, annotations = {} } = metadata ?? {};
  if (spec.containers.length === 0) at.in("containers").refuse("is empty.");
  const profile = Object.keys(annotations).find(
    (key) =>
      /^(container\.)?(apparmor|seccomp)\.security\./.test(key) &&
      !/^(runtime|docker)\/default$/.test(annotations[key] ?? ""),
  );
  if (profile) at.refuse(`cannot honour the annotation ${profile}.`, "Set the profile in securityContext.");
  const volumes = volumesOf(spec, at.in("volumes"));
  const all = [
    ...(spec.initContainers ?? []).map((container, index) => ({
      container,
      role: container.restartPolicy ? ("sidecar" as const) : ("init" as const),
      at: at.in("initContainers", index),
    })),
    ...spec.containers.map((container, index) => ({ container, role: "app" as const, at: at.in("containers", index) })),
  ];
  refuseTwice(
    all.map(({ container }) => container.name),
    (index) => (all[index]?.at ?? at).in("name"),
  );
  const surroundings = { namespace, labels, annotations, spec, volumes };
  return {
    labels,
    volumes,
    containers: all.map((each) => containerOf(each.container, each.role, surroundings, each.at)),
    sharesProcesses: spec.shareProcessNamespace ?? false,
  };
}

/** What belongs to the pod's network, whichever container holds that. */
function networkOf(spec: PodSpec, deployment: string): ServiceDefinition {
  const { dnsConfig: dns, hostAliases = [], securityContext } = spec;
  const sysctls = securityContext?.sysctls ?? [];
  const published = [...(spec.initContainers ?? []), ...spec.containers]
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort)
    .map((port) => ({
      target: port.containerPort,
      published: String(port.hostPort),
      host_ip: port.hostIP || undefined,
      protocol: (port.protocol ?? "TCP").toLowerCase(),
    }));
  return {
    ...(spec.hostNetwork
      ? { network_mode: "host" }
      : { networks: { default: { aliases: [podsDnsName(deployment)] } }, ports: filled(published) }),
    hostname: spec.hostname,
    extra_hosts: filled(hostAliases.flatMap(({ ip, hostnames = [] }) => hostnames.map((name) => `${name}:${ip}`))),
    dns: filled(dns?.nameservers),
    dns_search: filled(dns?.searches),
    dns_opt: filled(dns?.options?.map(({ name, value }) => (value ? `${name}:${value}` : name))),
    sysctls: filled(sysctls) && Object.fromEntries(sysctls.map(({ name, value }) => [name, value])),
  };
}

function strategyOf(manifest: DeploymentManifest, pod: Pod, at: Place): Strategy {
  const probed = pod.containers.every(({ role, readiness, startup }) => role !== "app" || readiness || startup);
  return {
    update: { delayMs: 0 },
    rollback: { delayMs: 0 },
    onFailure: "pause",
    maxFailureRatio: 0,
    limits: limitsOf(manifest, at),
    upForMs: probed ? 0 : UNPROBED_UP_MS,
    afterReadyMs: (manifest.spec.minReadySeconds ?? 0) * 1000,
  };
}

function limitsOf(manifest: DeploymentManifest, at: Place): Limits {
  const { type, rollingUpdate } = manifest.spec.strategy ?? {};
  if (type === "Recreate") {
    if (rollingUpdate) at.in("rollingUpdate").refuse("cannot be set when the type is Recreate.");
    return { maxSurge: 0, maxUnavailable: "100%", stated: true };
  }
  const { limit } = defaultsOf(manifest);
  const { maxSurge = limit, maxUnavailable = limit } = rollingUpdate ?? {};
  const sizes = mapValues({ maxSurge, maxUnavailable }, (value) => Number.parseInt(String(value), 10));
  const unavailable = at.in("rollingUpdate", "maxUnavailable");
  if (!sizes.maxSurge && !sizes.maxUnavailable) unavailable.refuse("cannot be 0 when maxSurge is 0.");
  if (typeof maxUnavailable === "string" && Number(sizes.maxUnavailable) > 100)
    unavailable.refuse("cannot be above 100%.");
  // A manifest that was read back from a cluster spells the defaults out, which is no choice of its author's.
  return { maxSurge, maxUnavailable, stated: maxSurge !== limit || maxUnavailable !== limit };
}

export const selectorOf = ({ spec }: DeploymentManifest): NonNullable<DeploymentManifest["spec"]["selector"]> =>
  spec.selector ?? { matchLabels: spec.template.metadata?.labels };

function checkSelector(manifest: DeploymentManifest, at: Place): void {
  if (!manifest.spec.selector && defaultsOf(manifest).needsSelector)
    at.in("selector").refuse("is missing.", "Give it matchLabels with the labels of the template.");
  const labels: Labels = manifest.spec.template.metadata?.labels ?? {};
  const { matchLabels = {}, matchExpressions = [] } = selectorOf(manifest);
  if (Object.keys(matchLabels).length + matchExpressions.length === 0) at.in("selector").refuse("is empty.");
  const holds = matchExpressions.every(({ key, operator, values = [] }) => {
    const found = Object.hasOwn(labels, key) && (operator.includes("Exist") || values.includes(labels[key] ?? ""));
    return found !== operator.includes("Not");
  });
  if (!holds || !selects(matchLabels, labels)) at.in("selector").refuse("does not match the labels of the template.");
}
