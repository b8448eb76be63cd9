// Every field of the kinds that we run.
import { omit } from "#util/data";
import { dnsLabel, objectName, podSpec, portNumber, portOrName } from "./pod/schema.ts";
import { quantity } from "./quantity.ts";
import {
  clusterOnly,
  flag,
  generated,
  ignored,
  list,
  matching,
  numberOr,
  object,
  oneOf,
  refused,
  type Shape,
  text,
  textMap,
  whole,
} from "./shape.ts";

const MOST_REPLICAS = 10_000;

/** kubectl's copy of the whole object would carry a Secret's values. */
const annotations: Shape<Readonly<Record<string, string>> | undefined> = (at) => {
  const own = omit(
    textMap()(at),
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
  );
  return Object.keys(own).length > 0 ? own : undefined;
};
const labels = textMap(/^([a-z0-9.-]+\/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$/);

const metadata = {
  name: objectName,
  namespace: dnsLabel,
  labels,
  annotations,
  generateName: refused("give it a name"),
  ...{ uid: generated, resourceVersion: generated, generation: generated, selfLink: generated },
  ...{ creationTimestamp: generated, managedFields: generated },
  ...clusterOnly("ownerReferences", "finalizers", "deletionTimestamp", "deletionGracePeriodSeconds"),
};
const head = { apiVersion: text, metadata: object(metadata, "name"), status: generated };
const HEAD = ["apiVersion", "kind", "metadata"] as const;

const limit = numberOr(whole(), matching(/^\d+%$/, "a whole number without quotes, or a percentage such as 25%"));
const selector = object({
  matchLabels: labels,
  matchExpressions: list(
    object(
      { key: text, operator: oneOf(["In", "NotIn", "Exists", "DoesNotExist"]), values: list(text) },
      "key",
      "operator",
    ),
  ),
});

export const deployment = object(
  {
    ...head,
    kind: oneOf(["Deployment"]),
    spec: object(
      {
        replicas: whole(0, MOST_REPLICAS),
        selector,
        strategy: object({
          type: oneOf(["RollingUpdate", "Recreate"]),
          rollingUpdate: object({ maxSurge: limit, maxUnavailable: limit }),
        }),
        minReadySeconds: whole(),
        progressDeadlineSeconds: whole(1),
        revisionHistoryLimit: whole(),
        paused: flag,
        rollbackTo: refused("use `docker orchestrate rollout undo`"),
        template: object({ metadata: object({ ...metadata, name: text }), spec: podSpec }, "spec"),
      },
      "template",
    ),
  },
  ...HEAD,
  "spec",
);

const ONLY_TCP = "the gateway carries only TCP";

export const service = object(
  {
    ...head,
    kind: oneOf(["Service"]),
    metadata: object({ ...metadata, name: dnsLabel }, "name"),
    spec: object(
      {
        type: oneOf(["ClusterIP", "NodePort", "LoadBalancer"], { ExternalName: "Docker's DNS has no such aliases" }),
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
        clusterIP: ignored("clusterIP: a Service's name resolves to its gateway, whose address the engine picks"),
        externalIPs: refused("use type NodePort or LoadBalancer"),
        externalName: refused("Docker's DNS has no such aliases"),
        loadBalancerIP: refused("the port would be open on every address of the host", ""),
        loadBalancerSourceRanges: refused("the port would be open to every client"),
        sessionAffinity: refused("requests go to each pod in turn", "None"),
        publishNotReadyAddresses: refused("a rollout sends traffic only to ready pods", false),
        externalTrafficPolicy: ignored("externalTrafficPolicy", "Cluster"),
        internalTrafficPolicy: ignored("internalTrafficPolicy", "Cluster"),
        ipFamilyPolicy: ignored("ipFamilyPolicy", "SingleStack"),
        ...clusterOnly("clusterIPs", "ipFamilies", "sessionAffinityConfig", "healthCheckNodePort"),
        ...clusterOnly("allocateLoadBalancerNodePorts", "loadBalancerClass", "trafficDistribution"),
      },
      "selector",
      "ports",
    ),
  },
  ...HEAD,
  "spec",
);

const data = textMap(/^(?!\.\.|\.$)[\w.-]{1,253}$/);

export const configMap = object(
  { ...head, kind: oneOf(["ConfigMap"]), data, binaryData: data, immutable: flag },
  ...HEAD,
);

export const secret = object(
  { ...head, kind: oneOf(["Secret"]), type: text, data, stringData: data, immutable: flag },
  ...HEAD,
);

const storage = object({ storage: quantity });
const claimResources: Shape<unknown> = (at) => {
  at.ignore("a claim's size: a volume may fill the host's disk");
  return object({ requests: storage, limits: storage })(at);
};

export const claim = object(
  {
    ...head,
    kind: oneOf(["PersistentVolumeClaim"]),
    spec: object({
      accessModes: list(
        oneOf(["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"], {
          ReadWriteOncePod: "the engine lets any container mount a volume",
        }),
      ),
      resources: claimResources,
      volumeMode: oneOf(["Filesystem"], { Block: "a claim is a folder, not a block device" }),
      volumeName: refused("the claim would get a new, empty volume instead", ""),
      selector: refused("the claim would get a new, empty volume instead"),
      dataSource: refused("the claim would start empty"),
      dataSourceRef: refused("the claim would start empty"),
      ...clusterOnly("storageClassName", "volumeAttributesClassName"),
    }),
  },
  ...HEAD,
  "spec",
);

export type DeploymentManifest = ReturnType<typeof deployment>;
export type ServiceManifest = ReturnType<typeof service>;
export type DataObject = ReturnType<typeof configMap> | ReturnType<typeof secret> | ReturnType<typeof claim>;
