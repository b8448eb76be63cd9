// Every field of a Service: honoured, ignored or refused.

import { labels, METADATA_FIELDS, manifestSchema } from "#sources/kubernetes/metadata";
import type { Place } from "#sources/kubernetes/place";
import { dnsLabel, portNumber, portOrName } from "#sources/kubernetes/pod/schema";
import { clusterOnly, flag, ignored, list, object, oneOf, refused, text, whole } from "#sources/kubernetes/shape";

export const SERVICE_TYPES = ["ClusterIP", "NodePort", "LoadBalancer"] as const;

const ONLY_TCP = "the gateway carries only TCP";

const statedSpec = object(
  {
    type: oneOf(SERVICE_TYPES, { ExternalName: "Docker's DNS has no such aliases" }),
    selector: labels,
    ports: list(
      object(
        {
          name: text,
          port: portNumber,
          targetPort: portOrName,
          nodePort: whole(0, 65535),
          protocol: oneOf(["TCP"], { UDP: ONLY_TCP, SCTP: ONLY_TCP }),
          appProtocol: text,
        },
        "port",
      ),
    ),
    clusterIP: ignored("clusterIP: a Service's name resolves to its gateway, whose address the engine picks", "None"),
    externalIPs: refused("use type NodePort or LoadBalancer"),
    externalName: refused("Docker's DNS has no such aliases"),
    loadBalancerIP: refused("the port would be open on every address of the host", ""),
    loadBalancerSourceRanges: refused("the port would be open to every client"),
    sessionAffinity: oneOf(["None", "ClientIP"]),
    publishNotReadyAddresses: flag,
    externalTrafficPolicy: ignored("externalTrafficPolicy", "Cluster"),
    internalTrafficPolicy: ignored("internalTrafficPolicy", "Cluster"),
    ipFamilyPolicy: ignored("ipFamilyPolicy", "SingleStack"),
    ...clusterOnly("clusterIPs", "ipFamilies", "sessionAffinityConfig", "healthCheckNodePort"),
    ...clusterOnly("allocateLoadBalancerNodePorts", "loadBalancerClass", "trafficDistribution"),
  },
  "selector",
);

/** A headless Service needs no port. */
const serviceSpec = (
  at: Place,
): ReturnType<typeof statedSpec> & Required<Pick<ReturnType<typeof statedSpec>, "ports">> => ({
  ports: [],
  ...statedSpec(at),
});

const serviceMetadata = object({ ...METADATA_FIELDS, name: dnsLabel }, "name");
export const serviceSchema = manifestSchema("Service", { metadata: serviceMetadata, spec: serviceSpec }, "spec");

export type ServiceManifest = ReturnType<typeof serviceSchema>;
