// A host has one address, so only one LoadBalancer can have a port. Another stays pending, as in a cluster that has no
// address left: it works inside, and through a node port.

import { fixedPorts, hasIngress, liveWorkload, liveWorkloads, manifestOf, serviceWorkloadName } from "#model";
import type { Located } from "#sources/kubernetes/place";
import { EDGE_PORTS } from "#traffic/edge/layout";
import type { ApplyContext } from "../kind.ts";
import type { ServiceManifest } from "./service-schema.ts";

/** With no `service`, it is the edge's. */
export interface PortClaim {
  readonly port: number;
  readonly project: string;
  readonly service?: string;
}

const claimsOf = (project: string, { metadata, spec }: ServiceManifest): PortClaim[] =>
  spec.type === "LoadBalancer" ? spec.ports.map(({ port }) => ({ port, project, service: metadata.name })) : [];

const servicesIn = (objects: readonly Located[]): ServiceManifest[] =>
  objects.flatMap(({ manifest }) => (manifest.kind === "Service" ? (manifest as ServiceManifest) : []));

/** The first claim to a port wins: whoever has it now, then the edge if an Ingress needs it, then the order of applying. */
export async function portClaims(
  services: readonly Located[],
  { session, objects }: ApplyContext,
): Promise<PortClaim[]> {
  const { project, store, target, context } = session;
  const wanted = servicesIn(services).flatMap((manifest) => claimsOf(project, manifest));
  if (wanted.length === 0) return [];
  const has = ({ port, service = "" }: PortClaim): boolean =>
    fixedPorts(liveWorkload(store.history, serviceWorkloadName(service))?.definition ?? {}).some(
      (one) => one.port === port,
    );
  const untouched = liveWorkloads(store.history)
    .flatMap((workload) => (workload.kind === "Service" ? (manifestOf(workload) as ServiceManifest) : []))
    .filter(({ metadata }) => !services.some(({ manifest }) => manifest.metadata.name === metadata.name));
  const groups = [...(context.manifests ?? [])];
  const own = groups.findIndex(([namespace]) => namespace === project);
  const routed =
    hasIngress(objects) || groups.some(([, all]) => all.some(({ manifest }) => manifest.kind === "Ingress"));
  return [
    ...((await target.sharedPorts?.()) ?? []),
    ...[...untouched.flatMap((manifest) => claimsOf(project, manifest)), ...wanted].filter(has),
    ...(routed ? EDGE_PORTS.map((port) => ({ port, project })) : []),
    // In a dry run, the namespaces before this one have taken nothing yet.
    ...(session.flags.dryRun ? groups.slice(0, own) : []).flatMap(([namespace, all]) =>
      servicesIn(all).flatMap((manifest) => claimsOf(namespace, manifest)),
    ),
    ...wanted,
  ];
}

/** The claims that come before the Service's own. */
export const lostPorts = (project: string, service: ServiceManifest, claims: readonly PortClaim[]): PortClaim[] =>
  claimsOf(project, service).flatMap((own) => {
    const first = claims.find(({ port }) => port === own.port) ?? own;
    return first.project === project && first.service === own.service ? [] : first;
  });

/** `manifest` has its node ports by now. */
export function pendingText(
  { manifest, at }: Located<ServiceManifest>,
  { port, project, service }: PortClaim,
  { session }: ApplyContext,
): string {
  const index = manifest.spec.ports.findIndex((entry) => entry.port === port);
  const holder = session.context.manifests
    ?.get(project)
    ?.find(({ manifest: { kind, metadata } }) => kind === "Service" && metadata.name === service);
  const name = `Service ${service}${project === session.project ? "" : ` of namespace ${project}`}`;
  const place = holder ? ` (${holder.at.in("spec", "type").where})` : "";
  return [
    `${at.in("spec", "ports", index).where}: Service ${manifest.metadata.name} cannot have host port ${port},`,
    service ? `which ${name}${place} has.` : "which the edge needs for Ingresses and domains.",
    `It is on host port ${manifest.spec.ports[index]?.nodePort} instead, and pods reach it as usual.`,
    "Add `nodePort: NUMBER` to that port to choose the number,",
    service
      ? `or apply ${service} with \`type: NodePort\` and this one again to move port ${port} here.`
      : `or name the Service in an Ingress to serve it on port ${port}.`,
  ].join(" ");
}
