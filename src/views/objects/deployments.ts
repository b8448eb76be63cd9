// A deployment is a Compose service or a Kubernetes Deployment.

import { currentWorkload, DEFAULT_MONITOR_MS, isAnonymous, isLive, isReady, manifestOf, privateData } from "#model";
import { sharedSources } from "#plan/data/writers";
import { capacityOf, choosePolicy } from "#plan/policy";
import { hider, mapStrings, sensitiveValues } from "#secrets/sensitive";
import { ownerSpecOf } from "#sources/kubernetes/pod/template";
import { revisionViews } from "../history.ts";
import { AGE, NAME, tableOf } from "../layout.ts";
import { iso, ofKind, type Survey, type SurveyedService, shownManifest, type Viewer } from "../survey.ts";
import { IMAGE_COLUMNS, templateView } from "./containers.ts";
import type { DeploymentDescription, DeploymentView, StrategyView } from "./deployment-text.ts";
import { kubectlText, serviceText } from "./deployment-text.ts";
import { replicaSetViews } from "./replica-sets.ts";

function deploymentView(project: string, { name, record, replicas, status }: SurveyedService): DeploymentView {
  const live = replicas.filter(isLive).length;
  const workload = currentWorkload(record);
  return {
    ...templateView(workload),
    labels: manifestOf(workload)?.metadata.labels,
    manifest: record && shownManifest(project, record),
    name,
    desired: status?.desired ?? live,
    ready: replicas.filter(isReady).length,
    upToDate: status?.updated ?? live,
    state: status?.state ?? "unmanaged",
    paused: Boolean(record?.paused),
    revision: record?.current,
    image: workload?.image ?? replicas[0]?.image ?? "",
    created: record?.revisions[0]?.time ?? iso(replicas[0]?.createdAt ?? 0),
  };
}

function strategyView(
  { record, replicas }: SurveyedService,
  { session, deployments }: Survey,
): StrategyView | undefined {
  const { history } = session.store;
  const workload = currentWorkload(record);
  if (!record || !workload || workload.oneShot) return undefined;
  const count = Math.min(record.count, capacityOf(workload, record.count));
  const imageVolumes = replicas.flatMap(({ mounts }) => mounts.filter(isAnonymous).map(({ target }) => target));
  const shared = sharedSources({ workload }, { history, replicas: deployments.flatMap((service) => service.replicas) });
  const { policy, order, notes } = choosePolicy(workload, {
    count,
    data: privateData({ workload, count, shared }, imageVolumes),
  });
  const { onFailure, maxFailureRatio, update } = workload.strategy;
  return {
    order,
    maxSurge: policy.surge,
    maxUnavailable: policy.unavailable,
    delayMs: policy.delayMs,
    monitorMs: update.monitorMs ?? DEFAULT_MONITOR_MS,
    onFailure,
    maxFailureRatio,
    historyLimit: workload.historyLimit,
    notes,
  };
}

/** A description is for reading, so its manifest need not be fit to apply. */
function withoutSecrets(view: DeploymentView, { record }: SurveyedService): DeploymentView {
  const workload = currentWorkload(record);
  if (!workload || !view.manifest) return view;
  const hide = hider(sensitiveValues({ workload }));
  const { metadata, spec } = view.manifest;
  const annotations = mapStrings(metadata.annotations, hide);
  return {
    ...view,
    manifest: { ...view.manifest, metadata: { ...metadata, annotations }, spec: mapStrings(spec, hide) },
  };
}

function description(view: DeploymentView, survey: Survey): DeploymentDescription {
  const { session, deployments } = survey;
  const service = deployments.find(({ name }) => name === view.name) ?? { name: view.name, replicas: [] };
  const { record, replicas, status } = service;
  return {
    kind: "deployment",
    project: session.project,
    ...withoutSecrets(view, service),
    limits: currentWorkload(record)?.strategy.limits,
    strategy: strategyView(service, survey),
    replicaSets: replicaSetViews(service),
    revisions: record ? revisionViews(session, record, replicas, status?.state === "interrupted") : [],
    events: (record?.events ?? []).map((event) => ({ ...event, text: session.context.concealer.own(event.text) })),
  };
}

export const DEPLOYMENTS: Viewer<DeploymentView> = {
  list: (survey) => ofKind(survey, "Deployment").map((service) => deploymentView(survey.session.project, service)),
  table: tableOf<DeploymentView>([
    NAME,
    ["READY", ({ ready, desired }) => `${ready}/${desired}`],
    ["UP-TO-DATE", ({ upToDate }) => upToDate],
    ["AVAILABLE", ({ ready }) => ready],
    AGE,
    ...IMAGE_COLUMNS,
    ["REVISION", ({ revision }) => revision, "wide"],
    ["STATE", ({ state, paused }) => (paused ? "paused" : state), "wide"],
  ]),
  describe(view, survey) {
    const found = description(view, survey);
    const { manifest, events } = found;
    return {
      data: { ...found, events: events.map(({ time, text }) => ({ time, text })) },
      text: manifest ? kubectlText(found, ownerSpecOf({ manifest })) : serviceText(found),
    };
  },
};
