// The sites that a namespace's Ingresses stand for. Pure.

import {
  gatewayFor,
  type IngressRule,
  manifestOf,
  type Objects,
  objectKey,
  serviceWorkloadName,
  type Workload,
} from "#model";
import type { Site } from "./sites.ts";

export type WorkloadLookup = (name: string) => Workload | undefined;

/** The number of the port that a rule names, if the Service has a gateway with that port. */
export function portOf(service: Workload | undefined, wanted: IngressRule["port"]): number | undefined {
  if (!service || !gatewayFor(service)) return undefined;
  const { ports = [] } = (manifestOf(service)?.spec ?? {}) as { ports?: readonly { name?: string; port: number }[] };
  return ports.find(({ name, port }) => name === wanted || port === wanted)?.port;
}

/** Undefined for a Secret that is missing or empty, as one is that waits for cert-manager. */
function secretText(objects: Objects, name: string | undefined, ...keys: string[]): string | undefined {
  const values = name === undefined ? undefined : objects[objectKey("Secret", name)]?.values;
  if (!values || Object.values(values).every((value) => value === "")) return undefined;
  return keys.map((key) => Buffer.from(values[key] ?? "", "base64").toString()).join("\n");
}

/** With no `workloadOf`, a port's number is taken on trust. */
export function ingressSites(project: string, objects: Objects, workloadOf?: WorkloadLookup): Site[] {
  return Object.values(objects).flatMap(({ metadata: { name }, routes = [] }) =>
    routes.map((rule): Site => {
      const { host, path, exact, tls, acme } = rule;
      const service = serviceWorkloadName(rule.service);
      const pair = secretText(objects, tls?.secret, "tls.crt", "tls.key");
      const root = tls && secretText(objects, acme?.root, "ca.crt");
      const [certificate, acmeRoot] = [pair && tls?.secret, root && `${acme?.root} (ca.crt)`];
      return {
        ...{ project, service, gateway: service, certificate, acmeRoot },
        domains: [{ host, path, ...(exact && { exact }), ...(!tls && { httpOnly: true }) }],
        port: (workloadOf ? portOf(workloadOf(service), rule.port) : Number(rule.port)) || 0,
        acmeServer: acme?.server,
        acmeEmail: acme?.email,
        ingress: { ...rule, name },
        secrets: { ...(certificate && { [certificate]: pair ?? "" }), ...(acmeRoot && { [acmeRoot]: root ?? "" }) },
      };
    }),
  );
}
