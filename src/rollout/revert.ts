// The ways back: from failed replacements, from an interrupted batch, and from a whole rollout. None heeds Ctrl-C.

import { hasWorked, isLive, isReady, ofService, revisionOf } from "#model";
import { isSettled } from "#plan/changes";
import { choosePolicy } from "#plan/policy";
import { allDone, chunks, messageOf, unique } from "#util";
import { type Rollout, say } from "./progress.ts";
import { incomingOf, outgoingOf, type Replacement } from "./replacement.ts";

/** A replica and its successor must never run at once. */
export const isExclusive = ({ policy, plan }: Rollout): boolean =>
  Boolean(policy.exclusive) || plan.evicts.some(({ forData }) => forData);

/** Whether the outgoing replica served, and was stopped only by us: in this run, or in one that did not end well. */
function canResume({ serving, history: { before } }: Rollout, { outgoing, open }: Replacement): boolean {
  if (!outgoing || !open) return false;
  return serving.has(outgoing.id) || (!isSettled(before) && hasWorked(revisionOf(outgoing, before)));
}

/** Reverts the replacements that have just failed, or the whole batch if the rollout cannot go on. */
export async function revertFailed(rollout: Rollout): Promise<void> {
  const { progress, plan, driver } = rollout;
  const failed = progress.replacements.filter((one) => one.is("failed") && !progress.handled.has(one));
  if (rollout.deferred || failed.length === 0) return;
  for (const replacement of failed) progress.handled.add(replacement);
  const lost = progress.halted || progress.batch.every((one) => one.is("failed") || !one.move.incoming);
  // Added replicas that work are kept, since they are of the version that runs anyway.
  const others = progress.batch.filter(
    (one) => lost && one.open && (plan.action === "update" || !one.is("ready", "finished")),
  );
  const reverting = unique([...failed, ...others]);
  const leaving = incomingOf(reverting).map(({ id }) => id);
  const served = ofService(await driver.list(), plan.service).some((one) => isLive(one) && !leaving.includes(one.id));
  // With nothing else to serve, a failed replica is left running: it may yet come good.
  if (served || reverting.some((one) => canResume(rollout, one))) await revert(rollout, reverting);
}

/** After Ctrl-C or an error, the batch under way is reverted unless it is all that the service has. */
export function revertBatch(rollout: Rollout): Promise<void> {
  const { batch, replacements } = rollout.progress;
  // Nothing would judge a canary that was left.
  const open = unique([...batch, ...replacements.filter(({ move }) => move.canary)]).filter(
    (one) => one.open && (rollout.plan.from > 0 || canResume(rollout, one)),
  );
  return revert(rollout, open);
}

/** Reverts every replacement, the last first, at the pace of `rollback_config`. */
export async function rollBack(rollout: Rollout): Promise<void> {
  const { goal, data, progress, clock, signal } = rollout;
  const { policy, order } = choosePolicy(goal.workload, { count: goal.count, data }, "rollback");
  const open = progress.replacements.filter((one) => one.open).reverse();
  for (const [index, batch] of chunks(open, policy.surge + policy.unavailable).entries()) {
    // Ctrl-C hurries a rollback; it does not stop it.
    if (index > 0) await clock.sleep(policy.delayMs, signal).catch(() => {});
    say(rollout, `rolling back ${batch.map(({ state, outgoing }) => (state.incoming ?? outgoing)?.name).join(", ")}`);
    await revert(rollout, batch, () => order === "stop-first");
  }
}

/** Whether the incoming replica must stop before the others start again, as it had to start after they stopped. */
const startedLast = ({ policy, plan }: Rollout, { move, outgoing }: Replacement): boolean =>
  policy.surge === 0 || plan.evicts.length > 0 || (move.stopFirst && outgoing !== undefined && isLive(outgoing));

/** The outgoing replicas serve again, and the incoming ones go. Those that work serve until then, unless `stopsFirst`. */
async function revert(
  rollout: Rollout,
  replacements: readonly Replacement[],
  stopsFirst = (one: Replacement): boolean => startedLast(rollout, one),
): Promise<void> {
  const { driver, router } = rollout;
  const discard = async ({ state, move }: Replacement): Promise<void> => {
    if (!state.incoming) return;
    await router.drain(state.incoming);
    // A kill before its removal leaves a container that `docker compose start` would run.
    if (state.phase === "failed" && !move.canary) await router.expel(state.incoming);
    await driver.discard(state.incoming);
  };
  const works = (one: Replacement): boolean => one.is("ready", "finished");
  // A replica that works is better than none, so it stays if its predecessor has been removed by hand.
  const remaining = await driver.remaining(outgoingOf(replacements));
  const reverting = replacements.filter((one) => !one.outgoing || remaining.includes(one.outgoing) || !works(one));
  const last = reverting.filter((one) => works(one) && !stopsFirst(one));
  // The surplus stopped to make room for them.
  const surplus = reverting.filter(({ move }) => last.length > 0 && !move.incoming);

  await allDone(reverting.filter((one) => !last.includes(one)).map(discard));
  await allDone(reverting.filter((one) => !surplus.includes(one)).map((one) => resumeOutgoing(rollout, one)));
  if (last.length > 0) await router.refresh();
  await allDone(last.map(discard));
  await allDone(surplus.map((one) => resumeOutgoing(rollout, one)));
  for (const one of replacements) reverting.includes(one) ? one.reverted() : one.close();
  if (reverting.length > 0) await router.refresh();
}

async function resumeOutgoing(rollout: Rollout, replacement: Replacement): Promise<void> {
  const { driver, router, plan, emit, signal } = rollout;
  const { outgoing, open } = replacement;
  if (!outgoing || !open) return;
  if (!canResume(rollout, replacement)) return driver.release(outgoing);
  try {
    await driver.resume(outgoing);
    if (outgoing.service === plan.service) await router.readmit(outgoing);
  } catch (error) {
    if (error === signal.reason) return;
    emit({ type: "warning", service: plan.service, text: `${outgoing.name} did not come back: ${messageOf(error)}` });
    // Going on would leave too few that serve.
    if (isReady(outgoing)) rollout.progress.haltCause = `It went no further, since ${outgoing.name} did not come back.`;
  }
}
