// A replica set is the replicas of one configuration of a deployment.

import { isLive, isReady, setName, setNameOf } from "#model";
import { unique } from "#util";
import { AGE, fields, NAME, nameAndLabels, tableOf } from "../layout.ts";
import { iso, ofKind, type SurveyedService, type Viewer } from "../survey.ts";
import { containersText, IMAGE_COLUMNS, type ReplicaGroupView, templateView } from "./containers.ts";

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

export const REPLICA_SETS: Viewer<ReplicaSetView> = {
  list: (survey) => ofKind(survey, "Deployment").flatMap(replicaSetViews),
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
