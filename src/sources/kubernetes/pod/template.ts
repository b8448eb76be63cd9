// The pod template and selector that a Deployment has, for any kind that runs pods.

import {
  hasPods,
  type Labels,
  type Manifest,
  type Pod,
  podsDnsName,
  type ServiceDefinition,
  selects,
  type Workload,
} from "#model";
import { refusal } from "#util";
import { checkEach } from "../faults.ts";
import { labels, METADATA_FIELDS } from "../metadata.ts";
import type { Place } from "../place.ts";
import { list, object, oneOf, refuseTwice, text } from "../shape.ts";
import { containerOf, nonEmpty } from "./container.ts";
import { type ContainerSpec, type PodSpec, podSpec } from "./schema.ts";
import { volumesOf } from "./volumes.ts";

export const podTemplate = object({ metadata: object({ ...METADATA_FIELDS, name: text }), spec: podSpec }, "spec");

export type PodTemplate = ReturnType<typeof podTemplate>;

export interface PodOwnerSpec {
  readonly template: PodTemplate;
  readonly selector?: ReturnType<typeof labelSelector>;
  readonly minReadySeconds?: number;
  readonly paused?: boolean;
  readonly strategy?: { readonly type?: string };
}

/** The manifest passed its schema before it was stored. A bare pod is its own template. */
export const ownerSpecOf = ({ manifest: { kind, metadata, spec } }: { readonly manifest: Manifest }): PodOwnerSpec =>
  kind === "Pod" ? { template: { metadata, spec: spec as PodSpec } } : (spec as PodOwnerSpec);

/** `at` is the manifest. */
export const podSpecAt = (at: Place): Place =>
  at.in("kind").value === "Pod" ? at.in("spec") : at.in("spec", "template", "spec");

export const withPodSpec = (manifest: Manifest, spec: PodSpec): Manifest => ({
  ...manifest,
  spec:
    manifest.kind === "Pod" ? spec : { ...manifest.spec, template: { ...ownerSpecOf({ manifest }).template, spec } },
});

export const podTemplateOf = (workload: Workload | undefined): PodTemplate | undefined =>
  hasPods(workload) ? ownerSpecOf(workload).template : undefined;

export const labelSelector = object({
  matchLabels: labels,
  matchExpressions: list(
    object(
      { key: text, operator: oneOf(["In", "NotIn", "Exists", "DoesNotExist"]), values: list(text) },
      "key",
      "operator",
    ),
  ),
});

export const matches = (
  { matchLabels = {}, matchExpressions = [] }: ReturnType<typeof labelSelector>,
  labels: Labels,
): boolean =>
  selects(matchLabels, labels) &&
  matchExpressions.every(({ key, operator, values = [] }) => {
    const found = Object.hasOwn(labels, key) && (operator.includes("Exist") || values.includes(labels[key] ?? ""));
    return found !== operator.includes("Not");
  });

export function podFrom(
  { metadata, spec }: PodTemplate,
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
  const all = [...(spec.initContainers ?? []), ...spec.containers];
  const initCount = all.length - spec.containers.length;
  const placeOf = (index: number): Place =>
    index < initCount ? at.in("initContainers", index) : at.in("containers", index - initCount);
  refuseTwice(all, "name", (index) => placeOf(index).in("name"));
  const context = { namespace, labels, annotations, spec, volumes };
  return {
    labels,
    volumes,
    containers: checkEach(all, (container, index) => {
      const initRole = container.restartPolicy ? "sidecar" : "init";
      return containerOf(container, index < initCount ? initRole : "app", context, placeOf(index));
    }),
    sharesProcesses: spec.shareProcessNamespace ?? false,
  };
}

/** What belongs to the pod's network, whichever container holds that. */
export function podNetwork(spec: PodSpec, deployment: string): ServiceDefinition {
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
      : { networks: { default: { aliases: [podsDnsName(deployment)] } }, ports: nonEmpty(published) }),
    hostname: spec.hostname,
    extra_hosts: nonEmpty(hostAliases.flatMap(({ ip, hostnames = [] }) => hostnames.map((name) => `${name}:${ip}`))),
    dns: nonEmpty(dns?.nameservers),
    dns_search: nonEmpty(dns?.searches),
    dns_opt: nonEmpty(dns?.options?.map(({ name, value }) => (value ? `${name}:${value}` : name))),
    sysctls: nonEmpty(sysctls) && Object.fromEntries(sysctls.map(({ name, value }) => [name, value])),
  };
}

export const selectorOf = (spec: PodOwnerSpec): NonNullable<PodOwnerSpec["selector"]> =>
  spec.selector ?? { matchLabels: spec.template.metadata?.labels };

/** Each of `pairs` is `CONTAINER=IMAGE` or `*=IMAGE`. `owner` names the template for the user. */
export function withImages({ spec, ...template }: PodTemplate, pairs: readonly string[], owner: string): PodTemplate {
  const names = [...(spec.initContainers ?? []), ...spec.containers].map(({ name }) => name);
  const images = new Map(
    pairs.map((pair) => {
      const [container = "", image] = pair.includes("=") || names.length > 1 ? pair.split(/=(.*)/s) : ["*", pair];
      if (image === undefined || (container !== "*" && !names.includes(container)))
        throw refusal(
          `${owner} has no container named ${container}.`,
          `Write CONTAINER=IMAGE, with one of: ${names.join(", ")}.`,
        );
      return [container, image];
    }),
  );
  const changed = (one: ContainerSpec): ContainerSpec => ({
    ...one,
    image: images.get(one.name) ?? images.get("*") ?? one.image,
  });
  return {
    ...template,
    spec: { ...spec, containers: spec.containers.map(changed), initContainers: spec.initContainers?.map(changed) },
  };
}
