// A replica set is the replicas of one configuration of a deployment.

import { currentWorkload, isLive, isReady, podOf, setName, setNameOf } from "#model";
import { podTemplateOf } from "#sources/kubernetes/pod/template";
import { unique } from "#util";
import { AGE, fields, NAME, nameAndLabels, tableOf } from "../layout.ts";
import { iso, ofKind, type SurveyedService, type Viewer } from "../survey.ts";
import { containersText, IMAGE_COLUMNS, type ReplicaGroupView, templateView } from "./containers.ts";
import { ownedBy, type Resource, replicaLabels, timestamp, withoutSecrets } from "./resources.ts";

export interface ReplicaSetView extends ReplicaGroupView {
  readonly deployment: string;
  readonly current: number;
  readonly revisions: readonly number[];
}

export function replicaSetViews({ name: deployment, record, replicas, status }: SurveyedService): ReplicaSetView[] {
  const revisions = record?.revisions ?? [];
  const names = unique([
    ...revisions.map(({ pinned }) => setName(deployment, pinned)),
    ...replicas.map((replica) => setNameOf(replica, record)),
  ]);
  return names.map((name) => {
    const own = revisions.filter(({ pinned }) => setName(deployment, pinned) === name);
    const members = replicas.filter((replica) => setNameOf(replica, record) === name);
    const current = members.filter(isLive).length;
    const wanted = own.some(({ number }) => number === record?.current);
    // While a rollout is paused or has failed, each set is meant to stay as it is.
    const desired =
      status && ["complete", "degraded", "rolling"].includes(status.state) ? (wanted ? status.desired : 0) : current;
    return {
      name,
      deployment,
      desired,
      current,
      ready: members.filter(isReady).length,
      ...templateView(own[0]?.workload),
      revisions: own.map(({ number }) => number),
      image: own[0]?.workload.image ?? members[0]?.image ?? "",
      created: own[0]?.time ?? iso(members[0]?.createdAt ?? 0),
    };
  });
}

function withResource(namespace: string, set: ReplicaSetView, { record }: SurveyedService): ReplicaSetView {
  const { name, deployment, desired, current, ready, revisions } = set;
  const workload = record?.revisions.find(({ number }) => number === revisions[0])?.workload;
  const labels = replicaLabels(deployment, workload, name);
  const stated = podTemplateOf(workload);
  const template = workload && stated && withoutSecrets(workload, stated);
  const resource: Resource = {
    apiVersion: "apps/v1",
    kind: "ReplicaSet",
    metadata: {
      name,
      namespace,
      creationTimestamp: timestamp(set.created),
      labels,
      annotations: { "deployment.kubernetes.io/revision": String(revisions.at(-1) ?? 0) },
      ownerReferences: ownedBy("apps/v1", "Deployment", deployment),
    },
    spec: {
      replicas: desired,
      selector: { matchLabels: labels },
      template: template && { ...template, metadata: { ...template.metadata, labels } },
    },
    status: { replicas: current, readyReplicas: ready, availableReplicas: ready },
  };
  return { ...set, [podOf(currentWorkload(record)) ? "manifest" : "resource"]: resource };
}

export const REPLICA_SETS: Viewer<ReplicaSetView> = {
  list: (survey) =>
    ofKind(survey, "Deployment").flatMap((service) =>
      replicaSetViews(service).map((set) => withResource(survey.session.project, set, service)),
    ),
  table: tableOf<ReplicaSetView>([
    NAME,
    ["DESIRED", ({ desired }) => desired],
    ["CURRENT", ({ current }) => current],
    ["READY", ({ ready }) => ready],
    AGE,
    ...IMAGE_COLUMNS,
    ["REVISIONS", ({ revisions }) => revisions.join(",") || undefined, "wide"],
  ]),
  describe: (set) => ({
    text: [
      fields([
        ...nameAndLabels(set),
        ["Controlled By", `Deployment/${set.deployment}`],
        ["Replicas", `${set.current} current / ${set.desired} desired`],
      ]),
      set.containers ? containersText(set.containers) : fields([["Image", set.image]]),
    ].join("\n"),
  }),
};
