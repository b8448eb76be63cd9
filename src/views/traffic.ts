// How the requests of a service are shared out between its versions, and how each answers.
import type { CanaryState, CanaryView, Replica, ReplicaTraffic, ServiceRecord } from "#model";
import { isCanary, isLive, revisionOf } from "#model";
import { PREVIEW } from "#traffic/gateway/versions/rules";
import { errorRate, percentage, sumTimed } from "#util";
import { tableOf } from "./layout.ts";

export interface VersionTraffic extends ReplicaTraffic {
  /** Unknown for containers that history does not know. */
  readonly revision?: number;
  readonly canary?: true;
  readonly replicas: number;
}

export function trafficByVersion(
  record: ServiceRecord,
  replicas: readonly Replica[],
  traffic: ReadonlyMap<string, ReplicaTraffic>,
): VersionTraffic[] {
  // After a forced canary, two revisions fit the old replicas.
  const worked = { ...record, revisions: record.revisions.filter(({ outcome }) => outcome === "complete") };
  const keyed = replicas.filter(isLive).map((replica) => ({
    id: replica.id,
    canary: isCanary(replica) || undefined,
    revision: ((!isCanary(replica) && revisionOf(replica, worked)) || revisionOf(replica, record))?.number,
  }));
  return keyed
    .map((one) => keyed.filter(({ canary, revision }) => canary === one.canary && revision === one.revision))
    .flatMap((group, index) => {
      const [first] = group;
      if (!first || first !== keyed[index]) return [];
      const parts = group.flatMap(({ id }) => traffic.get(id) ?? []);
      const share = Number(parts.reduce((sum, part) => sum + part.share, 0).toFixed(4));
      return { revision: first.revision, canary: first.canary, replicas: group.length, share, ...sumTimed(parts) };
    })
    .sort((a, b) => (a.revision ?? 0) - (b.revision ?? 0));
}

export const trafficTable = tableOf<VersionTraffic>([
  ["REVISION", ({ revision, canary }) => `${revision ?? "unknown"}${canary ? " (canary)" : ""}`],
  ["REPLICAS", ({ replicas }) => replicas],
  ["SHARE", ({ share }) => percentage(share)],
  ["REQUESTS", ({ requests }) => requests],
  ["ERRORS", (counts) => `${counts.errors} (${percentage(errorRate(counts))})`],
  ["LATENCY", ({ latencyMs, requests }) => (requests > 0 ? `${latencyMs}ms` : undefined)],
]);

export const canaryView = ({ share, preview }: CanaryState): CanaryView =>
  preview ? { share, header: `${PREVIEW.header}: ${preview}`, cookie: `${PREVIEW.cookie}=${preview}` } : { share };

export const previewLines = ({ header, cookie }: Partial<CanaryView> = {}): string[] =>
  header ? [`To reach the canary, send the header "${header}" or the cookie "${cookie}".`] : [];
