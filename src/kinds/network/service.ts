// A Kubernetes Service, which runs as a gateway in front of the deployments that its selector picks.

import type { Goal, History, Manifest, PodWorkload, ServiceWorkload } from "#model";
import {
  backendsOf,
  currentWorkload,
  DEFAULT_STRATEGY,
  gatewayFor,
  goalOf,
  hasPods,
  isReady,
  liveWorkload,
  liveWorkloads,
  manifestOf,
  namespaceNetwork,
  podOf,
  podsDnsName,
  selects,
  serviceDnsNames,
  serviceWorkloadName,
} from "#model";
import { admissionKey, admissionNetwork, ownAdmissionNetworks } from "#plan/admission";
import { isSettled } from "#plan/changes";
import { type ChangeRequest, type Session, servingRevision } from "#session";
import { type Located, Place } from "#sources/kubernetes/place";
import { type PodOwnerSpec, selectorOf } from "#sources/kubernetes/pod/template";
import { refuseTwice } from "#sources/kubernetes/shape";
import { chosenGatewayImage } from "#targets/shared/target";
import { DEFAULT_TUNING, type Route } from "#traffic/gateway/configuration";
import { CANARY_ALIAS, OWN_PORT, reportersName } from "#traffic/gateway/layout";
import { onOwnNetwork } from "#traffic/gateway/namespaces";
import { defineGateway, followingDefault } from "#traffic/gateway/service";
import { serviceScript } from "#traffic/gateway/service-script";
import { digest, mapValues, omit, refusal, same, unique } from "#util";
import { AGE, type Field, fields, labelsText, NAME, nameAndLabels, tableOf } from "#views/layout";
import { type Item, type SurveyedService, shownManifest, type Viewer } from "#views/survey";
import type { ApplyContext, ExposeFlags, Kind, WorkloadKind } from "../kind.ts";
import { MANIFEST_WORKLOAD } from "../kind.ts";
import { headlessWorkload, resolvesToPods, serviceGoal } from "./headless.ts";
import { lostPorts, pendingText, portClaims } from "./load-balancer.ts";
import { type ServiceManifest, serviceSchema } from "./service-schema.ts";

type ServicePort = ServiceManifest["spec"]["ports"][number];

const NODE_PORTS = { first: 30_000, count: 2768 };
/** FTP, SSH, SMTP, POP, IMAP, MySQL, NATS and VNC: the server speaks first, so there is no request to wait for. */
const SERVER_FIRST = [21, 22, 25, 110, 143, 587, 1025, 3306, 4222, 5900];

/** Gives each port of a NodePort Service, and each `pending` one, a host port: the one that it had, or else a free one. */
export function withNodePorts(
  service: ServiceManifest,
  before: ServiceManifest | undefined,
  namespace: string,
  taken: Set<number>,
  pending: readonly number[] = [],
): ServiceManifest {
  const stated = service.spec.ports.map(({ nodePort }) => nodePort);
  const free = (port: number): number => {
    const start = Number.parseInt(digest([namespace, service.metadata.name, port]).slice(0, 8), 16);
    const all = Array.from({ length: NODE_PORTS.count }, (_, n) => NODE_PORTS.first + ((start + n) % NODE_PORTS.count));
    const found = all.find((candidate) => !taken.has(candidate)) ?? NODE_PORTS.first;
    taken.add(found);
    return found;
  };
  const ports = service.spec.ports.map((entry) => {
    if (service.spec.type !== "NodePort" && !pending.includes(entry.port)) return entry;
    const had = before?.spec.ports.find(
      ({ port, name }) => port === entry.port || (name && name === entry.name),
    )?.nodePort;
    return { ...entry, nodePort: entry.nodePort || (had && !stated.includes(had) ? had : free(entry.port)) };
  });
  return { ...service, spec: { ...service.spec, ports } };
}

const hostPortsOf = (
  { spec }: ServiceManifest,
  { port, nodePort }: ServicePort,
  pending?: readonly number[],
): number[] =>
  unique([spec.type === "LoadBalancer" && !pending?.includes(port) ? port : 0, nodePort ?? 0]).filter(Boolean);

export function serviceWorkload(
  { manifest, at, pending }: Located<ServiceManifest> & Pick<ServiceWorkload, "pending">,
  namespace: string,
  deployments: readonly PodWorkload[],
  image: string,
  swarm: boolean = false,
): ServiceWorkload {
  const { name } = manifest.metadata;
  checkService(manifest, at);
  const picked = deployments
    .filter(({ pod }) => selects(manifest.spec.selector, pod.labels))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  if (!swarm && resolvesToPods(manifest, picked)) return headlessWorkload(manifest, image);
  if (manifest.spec.ports.length === 0) at.in("spec", "ports").refuse("is missing.");
  if (manifest.spec.publishNotReadyAddresses)
    at.in("spec", "publishNotReadyAddresses").refuse("cannot be honoured: a gateway sends traffic only to ready pods.");
  const unreachable = picked.find(({ definition }) => definition.network_mode === "host");
  if (unreachable)
    at.in("spec", "selector").refuse(`picks ${unreachable.name}, which a gateway cannot reach: it has hostNetwork.`);
  const routes = manifest.spec.ports.map((entry, index): Route => {
    const target = targetOf(entry, picked, at.in("spec", "ports", index, "targetPort"));
    const protocol = entry.appProtocol ?? entry.name ?? "";
    const plain = /^(tcp|mysql|smtp)\b/i.test(protocol) || SERVER_FIRST.includes(target);
    return {
      listen: entry.port,
      target,
      mode: plain ? "tcp" : "either",
      clientFirst: /^(http2?|grpc)\b/i.test(protocol),
    };
  });
  const ports = manifest.spec.ports.flatMap((entry) =>
    hostPortsOf(manifest, entry, pending).map((port) => ({ target: entry.port, published: String(port) })),
  );
  const service = serviceWorkloadName(name);
  // Swarm lists a task only while it is healthy, and the namespace's network is the namespace's alone.
  const network = swarm ? undefined : admissionNetwork(namespace, service);
  const probed = picked.filter(({ pod }) => network && pod.containers.some(({ readiness }) => readiness));
  const routing = {
    ...DEFAULT_TUNING,
    routes,
    judges: false,
    dnsNames: picked.map(({ name }) => [podsDnsName(name), network ?? []].flat().join(".")),
    canaryName: network && `${CANARY_ALIAS}.${network}`,
    reporters: probed.map(({ name }) => onOwnNetwork(reportersName(podsDnsName(name)), namespace)),
    byAddress: manifest.spec.sessionAffinity === "ClientIP",
  };
  const gateway = defineGateway(service, image, { ...routing, script: network && serviceScript(network) });
  const own = network ? { [admissionKey(service)]: { name: network, internal: true } } : {};
  const aliases = serviceDnsNames(name, namespace);
  return {
    kind: "Service",
    name: serviceWorkloadName(name),
    image,
    definition: {
      ...gateway.service,
      ...(ports.length > 0 && { ports }),
      networks: { default: { aliases }, ...mapValues(own, () => ({})) },
    },
    resources: { networks: { ...namespaceNetwork(namespace), ...own }, configs: gateway.configs },
    strategy: DEFAULT_STRATEGY,
    historyLimit: 3,
    hostHookKeys: [],
    manifest: { ...manifest, metadata: omit(manifest.metadata, "namespace") },
    fronts: picked.map((deployment) => deployment.name),
    ...(pending?.length && { pending }),
  };
}

function checkService({ metadata, spec }: ServiceManifest, at: Place): void {
  const ports = at.in("spec", "ports");
  if (Object.keys(spec.selector).length === 0) at.in("spec", "selector").refuse("is empty, so it picks no pod.");
  refuseTwice(spec.ports, "port", (index) => ports.in(index, "port"));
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

function targetOf({ port, targetPort = port }: ServicePort, picked: readonly PodWorkload[], at: Place): number {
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

/** The namespace's deployments as they will run once the request is met. */
function deploymentsAfter(
  history: History,
  { goals, removals, unpauses }: Pick<ChangeRequest, "goals" | "removals" | "unpauses">,
): PodWorkload[] {
  const wanted = goals
    .map(({ workload }) => workload)
    .filter(({ name }) => unpauses || !history.services[name]?.paused);
  const others = Object.entries(history.services)
    .filter(([name, { removed }]) => removed === undefined && !wanted.some((workload) => workload.name === name))
    .flatMap(([, record]) => servingRevision(record, [])?.workload ?? []);
  return [...wanted, ...others]
    .filter(hasPods)
    .filter(({ name, oneShot }) => !oneShot && !Object.hasOwn(removals, name));
}

/** It passed the schema before it was stored. */
const asService = (manifest: Manifest | undefined): ServiceManifest | undefined =>
  manifest as ServiceManifest | undefined;

async function goals(services: readonly Located<ServiceManifest>[], context: ApplyContext): Promise<Goal[]> {
  const { session, goals } = context;
  const { store, project, target } = session;
  const deployments = deploymentsAfter(store.history, { goals, removals: {} });
  const stated = services.flatMap(({ manifest }) => manifest.spec.ports.flatMap((port) => hostPortsOf(manifest, port)));
  const taken = new Set([...(await target.publishedPorts()), ...stated]);
  const claims = await portClaims(services, context);
  return services.map(({ manifest: applied, at }) => {
    const had = liveWorkload(store.history, serviceWorkloadName(applied.metadata.name));
    const lost = lostPorts(project, applied, claims);
    const pending = lost.map(({ port }) => port);
    const manifest = withNodePorts(applied, asService(manifestOf(had)), project, taken, pending);
    for (const claim of lost) session.emit({ type: "warning", text: pendingText({ manifest, at }, claim, context) });
    const image = chosenGatewayImage(session) ?? followingDefault(had?.image);
    const workload = serviceWorkload({ manifest, at, pending }, project, deployments, image, target.swarm);
    const notes = workload.fronts.length > 0 || !gatewayFor(workload) ? [] : ["Its selector picks no deployment yet."];
    return { ...serviceGoal(workload), notes };
  });
}

/** Keeps each gateway aimed at the deployments that its selector picks. */
function following({ store: { history }, project, target }: Session, request: ChangeRequest): Goal[] {
  return liveWorkloads(history).flatMap((stored) => {
    const manifest = stored.kind === "Service" && asService(stored.manifest);
    if (
      stored.kind !== "Service" ||
      !manifest ||
      goalOf(request, stored.name) ||
      Object.hasOwn(request.removals, stored.name)
    )
      return [];
    const at = Place.of(manifest, `service/${manifest.metadata.name}`);
    const deployments = deploymentsAfter(history, request);
    const { pending } = stored;
    const wanted = serviceWorkload({ manifest, at, pending }, project, deployments, stored.image, target.swarm);
    const changed = !same(wanted.resources, stored.resources) || !isSettled(history.services[stored.name]);
    const either = unique([...stored.fronts, ...wanted.fronts]);
    const touched = either.filter((name) => goalOf(request, name) || Object.hasOwn(request.removals, name));
    const mended = either.some((name) => request.failed?.includes(name)) && either.length === wanted.fronts.length;
    // An unchanged gateway is in the plan only so that the deployments that share it roll one at a time.
    return (changed ? touched.length > 0 || mended : touched.length > 1) ? serviceGoal(wanted) : [];
  });
}

interface ServiceView extends Item, Pick<ServiceManifest["spec"], "type" | "ports" | "selector"> {
  readonly created: string;
  readonly address?: string;
  /** Another has one of its host ports. */
  readonly pending: boolean;
  /** The addresses of the ready pods that it picks. */
  readonly endpoints: readonly string[];
}

/** Those of the ready replicas that are on all the `admitting` networks, on the namespace's own. */
const addressesOf = ({ replicas }: SurveyedService, project: string, admitting: readonly string[] = []): string[] =>
  replicas
    .filter((replica) => isReady(replica) && admitting.every((name) => replica.networks[name]))
    .flatMap(({ networks }) => (networks[`${project}_default`] ?? Object.values(networks)[0])?.address || []);

const viewer: Viewer<ServiceView> = {
  list: ({ session, services }) =>
    services.flatMap((service) => {
      const { record } = service;
      const backends = backendsOf(currentWorkload(record));
      const manifest = record && backends && asService(shownManifest(session.project, record));
      const workload = currentWorkload(record);
      if (!manifest || !workload) return [];
      const own = ownAdmissionNetworks(session.project, workload);
      const pending = "pending" in workload;
      const address = gatewayFor(workload) ? addressesOf(service, session.project)[0] : "None";
      const spec = { type: "ClusterIP" as const, clusterIP: address, ...manifest.spec };
      // A LoadBalancer is open on every address of the host.
      const loadBalancer = spec.type === "LoadBalancer" && !pending ? { ingress: [{ ip: "0.0.0.0" }] } : {};
      return {
        ...spec,
        ...manifest.metadata,
        manifest: { ...manifest, spec, status: { loadBalancer } },
        pending,
        address,
        endpoints: services
          .filter(
            (one) =>
              backends.includes(one.name) || podOf(currentWorkload(one.record))?.subdomain === manifest.metadata.name,
          )
          .flatMap((one) => addressesOf(one, session.project, own)),
        created: record.revisions[0]?.time ?? "",
      };
    }),
  table: tableOf<ServiceView>([
    NAME,
    ["TYPE", ({ type }) => type],
    ["CLUSTER-IP", ({ address }) => address],
    ["EXTERNAL-IP", ({ type, pending }) => (pending ? "<pending>" : type === "LoadBalancer" ? "0.0.0.0" : undefined)],
    [
      "PORT(S)",
      ({ ports }) => ports.map(({ port, nodePort }) => `${port}${nodePort ? `:${nodePort}` : ""}/TCP`).join(","),
    ],
    AGE,
    ["SELECTOR", ({ selector }) => labelsText(selector).join(","), "wide"],
  ]),
  describe: (service) => ({
    text: fields([
      ...nameAndLabels(service),
      ["Selector", labelsText(service.selector).join(",")],
      ["Type", service.type],
      ["IP", service.address],
      ...service.ports.flatMap(({ port, targetPort = port, nodePort }): Field[] => [
        ["Port", `${port}/TCP`],
        ["TargetPort", `${targetPort}/TCP`],
        ...(nodePort ? [["NodePort", `${nodePort}/TCP`] as const] : []),
      ]),
      ["Endpoints", service.endpoints.join(",") || undefined],
    ]),
  }),
};

export const SERVICE: Kind = {
  name: "Service",
  plural: "services",
  spellings: /^(services?|svc)$/i,
  viewer,
  manifest: { versions: ["v1"], schema: serviceSchema, workloadName: serviceWorkloadName, goals, following },
};

function refuseAsDeployment(): never {
  throw refusal("That is the gateway of a Service, not a deployment.", "Change the Service with `edit service NAME`.");
}

export const SERVICE_WORKLOAD: WorkloadKind = {
  ...MANIFEST_WORKLOAD,
  setImages: refuseAsDeployment,
  expose: refuseAsDeployment,
};

/** What `expose` makes of a Deployment. With no `--port`, it has the ports of the containers. */
export function serviceFor(
  { metadata: { name, labels }, spec }: Manifest & { readonly spec: PodOwnerSpec },
  flags: ExposeFlags,
): Located {
  if (flags.probe || flags.sticky || flags.trustedProxy || flags.certificate)
    throw refusal("--probe, --sticky, --trusted-proxy and --certificate are for a Compose service.");
  if (flags.domain || flags.acmeServer || flags.acmeEmail || flags.acmeRoot)
    throw refusal("--domain and the --acme flags are for a Compose service.");
  if (flags.image)
    throw refusal(
      "--image is for a Compose service.",
      "ORCHESTRATE_GATEWAY_IMAGE picks the image of a Service's gateway.",
    );
  const { matchLabels: selector, matchExpressions = [] } = selectorOf(spec);
  if (matchExpressions.length > 0)
    throw refusal(
      `The selector of ${name} has matchExpressions, which a Service cannot have.`,
      "Apply a Service manifest instead.",
    );
  const all =
    flags.port?.map(({ target, published }) =>
      published ? { port: Number(published), targetPort: target } : { port: target },
    ) ??
    spec.template.spec.containers.flatMap(({ ports = [] }) =>
      ports.map(({ containerPort: port, protocol }) => ({ port, protocol })),
    );
  if (all.length === 0) throw refusal(`The containers of ${name} name no port.`, "Add --port.");
  const targetPort = /^\d+$/.test(flags.targetPort ?? "") ? Number(flags.targetPort) : flags.targetPort;
  const ports = all.map((entry, index) => ({
    name: all.length > 1 ? `port-${index + 1}` : undefined,
    targetPort: targetPort ?? entry.port,
    appProtocol: flags.tcp ? "tcp" : undefined,
    ...entry,
  }));
  const metadata = { name: flags.name ?? name, labels };
  const at = Place.of(
    { apiVersion: "v1", kind: "Service", metadata, spec: { type: flags.type, selector, ports } },
    `service/${metadata.name}`,
  );
  return { manifest: serviceSchema(at), at };
}
