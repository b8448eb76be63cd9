// What `describe deployment` prints: our layout for a Compose service, and kubectl's for a Deployment.

import type { Limits, Manifest, Order, ServiceEvent, ServiceRecord, Strategy } from "#model";
import type { PodOwnerSpec } from "#sources/kubernetes/pod/template";
import { formatDuration } from "#util";
import { type RevisionView, revisionTable } from "../history.ts";
import { type Field, fields, labelsText, section, several, tableOf } from "../layout.ts";
import type { ServiceStatus } from "../status.ts";
import { age } from "../text.ts";
import { containersText, type ReplicaGroupView } from "./containers.ts";
import { REPLICA_SETS, type ReplicaSetView } from "./replica-sets.ts";

const stateText = ({ state, paused }: DeploymentView): string =>
  `${state}${paused && state !== "paused" ? ", paused" : ""}`;

function strategyFields(strategy: StrategyView): Field[] {
  const { order, maxSurge, maxUnavailable, delayMs, monitorMs } = strategy;
  return [
    ["Strategy", `${order}, ${maxSurge} max surge, ${maxUnavailable} max unavailable`],
    ...strategy.notes.map((note): Field => ["", note]),
    ["Timing", `${formatDuration(delayMs)} between batches, monitor ${formatDuration(monitorMs)}`],
    ["On failure", `${strategy.onFailure}, beyond a ratio of ${strategy.maxFailureRatio}`],
    ["History limit", strategy.historyLimit],
  ];
}

const eventTable = tableOf<ServiceEvent>([
  ["AGE", ({ time }) => age(time)],
  ["MESSAGE", ({ text }) => text],
]);

export function serviceText(deployment: DeploymentDescription): string {
  const { strategy, desired, upToDate, ready, replicaSets, revisions, events } = deployment;
  return [
    fields([
      ["Name", deployment.name],
      ["Project", deployment.project],
      ["Image", deployment.image],
      ["Revision", deployment.revision],
      ["State", stateText(deployment)],
      ["Replicas", `${desired} desired | ${upToDate} updated | ${ready} ready`],
      ...(strategy ? strategyFields(strategy) : []),
    ]),
    section("Replica sets", replicaSets.length > 0 && REPLICA_SETS.table(replicaSets)),
    section("Revisions", revisions.length > 0 && revisionTable(revisions)),
    section("Events", events.length > 0 && eventTable(events)),
  ].join("\n");
}

export interface DeploymentView extends ReplicaGroupView {
  readonly manifest?: Manifest;
  readonly upToDate: number;
  /** `unmanaged`: Compose started it, and no deploy has taken it over. */
  readonly state: ServiceStatus["state"] | "unmanaged";
  readonly paused: boolean;
  readonly revision?: number;
}

export interface StrategyView extends Pick<Strategy, "onFailure" | "maxFailureRatio"> {
  readonly order: Order;
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  readonly delayMs: number;
  readonly monitorMs: number;
  readonly historyLimit: number;
  readonly notes: readonly string[];
}

export interface DeploymentDescription extends DeploymentView {
  readonly kind: "deployment";
  readonly project: string;
  /** A one-shot has none. */
  readonly strategy?: StrategyView;
  readonly limits?: Limits;
  readonly replicaSets: readonly ReplicaSetView[];
  readonly revisions: readonly RevisionView[];
  readonly events: ServiceRecord["events"];
}

export const kubectlEventTable = tableOf<ServiceEvent>([
  ["Type", ({ failed }) => (failed ? "Warning" : "Normal")],
  ["Reason", ({ scaled }) => (scaled ? "ScalingReplicaSet" : "Rollout")],
  ["Age", ({ time }) => age(time)],
  [
    "Message",
    ({ scaled, text }) =>
      scaled ? `Scaled ${scaled.to > scaled.from ? "up" : "down"} replica set ${scaled.set} to ${scaled.to}` : text,
  ],
]);

export function kubectlText(deployment: DeploymentDescription, spec: PodOwnerSpec): string {
  const { strategy, desired, upToDate, ready, replicaSets, events, limits, manifest } = deployment;
  const total = replicaSets.reduce((sum, { current }) => sum + current, 0);
  const sets = (wanted: boolean): string | undefined =>
    replicaSets
      .filter((set) => set.revisions.includes(deployment.revision ?? 0) === wanted)
      .map((set) => `${set.name} (${set.current}/${set.desired} replicas created)`)
      .join(", ") || undefined;
  const rolling = spec.strategy?.type !== "Recreate";
  const pace: Field = [
    "RollingUpdateStrategy",
    `${limits?.maxUnavailable} max unavailable, ${limits?.maxSurge} max surge`,
  ];
  const annotations = Object.entries(manifest?.metadata.annotations ?? {}).map(([key, value]) => `${key}: ${value}`);
  const unavailable = Math.max(0, Math.max(desired, total) - ready);
  const templateLabels = fields(several("Labels", labelsText(spec.template.metadata?.labels)));
  return [
    fields([
      ["Name", deployment.name],
      ["Namespace", deployment.project],
      ["CreationTimestamp", deployment.created],
      ...several("Labels", labelsText(deployment.labels)),
      ...several("Annotations", annotations),
      ["Selector", deployment.selector],
      [
        "Replicas",
        `${desired} desired | ${upToDate} updated | ${total} total | ${ready} available | ${unavailable} unavailable`,
      ],
      ["State", stateText(deployment)],
      ["StrategyType", rolling ? "RollingUpdate" : "Recreate"],
      ["MinReadySeconds", spec.minReadySeconds ?? 0],
      ...(rolling ? [pace] : []),
      ...(strategy?.notes ?? []).map((note): Field => ["", note]),
    ]),
    section("Pod Template", `${templateLabels}\n${containersText(deployment.containers ?? [])}`),
    fields([
      ["OldReplicaSets", sets(false)],
      ["NewReplicaSet", sets(true)],
    ]),
    section("Revisions", revisionTable(deployment.revisions)),
    section("Events", events.length > 0 && kubectlEventTable(events)),
  ].join("\n");
}
