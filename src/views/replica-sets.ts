// A replica set is the replicas of one configuration of a deployment.

import { setName, setNameOf } from "#model/identity";
import { isLive, isReady } from "#model/replica";
import { unique } from "#util/data";
import { containersText, imageColumns, type TemplateView, templateView } from "./containers.ts";
import { AGE, columns, fields, NAME, nameAndLabels } from "./layout.ts";
import { iso, type Surveyed, type Viewer } from "./survey.ts";

export interface ReplicaSetView extends TemplateView {
  readonly name: string;
  readonly deployment: string;
  readonly desired: number;
  readonly current: number;
  readonly ready: number;
  readonly revisions: readonly number[];
  readonly image: string;
  readonly created: string;
}

export function replicaSetViews({ name: deployment, record, replicas, status }: Surveyed): ReplicaSetView[] {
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
  list: ({ deployments }) => deployments.flatMap(replicaSetViews),
  table: (items, style) =>
    columns(
      items,
      [
        NAME,
        ["DESIRED", ({ desired }) => desired],
        ["CURRENT", ({ current }) => current],
        ["READY", ({ ready }) => ready],
        AGE,
        ...imageColumns(items),
        ["REVISIONS", ({ revisions }) => revisions.join(",") || undefined, "wide"],
      ],
      style,
    ),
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
