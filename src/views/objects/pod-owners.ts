// StatefulSets, DaemonSets and Jobs, as `get` and `describe` show them.

import type { PodWorkload, Replica, ServiceRecord } from "#model";
import { currentRevision, hasPods, isLive, isReady, runs, setName, setNameOf } from "#model";
import { hasFinished } from "#plan/service";
import { revisionTable, revisionViews } from "../history.ts";
import {
  AGE,
  type Column,
  type Field,
  fields,
  labelsText,
  NAME,
  nameAndLabels,
  section,
  several,
  tableOf,
} from "../layout.ts";
import { type Item, ofKind, type SurveyedService, shownManifest, type Viewer } from "../survey.ts";
import { containersText, IMAGE_COLUMNS, type ReplicaGroupView, templateView } from "./containers.ts";
import { kubectlEventTable } from "./deployment-text.ts";
import { withoutSecrets } from "./resources.ts";

interface Owner extends SurveyedService {
  readonly record: ServiceRecord;
  readonly workload: PodWorkload;
  readonly live: readonly Replica[];
  /** Those of the wanted revision. */
  readonly updated: readonly Replica[];
  readonly revisionName: string;
}

interface OwnerView<Status> extends Item, ReplicaGroupView {
  readonly owner: Owner;
  readonly status: Status;
}

function ownerOf(service: SurveyedService): Owner[] {
  const { name, record, replicas } = service;
  const { workload, pinned } = currentRevision(record) ?? {};
  if (!record || !pinned || !hasPods(workload)) return [];
  const updated = replicas.filter((one) => runs(one, pinned));
  return [
    { ...service, record, workload, updated, live: replicas.filter(isLive), revisionName: setName(name, pinned) },
  ];
}

/** `statusOf` gives the object's `status`, in Kubernetes' shape. */
function ownerViewer<Status extends object>(
  kind: string,
  statusOf: (owner: Owner) => Status,
  columns: readonly Column<OwnerView<Status>>[],
  details: (view: OwnerView<Status>) => Field[],
): Viewer<OwnerView<Status>> {
  return {
    list: (survey) =>
      ofKind(survey, kind)
        .flatMap(ownerOf)
        .map((owner) => {
          const { workload, record, live } = owner;
          const status = statusOf(owner);
          const { name, labels } = workload.manifest.metadata;
          return {
            ...templateView(workload),
            name,
            labels,
            owner,
            status,
            manifest: { ...shownManifest(survey.session.project, record), status },
            desired: record.count,
            ready: live.filter(isReady).length,
            image: workload.image,
            created: record.revisions[0]?.time ?? "",
          };
        }),
    table: tableOf<OwnerView<Status>>([NAME, ...columns, AGE, ...IMAGE_COLUMNS]),
    describe(view, { session }) {
      const { record, workload, replicas, status } = view.owner;
      const events = record.events.map((event) => ({ ...event, text: session.context.concealer.own(event.text) }));
      const podLabels = fields(several("Labels", labelsText(workload.pod.labels)));
      return {
        data: withoutSecrets(workload, view.manifest),
        text: [
          fields([
            ...nameAndLabels(view),
            ["Namespace", session.project],
            ["CreationTimestamp", view.created],
            ["Selector", view.selector || undefined],
            ...details(view),
            ["State", status?.state],
          ]),
          section("Pod Template", `${podLabels}\n${containersText(view.containers ?? [])}`),
          section(
            "Revisions",
            revisionTable(revisionViews(session, record, replicas, status?.state === "interrupted")),
          ),
          section("Events", events.length > 0 && kubectlEventTable(events)),
        ].join("\n"),
      };
    },
  };
}

const updateStrategy = ({ strategy }: PodWorkload): Field => [
  "Update Strategy",
  strategy.onDelete ? "OnDelete" : "RollingUpdate",
];

export const STATEFUL_SETS = ownerViewer(
  "StatefulSet",
  ({ record, live, updated, revisionName }) => {
    const older = live.find((one) => !updated.includes(one));
    const currentRevision = older ? setNameOf(older, record) : revisionName;
    return {
      replicas: live.length,
      readyReplicas: live.filter(isReady).length,
      availableReplicas: live.filter(isReady).length,
      currentReplicas: live.filter((one) => setNameOf(one, record) === currentRevision).length,
      updatedReplicas: updated.filter(isLive).length,
      currentRevision,
      updateRevision: revisionName,
    };
  },
  [["READY", ({ ready, desired }) => `${ready}/${desired}`]],
  ({ desired, status, owner: { workload } }) => [
    [
      "Replicas",
      `${desired} desired | ${status.replicas} total | ${status.updatedReplicas} updated | ${status.readyReplicas} ready`,
    ],
    updateStrategy(workload),
    ["Partition", workload.strategy.ordinals?.partition],
  ],
);

export const DAEMON_SETS = ownerViewer(
  "DaemonSet",
  ({ record, status, live, updated }) => ({
    desiredNumberScheduled: status?.desired ?? record.count,
    currentNumberScheduled: live.length,
    updatedNumberScheduled: updated.filter(isLive).length,
    numberReady: live.filter(isReady).length,
    numberAvailable: live.filter(isReady).length,
    numberMisscheduled: 0,
  }),
  [
    ["DESIRED", ({ status }) => status.desiredNumberScheduled],
    ["CURRENT", ({ status }) => status.currentNumberScheduled],
    ["READY", ({ ready }) => ready],
    ["UP-TO-DATE", ({ status }) => status.updatedNumberScheduled],
    ["AVAILABLE", ({ ready }) => ready],
  ],
  ({ status, owner }) => [
    ["Pods", `${status.desiredNumberScheduled} desired | ${status.numberReady} ready`],
    updateStrategy(owner.workload),
  ],
);

/** Its pods tell where no run of ours saw it end. */
function jobStatus({ record, updated, status }: Owner): Record<"active" | "succeeded" | "failed", number> & {
  readonly startTime?: string;
  readonly conditions: readonly { readonly type: string; readonly status: "True" }[];
} {
  const own = updated.filter(({ id }) => !record.forced[id]);
  const succeeded = hasFinished(record) ? record.count : own.filter(({ finished }) => finished).length;
  const active = own.filter(({ state }) => state !== "stopped" && (state !== "created" || status?.state === "rolling"));
  const types = {
    Suspended: record.count === 0,
    Complete: record.count > 0 && succeeded >= record.count,
    Failed: record.state === "failed",
  };
  return {
    startTime: currentRevision(record)?.time,
    active: active.length,
    succeeded,
    failed: own.filter((one) => !one.finished && !active.includes(one)).length,
    conditions: Object.entries(types).flatMap(([type, holds]) => (holds ? { type, status: "True" as const } : [])),
  };
}

export const JOBS = ownerViewer(
  "Job",
  jobStatus,
  [
    [
      "STATUS",
      ({ status: { conditions, active }, owner }) =>
        conditions[0]?.type ?? (active > 0 || owner.status?.state === "rolling" ? "Running" : "Interrupted"),
    ],
    ["COMPLETIONS", ({ status, desired }) => `${status.succeeded}/${desired}`],
  ],
  ({ status, desired, owner: { workload } }) => [
    ["Parallelism", workload.job?.parallelism],
    ["Completions", desired],
    ["Backoff Limit", workload.job?.backoffLimit],
    ["Pods Statuses", `${status.active} Active / ${status.succeeded} Succeeded / ${status.failed} Failed`],
  ],
);
