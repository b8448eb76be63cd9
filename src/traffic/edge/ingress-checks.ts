// What is refused of an Ingress for its surroundings: its Services and Secrets, the host's ports. Pure.

import { COMPOSE_LABEL, fixedPorts, gatewayFor, objectKey, type Spot, serviceNameOf } from "#model";
import { checkAll, checkEach } from "#sources/kubernetes/faults";
import { isProblem } from "#util";
import { namesToCover } from "./credentials.ts";
import type { WorkloadLookup } from "./ingress.ts";
import { ANY_HOST } from "./layout.ts";
import { certificatesIn, keyPairIn } from "./pem.ts";
import { type EdgeFacts, edgePortIn, lastingHolders, spotOf } from "./plan.ts";
import type { Site } from "./sites.ts";
import { isWildcard } from "./table.ts";

export const IGNORE_VARIABLE = "ORCHESTRATE_INGRESS";
export const IGNORE_HINT = `To apply the rest without Ingresses, set ${IGNORE_VARIABLE}=ignore.`;

function secretSpot({ project, applied }: EdgeFacts, site: Site): Spot | undefined {
  const secret = site.project === project && site.ingress?.tls?.secret;
  return secret ? applied?.[objectKey("Secret", secret)] : undefined;
}

/** The rules whose Ingress or certificate the command applies. */
export const appliedSites = (facts: EdgeFacts): Site[] =>
  (facts.ingresses ?? []).filter((site) => spotOf(facts, site) ?? secretSpot(facts, site));

/** A Service that does not exist may come later, as in Kubernetes. */
function checkBackend({ service, port, ingress }: Site, at: Spot, workloadOf: WorkloadLookup): void {
  const workload = workloadOf(service);
  const backend = at.in(...(ingress?.backendField ?? []));
  if (workload && !gatewayFor(workload))
    backend.refuse(
      `is ${ingress?.service}, which is headless, and so has no gateway to take requests.`,
      "Add a Service with the same selector and without `clusterIP: None`, and name that one.",
    );
  if (workload && !port)
    backend.refuse(`names port ${ingress?.port}, which Service ${ingress?.service} does not have.`);
}

function checkSecrets({ certificate, acmeRoot, secrets = {}, ingress }: Site, at: Spot): void {
  const { host = "", tls, acme } = ingress ?? {};
  if (!tls) return;
  if (!certificate && isWildcard(host))
    at.refuse(
      `needs a Secret with a certificate for ${host === ANY_HOST ? "any host" : host}: one is only ordered for a host that is named in full.`,
      "Name the hosts, or apply a Secret of type kubernetes.io/tls and give it as secretName.",
    );
  if (acme?.root && !acmeRoot) at.refuse(`needs Secret ${acme.root}, with the ACME server's root as ca.crt.`);
  try {
    if (certificate) keyPairIn(`Secret ${certificate}`, secrets[certificate] ?? "", namesToCover(host));
    if (acmeRoot) certificatesIn(`Secret ${acmeRoot}`, secrets[acmeRoot] ?? "");
  } catch (error) {
    if (!isProblem(error, "refused")) throw error;
    at.refuse(`cannot be used. ${error.message}`, "tls.crt has the certificate and its chain, and tls.key its key.");
  }
}

export function checkIngresses(facts: EdgeFacts, workloadOf: WorkloadLookup): void {
  checkEach(appliedSites(facts), (site) => {
    const at = spotOf(facts, site);
    const secrets = at?.in(...(site.ingress?.tls?.field ?? [])) ?? secretSpot(facts, site);
    checkAll(
      () => at && checkBackend(site, at, workloadOf),
      () => secrets && checkSecrets(site, secrets),
    );
  });
}

/** What has the ports serves a live site, so an Ingress never takes them from it. */
export function refuseIngressOnHeldPorts(facts: EdgeFacts): void {
  const at: Spot | undefined = appliedSites(facts).flatMap((site) => spotOf(facts, site)?.in("kind") ?? [])[0];
  const [holder] = lastingHolders(facts);
  const rival = facts.goals.find(({ workload, count }) => count > 0 && edgePortIn(fixedPorts(workload.definition)));
  if (!at || !(holder || rival)) return;
  const port = edgePortIn(holder?.ports ?? fixedPorts(rival?.workload.definition ?? {}));
  const project = holder ? holder.project : facts.project;
  const service = serviceNameOf(holder?.labels[COMPOSE_LABEL.service] ?? rival?.workload.name ?? "") ?? "";
  const needs = "is Ingress, which needs the host's ports 80 and 443";
  const name = holder ? `container ${holder.name}` : `a pod of ${rival?.workload.name}`;
  if (!service)
    at.refuse(`${needs}, and ${name} has port ${port}. Nothing was changed.`, `Free the port. ${IGNORE_HINT}`);
  const where =
    project === facts.project ? facts.applied?.[objectKey("Service", service)]?.in("spec", "type").where : "";
  at.refuse(
    `${needs}, and Service ${service} of namespace ${project}${where ? ` (${where})` : ""} has port ${port}. Nothing was changed.`,
    [
      "To hand the port over, with a short gap, apply that Service with `type: ClusterIP`.",
      `Or run \`docker orchestrate delete service ${service} -n ${project}\` and apply the Ingress: that Service then gets a node port when it is applied again.`,
      IGNORE_HINT,
    ].join("\n"),
  );
}
