// The choice of what to do with a service. Each target says how it differs from its goal, and the rest is the same.
import { type Action, deploysVersion, emptyPlan, type Goal, type ServicePlan, type ServiceRecord } from "#model";

/** How what runs differs from what is wanted. A text is the cause that the plan gives. */
export interface Drift {
  /** How many replicas it has now. */
  readonly from: number;
  /** Why it must be created. */
  readonly absent?: string;
  /** Why its replicas must be replaced. */
  readonly stale: readonly string[];
  /** An earlier rollout is halfway. */
  readonly unfinished?: boolean;
  readonly miscounted?: boolean;
  /** Why it must take its configuration up again, which it can do while it runs. */
  readonly reload?: string;
  readonly untidy?: string;
  /** Its image is still to be pulled, built or sent. */
  readonly awaiting?: "pull" | "build" | "send";
}

function chooseAction(goal: Goal, record: ServiceRecord | undefined, drift: Drift): [Action, ...string[]] {
  if (goal.workload.oneShot) {
    if (goal.count === 0 || goal.scaleOnly || goal.follower) return ["skip"];
    return drift.absent ? ["run", "first run"] : ["run", ...drift.stale];
  }
  if (drift.absent) return ["create", drift.absent];
  if (drift.stale.length > 0) return ["update", ...drift.stale];
  if (drift.unfinished) return ["update", "an earlier rollout did not finish"];
  if (drift.miscounted) return ["scale", "the replica count changed"];
  if (drift.reload) return ["reload", drift.reload];
  if (drift.untidy) return ["tidy", drift.untidy];
  const owesHook = goal.hooks.postDeploy && record?.state === "failed" && !goal.scaleOnly;
  return owesHook ? ["tidy", "its post-deploy command has yet to succeed"] : ["skip"];
}

/** A service's plan, without the steps that its target adds. */
export function planAction(goal: Goal, record: ServiceRecord | undefined, drift: Drift): ServicePlan {
  const [action, ...causes] = chooseAction(goal, record, drift);
  const conditional = drift.awaiting && (goal.count === 0 || !deploysVersion(action));
  return {
    ...emptyPlan(goal.workload.name, action),
    causes,
    changed: causes.length > 0,
    condition: conditional ? `replaced if the ${drift.awaiting} brings another image` : undefined,
    from: drift.from,
    to: goal.count,
    notes: goal.notes ?? [],
  };
}
