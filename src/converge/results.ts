// What the summary says of each service.

import type { ServiceResult } from "#model/events";
import { type Assessment, goalOf } from "#model/goal";
import { revisionOf } from "#model/identity";
import { isLive, isReady, ofService } from "#model/replica";
import type { Session } from "#session/session";
import { same } from "#util/data";
import { nextSteps } from "./next-steps.ts";

export async function serviceResults(
  session: Session,
  final: Assessment,
  results: ReadonlyMap<string, ServiceResult>,
): Promise<ServiceResult[]> {
  const troubled = [...results.values()].some(({ state }) => state !== "complete");
  const replicas = troubled ? await session.target.replicas() : [];
  return final.plan.services.map(({ service, action, held }): ServiceResult => {
    const record = session.store.history.services[service];
    const untouched = action !== "skip" ? "not-started" : "unchanged";
    const result = results.get(service) ?? { service, action, state: untouched, failures: [], seconds: 0 };
    const state = held && ["unchanged", "complete"].includes(result.state) ? "paused" : result.state;
    const { scaleOnly, pinned } = goalOf(final, service) ?? {};
    // After a failed deploy, a service is scaled with the revision that serves.
    const scaled =
      scaleOnly && !held && record?.revisions.findLast((one) => same(one.pinned, pinned) && one.outcome === "complete");
    const revision =
      action === "remove" || state === "not-started" ? undefined : scaled ? scaled.number : record?.current;
    if (!results.has(service) || result.state === "complete") return { ...result, state, revision };
    const own = ofService(replicas, service);
    const serving = own.filter(isLive).map((replica) => ({
      name: replica.name,
      revision: revisionOf(replica, record)?.number,
      ready: isReady(replica),
    }));
    return { ...result, revision, serving, next: nextSteps(session, result, record, own) };
  });
}
