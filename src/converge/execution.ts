// Gives each service of a plan its turn, several side by side, until all are done or one has failed.

import type { ServiceResult } from "#model/events";
import { type Assessment, goalOf } from "#model/goal";
import type { ServicePlan } from "#model/plan";
import type { ChangeRequest } from "#session/request";
import type { Session } from "#session/session";
import type { Proposal } from "#targets/shared/target";
import { withStepBegun } from "./record-step.ts";
import { serviceResults } from "./results.ts";
import { type Scheduling, schedule } from "./schedule.ts";
import { authorOf, Turn } from "./step.ts";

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
  const open: Promise<void>[] = [];
  /** Errors that end the command itself, such as the loss of the lock. */
  const fatal: unknown[] = [];
  const guard = (work: Promise<void>): Promise<void> => work.catch((error) => void fatal.push(error));
  const unfinished = new Set<string>();
  const failed = (): boolean => fatal.length + unfinished.size > 0;
  const takeTurn = async (step: ServicePlan): Promise<void> => {
    const { service, action } = step;
    // A service goes only once those that may have taken its place have passed.
    if (action === "remove") await Promise.all(open);
    if (action === "skip" || failed()) return;
    const began = Date.now();
    const { later } = await new Turn(session, run, step, ({ state, failures, error }) => {
      results.set(service, { service, action, state, failures, error, seconds: (Date.now() - began) / 1000 });
      if (state !== "complete" && state !== "paused") unfinished.add(service);
      session.emit({ type: "finished", service });
    }).take(runStep);
    if (later) open.push(guard(later));
  };
  const rules: Scheduling = {
    parallel: session.flags.parallel ?? PARALLEL,
    alone: ({ action, service }) => action !== "skip" && Object.keys(goalOf(final, service)?.hooks ?? {}).length > 0,
    stopped: () => signal.aborted || failed(),
  };
  await schedule(steps, rules, (step) => guard(takeTurn(step)));
  await Promise.all(open);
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
