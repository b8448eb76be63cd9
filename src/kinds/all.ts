// Every kind that the commands know. CONTRIBUTING.md says how to add one.

import { goalOf, type Workload } from "#model";
import type { ChangeRequest, Session } from "#session";
import type { Located } from "#sources/kubernetes/place";
import { EVENTS } from "#views/objects/events";
import { NAMESPACES } from "#views/objects/namespaces";
import { REPLICA_SETS } from "#views/objects/replica-sets";
import { COMPOSE_WORKLOAD } from "./compose/service.ts";
import { type Kind, type ManifestKind, type ObjectRef, objectRef, type WorkloadKind } from "./kind.ts";
import { INGRESS } from "./network/ingress.ts";
import { SERVICE, SERVICE_WORKLOAD } from "./network/service.ts";
import { CLAIM } from "./stored/claim.ts";
import { CONFIG_MAP } from "./stored/config-map.ts";
import { PERSISTENT_VOLUME } from "./stored/persistent-volume.ts";
import { SECRET } from "./stored/secret.ts";
import { DAEMON_SET, DAEMON_SET_WORKLOAD } from "./workloads/daemon-set.ts";
import { DEPLOYMENT, DEPLOYMENT_WORKLOAD } from "./workloads/deployment.ts";
import { JOB, JOB_WORKLOAD } from "./workloads/job.ts";
import { POD, POD_WORKLOAD } from "./workloads/pod.ts";
import { STATEFUL_SET, STATEFUL_SET_WORKLOAD } from "./workloads/stateful-set.ts";

export { POD };

const REPLICA_SET: Kind = {
  name: "ReplicaSet",
  plural: "replicasets",
  group: "apps",
  spellings: /^(replicasets?|rs)(\.apps)?$/i,
  viewer: REPLICA_SETS,
};

const EVENT: Kind = { name: "Event", plural: "events", spellings: /^(events?|ev)$/i, viewer: EVENTS };

export const NAMESPACE: Kind = {
  name: "Namespace",
  plural: "namespaces",
  spellings: /^(namespaces?|ns)$/i,
  viewer: NAMESPACES,
};

/** What `get all` lists. */
export const RUNNING_KINDS: readonly Kind[] = [DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB, POD, SERVICE];

/** In the order in which `apply` handles them. */
export const KINDS: readonly Kind[] = [
  ...RUNNING_KINDS,
  CONFIG_MAP,
  SECRET,
  CLAIM,
  PERSISTENT_VOLUME,
  INGRESS,
  EVENT,
  NAMESPACE,
];

export const kindOf = (word: string): Kind | undefined => KINDS.find(({ spellings }) => spellings.test(word));

const kindNamed = (name: string): Kind | undefined => KINDS.find((kind) => kind.name === name);

export const manifestKind = (name: string): ManifestKind | undefined => kindNamed(name)?.manifest;

/** Pairs each object with its kind. */
export const withKinds = (objects: readonly Located[]): (Located & ObjectRef)[] =>
  objects.flatMap((object) => {
    const kind = kindNamed(object.manifest.kind);
    return kind ? { ...object, ...objectRef(kind, object.manifest.metadata.name) } : [];
  });

const WORKLOAD_KINDS: Readonly<Record<Workload["kind"], WorkloadKind>> = {
  Compose: COMPOSE_WORKLOAD,
  Deployment: DEPLOYMENT_WORKLOAD,
  StatefulSet: STATEFUL_SET_WORKLOAD,
  DaemonSet: DAEMON_SET_WORKLOAD,
  Job: JOB_WORKLOAD,
  Pod: POD_WORKLOAD,
  Service: SERVICE_WORKLOAD,
};

/** A service that history does not know can only be a Compose file's. */
export const workloadKind = (workload: Workload | undefined): WorkloadKind =>
  WORKLOAD_KINDS[workload?.kind ?? "Compose"];

/** Adds the objects that the request affects without naming them. */
export function withFollowingObjects(session: Session, request: ChangeRequest): ChangeRequest {
  const added = KINDS.flatMap(({ manifest }) => manifest?.following?.(session, request) ?? []);
  return {
    ...request,
    goals: [...request.goals, ...added],
    stamp: (name) => (goalOf(request, name) && request.stamp?.(name)) || {},
  };
}
