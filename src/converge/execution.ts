// Runs the step of each service in a plan, several side by side, until all are done or one has failed.

import type { Assessment, ServicePlan, ServiceResult } from "#model";
import { goalOf, isCanary, isLive, isReady, ofService, revisionOf } from "#model";
import type { ChangeRequest, Session } from "#session";
import type { Proposal } from "#targets/shared/target";
import { same } from "#util";
import { canaryView } from "#views/traffic";
import { nextSteps } from "./next-steps.ts";
import { withStepBegun } from "./record-step.ts";
import { type Scheduling, schedule } from "./schedule.ts";
import { authorOf, ServiceTurn } from "./step.ts";

const PARALLEL = 4;

export async function execute(
  session: Session,
  request: ChangeRequest,
  wanted: Assessment,
  final: Proposal,
): Promise<ServiceResult[]> {
  const { store, target, signal } = session;
  const run = { request, wanted, final, before: store.history };
  const steps = final.plan.services;
  const idle = steps.filter((step) => step.action === "skip");
  signal.throwIfAborted();
  await store.update((history) =>
    idle.reduce((result, step) => withStepBegun(result, step, run, authorOf(session)), history),
  );
  const runStep = await final.begin(final.plan, { ...request, goals: final.goals }, store.history);

  const results = new Map<string, ServiceResult>();
  /** Outcomes that are still being watched. */
  const pending: Promise<void>[] = [];
  /** Errors that end the command itself, such as the loss of the lock. */
  const fatal: unknown[] = [];
  const guard = (work: Promise<void>): Promise<void> => work.catch((error) => void fatal.push(error));
  const unfinished = new Set<string>();
  const failed = (): boolean => fatal.length + unfinished.size > 0;
  const runService = async (step: ServicePlan): Promise<void> => {
    const { service, action } = step;
    // A service goes only once those that may have taken its place have passed.
    if (action === "remove") await Promise.all(pending);
    if (action === "skip" || failed()) return;
    const began = Date.now();
    const { later } = await new ServiceTurn(session, run, step, ({ state, failures, error }) => {
      results.set(service, { service, action, state, failures, error, seconds: (Date.now() - began) / 1000 });
      if (state !== "complete" && state !== "paused") unfinished.add(service);
      session.emit({ type: "finished", service });
    }).start(runStep);
    if (later) pending.push(guard(later));
  };
  const rules: Scheduling = {
    parallel: session.flags.parallel ?? PARALLEL,
    alone: ({ action, service }) => action !== "skip" && Object.keys(goalOf(final, service)?.hooks ?? {}).length > 0,
    stopped: () => signal.aborted || failed(),
  };
  await schedule(steps, rules, (step) => guard(runService(step)));
  await Promise.all(pending);
  if (fatal.length > 0) {
    await target.end(store.history).catch(() => {});
    throw fatal[0];
  }

  const untouched = steps.every(
    ({ service, action }) => action === "run" || store.history.services[service]?.run !== session.run,
  );
  const stalled = (untouched && rules.stopped() && !request.undoes) || undefined;
  await store.update((history) => (history.stalled === stalled ? history : { ...history, stalled }));
  if (idle.length < steps.length || steps.some((step) => step.held)) await target.end(store.history);
  return serviceResults(session, final, results);
}

/** What the summary says of each service. */
async function serviceResults(
  session: Session,
  final: Assessment,
  results: ReadonlyMap<string, ServiceResult>,
): Promise<ServiceResult[]> {
  const anyIncomplete = [...results.values()].some(({ state }) => state !== "complete");
  const replicas = anyIncomplete ? await session.target.replicas() : [];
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
    const canary = record?.canary && own.some(isCanary) ? canaryView(record.canary) : undefined;
    return { ...result, revision, serving, canary, next: nextSteps(session, result, record, own) };
  });
}
