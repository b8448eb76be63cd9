// Every field of an Ingress: honoured, ignored or refused.

import { manifestSchema } from "#sources/kubernetes/metadata";
import { dnsLabel, objectName, portNumber, portOrName } from "#sources/kubernetes/pod/schema";
import { list, object, oneOf, refused, type Shape, text } from "#sources/kubernetes/shape";
import { isHostName } from "#traffic/edge/sites";

const host: Shape<string> = (at) =>
  text(at) === "" || isHostName(text(at).replace(/^\*\./, "any."))
    ? text(at)
    : at.refuse("must be a host name in lower case, such as shop.example.com or *.example.com, with no port.");

const backend = object(
  {
    service: object({ name: dnsLabel, port: object({ name: text, number: portNumber }) }, "name", "port"),
    resource: refused("requests can only go to a Service"),
  },
  "service",
);

export type IngressBackend = ReturnType<typeof backend>;

const betaFields = object({ serviceName: dnsLabel, servicePort: portOrName }, "serviceName", "servicePort");

const betaBackend: Shape<IngressBackend> = (at) => {
  const { serviceName: name, servicePort: port } = betaFields(at);
  return { service: { name, port: typeof port === "number" ? { number: port } : { name: port } } };
};

const PATH_TYPES = ["Prefix", "Exact", "ImplementationSpecific"] as const;

export interface IngressPath {
  readonly path?: string;
  readonly pathType?: (typeof PATH_TYPES)[number];
  readonly backend: IngressBackend;
}

type Rules = readonly { readonly host?: string; readonly http?: { readonly paths: readonly IngressPath[] } }[];

function rules(backend: Shape<IngressBackend>): Shape<Rules> {
  const path = object({ path: text, pathType: oneOf(PATH_TYPES), backend }, "backend");
  return list(object({ host, http: object({ paths: list(path) }, "paths") }));
}

const SPEC_FIELDS = {
  ingressClassName: text,
  tls: list(object({ hosts: list(host), secretName: (at) => (text(at) ? objectName(at) : undefined) })),
};

const spec = object({ ...SPEC_FIELDS, defaultBackend: backend, rules: rules(backend) });
const current = manifestSchema("Ingress", { spec }, "spec");

const betaSpec = object({ ...SPEC_FIELDS, backend: betaBackend, rules: rules(betaBackend) });
const beta = manifestSchema("Ingress", { spec: betaSpec }, "spec");

export type IngressManifest = ReturnType<typeof current>;

export const INGRESS_VERSIONS = ["networking.k8s.io/v1", "networking.k8s.io/v1beta1", "extensions/v1beta1"] as const;

/** A beta is converted, as a cluster would. */
export const ingressSchema: Shape<IngressManifest> = (at) => {
  if (!String(at.in("apiVersion").value).endsWith("beta1")) return current(at);
  const {
    spec: { backend: defaultBackend, ...spec },
    ...head
  } = beta(at);
  return { ...head, apiVersion: INGRESS_VERSIONS[0], spec: { ...spec, defaultBackend } };
};
