// How far a service's rollout has come.

import type { Holder } from "#history/lock";
import type { CanaryView, Replica, RolloutState, ServiceRecord } from "#model";
import { currentRevision, isCanary, isGlobal, isHeld, isLive, isReady, ofService, runs } from "#model";
import { indent, inert } from "./text.ts";
import { canaryView, previewLines, trafficTable, type VersionTraffic } from "./traffic.ts";

export interface ServiceStatus {
  readonly service: string;
  readonly revision: number;
  /** `degraded`: the rollout completed, but replicas have stopped or turned unhealthy since. */
  readonly state: RolloutState | "degraded";
  readonly desired: number;
  /** Running replicas of the wanted revision, how many of those are ready, and running replicas of others. */
  readonly updated: number;
  readonly ready: number;
  readonly old: number;
  /** Those that a partition or `OnDelete` keeps at another revision. They are not old, and may be among the ready. */
  readonly held?: number;
  /** It is a Kubernetes Deployment. */
  readonly deployment?: true;
  /** With `down`, none of its replicas is ready. */
  readonly canary?: CanaryView & { readonly down?: true };
  /** While versions run side by side behind a gateway. */
  readonly traffic?: readonly VersionTraffic[];
}

export interface StatusView {
  readonly complete: boolean;
  readonly services: readonly ServiceStatus[];
}

export function statusOf(
  service: string,
  record: ServiceRecord,
  all: readonly Replica[],
  holder: Holder | undefined,
): ServiceStatus {
  const revision = currentRevision(record);
  const own = ofService(all, service);
  const live = own.filter((replica) => isLive(replica) && !isCanary(replica));
  const canaries = own.filter(isCanary);
  const isWanted = (replica: Replica): boolean =>
    revision !== undefined && (runs(replica, revision.pinned) || isHeld(revision.workload, replica.number));
  const updated = live.filter((replica) => isWanted(replica) && !record.forced[replica.id]);
  const held = updated.filter((replica) => revision && !runs(replica, revision.pinned)).length;
  const ended = own.length > 0 && own.every(({ finished, members }) => finished && members);
  const ready = updated.filter(isReady).length;
  const slots = new Set(own.map(({ number }) => number)).size;
  const count = revision && isGlobal(revision.workload) ? Math.max(1, slots) : record.count;
  const expected = revision?.workload.oneShot || record.finished || ended || record.removed !== undefined ? 0 : count;
  const settling = updated.length >= expected && !updated.some(({ health }) => health === "unhealthy");
  let state: ServiceStatus["state"] = record.state;
  if (state === "rolling" && holder?.run !== record.run) state = "interrupted";
  if (state === "complete" && ready < expected)
    state = settling && updated.some(({ health }) => health === "starting") ? "rolling" : "degraded";
  return {
    service,
    revision: record.current,
    state,
    desired: expected,
    updated: updated.length - held,
    ...(held > 0 && { held }),
    ready,
    old: live.length - updated.length,
    ...(revision?.workload.kind === "Deployment" && { deployment: true }),
    ...(record.canary &&
      canaries.length > 0 && {
        canary: { ...canaryView(record.canary), ...(!canaries.some(isReady) && { down: true }) },
      }),
  };
}

export function describeStatus({ revision, state, desired, updated, held, ready, old, canary }: ServiceStatus): string {
  const counts = `${updated} of ${desired} updated${held ? `, ${held} held back` : ""}, ${ready} ready${old > 0 ? `, ${old} old` : ""}${canary ? `, a canary at ${canary.share}%${canary.down ? " that is down" : ""}` : ""}`;
  const words: Readonly<Record<typeof state, string>> = {
    rolling: "is rolling out",
    complete: "is rolled out",
    paused: "is paused",
    failed: "failed",
    "rolled-back": "failed, and was rolled back",
    interrupted: "was interrupted; the same command again, or `rollout undo`, carries on",
    degraded: "was rolled out, but is no longer ready",
  };
  return `revision ${revision} ${words[state]}${desired > 0 || old > 0 ? ` (${counts})` : ""}`;
}

const statusLine = (status: ServiceStatus): string =>
  status.deployment && status.state === "complete"
    ? `deployment "${status.service}" successfully rolled out`
    : `${status.service}: ${describeStatus(status)}`;

export const statusText = ({ services }: StatusView): string =>
  inert(services.flatMap((status) => [statusLine(status), ...trafficLines(status)]).join("\n"));

const trafficLines = ({ traffic, canary }: ServiceStatus): string[] =>
  [...(traffic ? [trafficTable(traffic)] : []), ...previewLines(canary)].map((text) => indent(text, 2));
