// A service in the shape of a Kubernetes Deployment.

import { currentWorkload, isLive } from "#model";
import { resolveLimits } from "#plan/policy";
import { describeStatus } from "../status.ts";
import { type SurveyedService, shownManifest } from "../survey.ts";
import type { DeploymentView } from "./deployment-text.ts";
import { type Condition, condition, type Resource, replicaLabels, timestamp } from "./resources.ts";

/** With no ready replica it is never available, though Kubernetes' sum would allow that. */
function availability({ desired, ready }: DeploymentView, { record }: SurveyedService): Condition {
  const limits = currentWorkload(record)?.strategy.limits;
  const spare = limits && limits.maxUnavailable !== "100%" ? resolveLimits(limits, desired).unavailable : 0;
  const holds = ready >= Math.max(desired - spare, Math.min(desired, 1));
  return condition("Available", holds, holds ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable");
}

/** Kubernetes has one reason for a rollout that failed, and tools look for that. */
const PROGRESS: Readonly<Record<DeploymentView["state"], readonly [status: Condition["status"], reason: string]>> = {
  rolling: ["True", "ReplicaSetUpdated"],
  complete: ["True", "NewReplicaSetAvailable"],
  degraded: ["True", "NewReplicaSetAvailable"],
  unmanaged: ["True", "NewReplicaSetAvailable"],
  paused: ["Unknown", "DeploymentPaused"],
  failed: ["False", "ProgressDeadlineExceeded"],
  "rolled-back": ["False", "ProgressDeadlineExceeded"],
  interrupted: ["False", "ProgressDeadlineExceeded"],
};

export function deploymentResource(namespace: string, view: DeploymentView, service: SurveyedService): Resource {
  const { name, desired, ready, revision, image } = view;
  const { record, replicas, status } = service;
  const { metadata, ...manifest } = (record && shownManifest(namespace, record)) ?? {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace, labels: replicaLabels(name, currentWorkload(record)) },
    spec: { replicas: desired, template: { spec: { containers: [{ name, image }] } } },
  };
  const [progresses, reason] = PROGRESS[view.paused ? "paused" : view.state];
  return {
    apiVersion: manifest.apiVersion,
    kind: manifest.kind,
    metadata: { ...metadata, generation: revision, creationTimestamp: timestamp(view.created) },
    spec: manifest.spec,
    status: {
      observedGeneration: revision,
      replicas: replicas.filter(isLive).length,
      updatedReplicas: view.upToDate,
      readyReplicas: ready,
      availableReplicas: ready,
      unavailableReplicas: ready < desired ? desired - ready : undefined,
      conditions: [
        availability(view, service),
        { type: "Progressing", status: progresses, reason, message: status && describeStatus(status) },
      ],
    },
  };
}
