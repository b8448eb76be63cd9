// What a Kubernetes manifest says and a Compose service cannot. History stores it, so it only refers to secrets.

import { digest, isRecord } from "#util";
import type { Labels, Resources, ServiceDefinition } from "./definition.ts";

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly labels?: Labels;
    readonly annotations?: Labels;
  };
  readonly spec?: object;
}

/** With no host, it is the pod's own address. */
export type Handler =
  | { readonly kind: "exec"; readonly command: readonly string[] }
  | { readonly kind: "tcp"; readonly host?: string; readonly port: number }
  | {
      readonly kind: "http" | "https";
      readonly host?: string;
      readonly port: number;
      readonly path: string;
      readonly headers: readonly string[];
    }
  | { readonly kind: "grpc"; readonly host?: undefined; readonly port: number; readonly service: string }
  | { readonly kind: "sleep"; readonly ms: number };

export interface Probe {
  readonly handler: Handler;
  readonly delayMs: number;
  readonly periodMs: number;
  readonly timeoutMs: number;
  readonly successes: number;
  readonly failures: number;
}

export interface Source {
  readonly kind: "ConfigMap" | "Secret";
  readonly name: string;
  readonly optional: boolean;
}

/** What is known only once a pod is being made. */
export type PodField = "name" | "uid" | "ip" | "node" | "index";

/** In the order in which they apply. Only `text` has its `$(VAR)` expanded. */
export type Variable =
  | { readonly kind: "text" | "literal"; readonly name: string; readonly value: string }
  | { readonly kind: "field"; readonly name: string; readonly field: PodField }
  | { readonly kind: "key"; readonly name: string; readonly source: Source; readonly key: string }
  | { readonly kind: "all"; readonly prefix: string; readonly source: Source };

/** The keys of a ConfigMap or Secret, as files. */
export interface Projection {
  readonly kind: "files";
  readonly source: Source;
  readonly items?: readonly { readonly key: string; readonly path: string; readonly mode?: number }[];
  readonly mode: number;
  readonly group?: number;
}

/** A claim with a `template` is the first pod's. Each further pod has one like it, with its own ordinal. */
export type PodVolume =
  | { readonly kind: "scratch"; readonly memory: boolean; readonly bytes?: number }
  | { readonly kind: "host"; readonly path: string; readonly create: boolean }
  | { readonly kind: "claim"; readonly claim: string; readonly template?: object }
  | Projection;

export interface PodMount {
  readonly volume: string;
  readonly target: string;
  readonly readOnly: boolean;
  readonly subPath?: string;
}

export interface PodContainer {
  readonly name: string;
  /** A sidecar is an init container that keeps running. */
  readonly role: "init" | "sidecar" | "app";
  /** All that Compose can say of it. The fields below are complete, and count where both speak. */
  readonly definition: ServiceDefinition & { readonly image: string };
  readonly command?: readonly string[];
  readonly args?: readonly string[];
  readonly variables: readonly Variable[];
  readonly mounts: readonly PodMount[];
  readonly ports: readonly { readonly name?: string; readonly port: number }[];
  readonly nonRoot: boolean;
  readonly startup?: Probe;
  readonly readiness?: Probe;
  readonly postStart?: Handler;
  readonly preStop?: Handler;
}

export interface Pod {
  /** Tells one template from another. */
  readonly hash: string;
  readonly labels: Labels;
  /** In the order in which they start. The first `app` is the workload's `definition`. */
  readonly containers: readonly PodContainer[];
  readonly volumes: Readonly<Record<string, PodVolume>>;
  readonly sharesProcesses: boolean;
  /** What follows the name of its owner in its own. Without it, the name is made of its replica set's. */
  readonly naming?: { readonly owner: string; readonly suffix: "ordinal" | "random" | "none" };
  /** Its containers may end, and are not started again once they have succeeded. */
  readonly finite?: true;
  /** The headless Service under whose name each pod has one of its own. */
  readonly subdomain?: string;
  readonly deadlineMs: number;
  /** An image with BusyBox, for the sandbox. */
  readonly toolsImage: string;
}

/** The keys that lead to a field of a manifest. */
export type FieldPath = readonly (string | number)[];

/** Where an object, or a field of it, stands in the user's files. */
export interface Spot {
  readonly where: string;
  in(...keys: FieldPath): Spot;
  refuse(complaint: string, hint?: string): never;
}

/** One host and path of an Ingress, with all that its annotations say of it. */
export interface IngressRule {
  /** A name, `*.` and a name, or `*` for every host that has no rule. */
  readonly host: string;
  /** A prefix has no last slash, so that of a whole host is empty. */
  readonly path: string;
  readonly exact?: boolean;
  readonly service: string;
  readonly port: number | string;
  /** The app gets the path without the prefix, or `/` in its place. */
  readonly rewrite?: "strip" | "root";
  /** It is a default backend, and gives way to any rule. */
  readonly fallback?: boolean;
  /** Set if the host is to have a certificate. */
  readonly tls?: { readonly secret?: string; readonly field: FieldPath };
  /** Plain HTTP is answered even where there is a certificate. */
  readonly plain?: boolean;
  /** `root` names a Secret. */
  readonly acme?: { readonly server?: string; readonly email?: string; readonly root?: string };
  readonly field: FieldPath;
  readonly backendField: FieldPath;
}

/** A ConfigMap, Secret, claim, PersistentVolume or Ingress. */
export interface StoredObject extends Manifest {
  readonly created: string;
  /** In base64, by key. */
  readonly values: Readonly<Record<string, string>>;
  readonly type?: string;
  readonly immutable?: boolean;
  readonly routes?: readonly IngressRule[];
}

/** By `KIND/NAME`. */
export type Objects = Readonly<Record<string, StoredObject>>;

export const hasIngress = (objects: Objects = {}): boolean => Object.values(objects).some(({ routes }) => routes);

export const POD_HASH_PREFIX = "pod-";

export const objectKey = (kind: string, name: string): string => `${kind}/${name}`;

/** The name under which Docker's DNS lists a deployment's pods. No Service can have it. */
export const podsDnsName = (deployment: string): string => `${deployment.replaceAll(".", "_").slice(-58)}_pods`;

/** The workload that carries a Service. No Deployment can have its name. */
export const serviceWorkloadName = (service: string): string => `${service}_service`;

/** The Service that a workload of that name carries. */
export const serviceNameOf = (workload: string): string | undefined => /^(.+)_service$/.exec(workload)?.[1];

/** A Service's names in DNS. */
export const serviceDnsNames = (service: string, namespace: string): string[] =>
  ["", `.${namespace}`, `.${namespace}.svc`, `.${namespace}.svc.cluster.local`].map((suffix) => service + suffix);

export const claimVolumeName = (namespace: string, claim: string): string => `${namespace}_${claim}`;

export const mainOf = ({ containers }: Pick<Pod, "containers">): PodContainer =>
  containers.find(({ role }) => role === "app") as PodContainer;

export const selects = (selector: Labels, labels: Labels): boolean =>
  Object.entries(selector).every(([key, value]) => labels[key] === value);

export const usesOwnAddress = ({ containers }: Pick<Pod, "containers">): boolean =>
  containers.some(({ variables }) => variables.some((entry) => entry.kind === "field" && entry.field === "ip"));

export const sourcesOf = ({ containers, volumes }: Pod): Source[] =>
  [...containers.flatMap(({ variables }) => variables), ...Object.values(volumes)].flatMap((user) =>
    "source" in user ? user.source : [],
  );

/** The readiness probes that the sandbox makes. */
export const networkProbes = ({ containers }: Pod): Probe[] =>
  containers.flatMap(({ readiness }) => (readiness && "port" in readiness.handler ? readiness : []));

/**
 * The sandbox holds what the containers share, so that any of them can restart. A lone container holds its own network:
 * a restarting engine may start a container before the one whose network it joins, and then gives up on it.
 */
export const joinsSandbox = (pod: Pod): boolean =>
  pod.containers.filter(({ role }) => role !== "init").length > 1 ||
  usesOwnAddress(pod) ||
  Object.values(pod.volumes).some((volume) => volume.kind === "scratch" && volume.memory && pod.containers.length > 1);

/** It also has the tools for HTTP and TCP probes and hooks. */
export const needsSandbox = (pod: Pod): boolean =>
  joinsSandbox(pod) ||
  pod.containers
    .flatMap((each) => [each.startup?.handler, each.readiness?.handler, each.postStart, each.preStop])
    .some((handler) => handler && "port" in handler);

/** The volumes of the claims that are declared for many writers. */
export const sharableVolumes = (namespace: string, objects: Objects): string[] =>
  Object.values(objects)
    .filter(({ spec }) => isRecord(spec) && String(spec.accessModes).includes("ReadWriteMany"))
    .map(({ metadata }) => claimVolumeName(namespace, metadata.name));

export const namespaceNetwork = (namespace: string): Resources["networks"] => ({
  default: { name: `${namespace}_default` },
});

/** The name under which Docker's DNS lists one pod. Its container's name may be too long for that. */
export const podAlias = (pod: string): string => `${pod.slice(-5)}-${digest(pod).slice(0, 8)}_pod`;

/** Where a container has the volume through which its `exec` probe reports. It is ours, and no mount of the user's. */
export const PROBES_PATH = "/.probes";
