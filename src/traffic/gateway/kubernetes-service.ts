// A Kubernetes Service as a gateway's workload.

import { networkProbes, podsDnsName, selects, serviceWorkloadName } from "#model/pod";
import { DEFAULT_STRATEGY, type DeploymentWorkload, type ServiceWorkload } from "#model/workload";
import { namespaceNetwork } from "#sources/kubernetes/deployment";
import type { Located } from "#sources/kubernetes/manifests";
import type { Place } from "#sources/kubernetes/place";
import type { ServiceManifest } from "#sources/kubernetes/schema";
import { refuseTwice } from "#sources/kubernetes/shape";
import { digest, omit, unique } from "#util/data";
import { OWN_PORT } from "./layout.ts";
import { defineGateway, type GatewayPort } from "./service.ts";

type ServicePort = ServiceManifest["spec"]["ports"][number];

const NODE_PORTS = { first: 30_000, count: 2768 };
/** FTP, SSH, SMTP, POP, IMAP, MySQL, NATS and VNC: the server speaks first, so there is no request to wait for. */
const SERVER_FIRST = [21, 22, 25, 110, 143, 587, 1025, 3306, 4222, 5900];

/** Gives each port of a NodePort Service a host port: the one that it had, or else a free one. */
export function withNodePorts(
  service: ServiceManifest,
  before: ServiceManifest | undefined,
  namespace: string,
  taken: Set<number>,
): ServiceManifest {
  if (service.spec.type !== "NodePort") return service;
  const stated = service.spec.ports.map(({ nodePort }) => nodePort);
  const free = (port: number): number => {
    const start = Number.parseInt(digest([namespace, service.metadata.name, port]).slice(0, 8), 16);
    const all = Array.from({ length: NODE_PORTS.count }, (_, n) => NODE_PORTS.first + ((start + n) % NODE_PORTS.count));
    const found = all.find((candidate) => !taken.has(candidate)) ?? NODE_PORTS.first;
    taken.add(found);
    return found;
  };
  const ports = service.spec.ports.map((entry) => {
    const had = before?.spec.ports.find(
      ({ port, name }) => port === entry.port || (name && name === entry.name),
    )?.nodePort;
    return { ...entry, nodePort: entry.nodePort || (had && !stated.includes(had) ? had : free(entry.port)) };
  });
  return { ...service, spec: { ...service.spec, ports } };
}

export const hostPortsOf = ({ spec }: ServiceManifest, { port, nodePort }: ServicePort): number[] =>
  unique([spec.type === "LoadBalancer" ? port : 0, nodePort ?? 0]).filter(Boolean);

export function serviceWorkload(
  { manifest, at }: Located<ServiceManifest>,
  namespace: string,
  deployments: readonly DeploymentWorkload[],
  image: string,
): ServiceWorkload {
  const { name } = manifest.metadata;
  checkService(manifest, at);
  const picked = deployments
    .filter(({ pod }) => selects(manifest.spec.selector, pod.labels))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const apart = picked.find(({ definition }) => definition.network_mode === "host");
  if (apart) at.in("spec", "selector").refuse(`picks ${apart.name}, which a gateway cannot reach: it has hostNetwork.`);
  const ports = manifest.spec.ports.flatMap((entry, index): GatewayPort[] => {
    const target = targetOf(entry, picked, at.in("spec", "ports", index, "targetPort"));
    const plain = /^(tcp|mysql|smtp)\b/i.test(entry.appProtocol ?? entry.name ?? "") || SERVER_FIRST.includes(target);
    const route = { listen: entry.port, target, mode: plain ? "tcp" : "either" } as const;
    return [route, ...hostPortsOf(manifest, entry).map((port) => ({ ...route, published: String(port) }))];
  });
  const gateway = defineGateway({
    service: serviceWorkloadName(name),
    ports,
    networks: [],
    image,
    reporting: picked
      .filter(({ pod }) => networkProbes(pod).length > 0)
      .map((deployment) => podsDnsName(deployment.name)),
    dnsName: picked.map((deployment) => podsDnsName(deployment.name)),
  });
  const aliases = ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`].map(
    (end) => name + end,
  );
  return {
    kind: "Service",
    name: serviceWorkloadName(name),
    image,
    definition: { ...gateway.service, networks: { default: { aliases } } },
    resources: { networks: namespaceNetwork(namespace), configs: gateway.configs },
    strategy: DEFAULT_STRATEGY,
    historyLimit: 3,
    hostHookKeys: [],
    manifest: { ...manifest, metadata: omit(manifest.metadata, "namespace") },
    fronts: picked.map((deployment) => deployment.name),
  };
}

function checkService({ metadata, spec }: ServiceManifest, at: Place): void {
  const ports = at.in("spec", "ports");
  if (Object.keys(spec.selector).length === 0) at.in("spec", "selector").refuse("is empty, so it picks no pod.");
  if (spec.ports.length === 0) ports.refuse("is empty.");
  refuseTwice(
    spec.ports.map(({ port }) => port),
    (index) => ports.in(index, "port"),
  );
  spec.ports.forEach(({ port, nodePort }, index) => {
    if (Object.values<number>(OWN_PORT).includes(port)) ports.in(index, "port").refuse("is one of the gateway's own.");
    if (nodePort && (spec.type ?? "ClusterIP") === "ClusterIP")
      ports.in(index, "nodePort").refuse("needs the type NodePort or LoadBalancer.");
  });
  const guard = Object.entries(metadata.annotations ?? {}).find(
    ([key, value]) =>
      /load-?balancer/i.test(key) && /internal|private|source-ranges/i.test(`${key} ${value}`) && value !== "false",
  );
  if (guard && spec.type === "LoadBalancer")
    at.in("metadata", "annotations", guard[0]).refuse("cannot be honoured: the port would be open to every client.");
}

function targetOf({ port, targetPort = port }: ServicePort, picked: readonly DeploymentWorkload[], at: Place): number {
  if (typeof targetPort === "number") return targetPort;
  const numbers = picked.map(
    ({ name, pod }) =>
      pod.containers.flatMap(({ ports }) => ports).find((other) => other.name === targetPort)?.port ??
      at.refuse(`names no port of deployment ${name}.`),
  );
  if (unique(numbers).length > 1)
    at.refuse(`stands for different ports in ${picked.map(({ name }) => name).join(" and ")}.`);
  return numbers[0] ?? port;
}
