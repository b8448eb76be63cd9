// Gives goals what the command's flags say of canaries and judging.

import { type Goal, gatewayFor, goalOf, isPassive, type ServiceRecord } from "#model";
import type { ChangeRequest, Session } from "#session";
import { filterEntries, omit } from "#util";

export function withAnalysis({ flags, store }: Session, request: ChangeRequest): ChangeRequest {
  const said = filterEntries(
    { trial: flags.trial === false ? false : undefined, retryOnOld: flags.retryOnOld, verifyMs: flags.verify },
    (_, value) => value !== undefined,
  );
  const goals = request.goals.map((goal) => {
    if (isPassive(goal) || gatewayFor(goal.workload)) return goal;
    // The rest of a canary's rollout goes as its first command said. But a deploy may bring a version that needs its trial.
    const earlier = goal.goesBack ? undefined : store.history.services[goal.workload.name]?.canary?.analysis;
    return {
      ...goal,
      canaryShare: flags.canary,
      analysis: { ...(request.unpauses ? earlier : omit(earlier ?? {}, "trial")), ...said },
    };
  });
  return {
    ...request,
    goals,
    amend(service, stored) {
      const record = request.amend?.(service, stored) ?? stored;
      const goal = goalOf({ goals }, service);
      return goal && movesCanary(goal, record) ? { ...record, paused: undefined } : record;
    },
  };
}

/** `--canary` changes the share or the version of a paused canary, and so ends its pause. */
export const movesCanary = ({ canaryShare }: Goal, { canary }: ServiceRecord): boolean =>
  canaryShare !== undefined && canary !== undefined;
