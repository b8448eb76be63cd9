// What Kubernetes' shapes of several kinds share.

import { COMPOSE_LABEL, type Labels, type Manifest, manifestOf, podOf, type Workload } from "#model";
import { hider, mapStrings, sensitiveValues } from "#secrets/sensitive";

export interface Condition {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason?: string;
  readonly message?: string;
}

export const condition = (type: string, holds: boolean, reason?: string, message?: string): Condition => ({
  type,
  status: holds ? "True" : "False",
  reason,
  message,
});

/** An object as Kubernetes' API gives it. */
export interface Resource extends Manifest {
  readonly metadata: Manifest["metadata"] & {
    readonly uid?: string;
    readonly generation?: number;
    readonly creationTimestamp?: string;
    readonly ownerReferences?: readonly object[];
  };
  readonly status?: { readonly conditions?: readonly Condition[]; readonly [field: string]: unknown };
}

/** Kubernetes' times have whole seconds, and jq's `fromdate` reads no others. */
export const timestamp = (iso: string): string => iso.replace(/\.\d+Z$/, "Z");

export const ownedBy = (apiVersion: string, kind: string, name: string): object[] => [
  { apiVersion, kind, name, controller: true },
];

export const withoutSecrets = <T>(workload: Workload, data: T): T =>
  mapStrings(data, hider(sensitiveValues({ workload })));

/** The labels that `-l` finds a service's replicas by. `set` is the name of their replica set. */
export function replicaLabels(service: string, workload: Workload | undefined, set?: string): Labels {
  const pod = podOf(workload);
  if (pod) {
    const hashed = set && manifestOf(workload)?.kind === "Deployment";
    return { ...pod.labels, ...(hashed && { "pod-template-hash": set.slice(service.length + 1) }) };
  }
  return { ...(workload && withoutSecrets(workload, workload.definition.labels)), [COMPOSE_LABEL.service]: service };
}
