// The pod template and selector that a Deployment has, for any kind that runs pods.

import type { ServiceDefinition } from "#model/definition";
import { type Manifest, type Pod, podsDnsName } from "#model/pod";
import { refusal } from "#util/errors";
import { labels, METADATA_FIELDS } from "../metadata.ts";
import type { Place } from "../place.ts";
import { list, object, oneOf, refuseTwice, text } from "../shape.ts";
import { containerOf, filled } from "./container.ts";
import { type ContainerSpec, type PodSpec, podSpec } from "./schema.ts";
import { volumesOf } from "./volumes.ts";

export const podTemplate = object({ metadata: object({ ...METADATA_FIELDS, name: text }), spec: podSpec }, "spec");

export interface PodOwnerSpec {
  readonly template: ReturnType<typeof podTemplate>;
  readonly selector?: ReturnType<typeof labelSelector>;
  readonly minReadySeconds?: number;
  readonly strategy?: { readonly type?: string };
}

/** The manifest passed its schema before it was stored. */
export const ownerSpecOf = ({ manifest }: { readonly manifest: Manifest }): PodOwnerSpec =>
  manifest.spec as PodOwnerSpec;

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

export function podFrom(
  { metadata, spec }: PodOwnerSpec["template"],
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
      : { networks: { default: { aliases: [podsDnsName(deployment)] } }, ports: filled(published) }),
    hostname: spec.hostname,
    extra_hosts: filled(hostAliases.flatMap(({ ip, hostnames = [] }) => hostnames.map((name) => `${name}:${ip}`))),
    dns: filled(dns?.nameservers),
    dns_search: filled(dns?.searches),
    dns_opt: filled(dns?.options?.map(({ name, value }) => (value ? `${name}:${value}` : name))),
    sysctls: filled(sysctls) && Object.fromEntries(sysctls.map(({ name, value }) => [name, value])),
  };
}

export const selectorOf = (spec: PodOwnerSpec): NonNullable<PodOwnerSpec["selector"]> =>
  spec.selector ?? { matchLabels: spec.template.metadata?.labels };

/** Each of `pairs` is `CONTAINER=IMAGE` or `*=IMAGE`. `owner` names the template for the user. */
export function withImages(
  { spec, ...template }: PodOwnerSpec["template"],
  pairs: readonly string[],
  owner: string,
): PodOwnerSpec["template"] {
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
