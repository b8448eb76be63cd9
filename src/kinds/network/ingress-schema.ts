// Every field of an Ingress: honoured, ignored or refused.

import { manifestSchema } from "#sources/kubernetes/metadata";
import { dnsLabel, objectName, portNumber } from "#sources/kubernetes/pod/schema";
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

const path = object({ path: text, pathType: oneOf(["Prefix", "Exact", "ImplementationSpecific"]), backend }, "backend");

const spec = object({
  ingressClassName: text,
  defaultBackend: backend,
  tls: list(object({ hosts: list(host), secretName: (at) => (text(at) ? objectName(at) : undefined) })),
  rules: list(object({ host, http: object({ paths: list(path) }, "paths") })),
});

export const ingressSchema = manifestSchema("Ingress", { spec }, "spec");

export type IngressManifest = ReturnType<typeof ingressSchema>;
export type IngressBackend = ReturnType<typeof backend>;
export type IngressPath = ReturnType<typeof path>;
