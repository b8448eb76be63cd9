// A canary's replicas run beside a service's count. They have no slot, so the batches know nothing of them.
import type { CanaryPlan, CanaryStep, Goal, Move, ServicePlan, ServiceRecord } from "#model";
import { gatewayFor, goalOf, isPassive, MOST_CANARIES, MOST_REPLICAS, toRef } from "#model";
import { type Problem, plural, refusal } from "#util";
import { isOutgoing, type ReplicaStatus } from "./batches.ts";

/** What stands in front of a service. */
export interface GatewayFacts {
  /** It reads responses on at least one port. */
  readonly http: boolean;
  /** It can send a request again. */
  readonly retries?: boolean;
  /** Why it cannot give a canary a share. */
  readonly obstacle?: string;
}

export interface CanaryFacts {
  readonly goal: Goal;
  readonly record?: ServiceRecord;
  readonly gateway?: GatewayFacts;
  /** Why no further replica can run beside those that there are. */
  readonly crowded?: string;
  readonly statuses: readonly ReplicaStatus[];
  /** No replica but a canary runs the wanted version yet. */
  readonly allOld: boolean;
}

/** Compose wants a number on each container. These are out of the way of any count. */
const FIRST_NUMBER = MOST_REPLICAS + 1;

export const canaryName = (project: string, service: string, number: number): string =>
  `${project}-${service}-canary-${number - FIRST_NUMBER + 1}`;

/** `--pause-after` would leave nothing to resume. */
export const pausesTooLate = ({ pauseAfter, count }: Goal): boolean =>
  pauseAfter !== undefined && pauseAfter >= count && count > 0;

const replacesAny = ({ goal, statuses }: CanaryFacts): boolean => goal.count > 0 && statuses.some(isOutgoing);

function whyImpossible({ goal: { workload }, gateway, crowded }: CanaryFacts): Problem | undefined {
  const cannot = (reason: string, hint: string): Problem =>
    refusal(`Service ${workload.name} cannot have a canary: ${reason}. Nothing was changed.`, hint);
  const without = "Deploy it without a canary. If that is meant for other services, name them.";
  if (crowded) return cannot(crowded, without);
  if (gateway) return gateway.obstacle ? cannot(gateway.obstacle, without) : undefined;
  return cannot(
    "no gateway stands in front of it to share the requests out",
    `\`docker orchestrate expose ${workload.name}\` gives it a gateway. If the canary is meant for other services, name them.`,
  );
}

/** The steps that are left, and how many come before them. */
function stepsOf(facts: CanaryFacts, underWay: boolean): Pick<CanaryPlan, "steps" | "first"> {
  const { goal, record, allOld } = facts;
  const { canary: stated = [] } = goal.workload.strategy;
  const even = pausesTooLate(goal) && !whyImpossible(facts) ? 50 : undefined;
  const share = goal.canaryShare ?? even;
  if (!replacesAny(facts) || goal.goesBack || gatewayFor(goal.workload)) return { steps: [], first: stated.length };
  if (share !== undefined) return { steps: [{ share }], first: stated.length };
  const first = underWay ? (record?.canary?.next ?? stated.length) : allOld ? 0 : stated.length;
  return { steps: stated.slice(first), first };
}

function check(facts: CanaryFacts, steps: readonly CanaryStep[], wanted: number): void {
  const { name } = facts.goal.workload;
  const impossible = whyImpossible(facts);
  if (impossible) throw impossible;
  if (wanted > MOST_CANARIES)
    throw refusal(
      `The canary of ${name} would need ${wanted} replicas, and can have ${MOST_CANARIES}.`,
      "Lower its share.",
    );
  const reads = (step: CanaryStep): boolean =>
    (step.maxErrorRate ?? step.maxLatencyMs) !== undefined || step.share === 0;
  if (!facts.gateway?.http && steps.some(reads))
    throw refusal(
      `The gateway of ${name} carries TCP, so it sees no error rate, latency, header or cookie. Nothing was changed.`,
      "Give the canary a share above 0 and no limits, or the gateway the mode http.",
    );
}

/** Undefined if there is no canary, and none is wanted. Refuses one that cannot be. */
export function planCanary(facts: CanaryFacts): CanaryPlan | undefined {
  const { goal, statuses } = facts;
  if (isPassive(goal) && goal.count > 0) return undefined;
  const canaries = statuses.filter(({ canary }) => canary);
  const kept = replacesAny(facts) ? canaries.filter(({ live, stale }) => live && !stale) : [];
  const { steps, first } = stepsOf(facts, kept.length > 0);
  if (canaries.length + steps.length === 0) return undefined;
  // Each replica of the canary is to have no more to do than one of the others.
  const wanted = Math.max(0, ...steps.map(({ share }) => Math.max(1, Math.ceil((goal.count * share) / 100))));
  if (steps.length > 0) check(facts, steps, wanted);
  const numbers = Array.from({ length: wanted }, (_, index) => FIRST_NUMBER + index)
    .filter((number) => !kept.some((one) => one.number === number))
    .slice(0, Math.max(0, wanted - kept.length));
  const move = (number: number, incoming: Move["incoming"]): Move => ({
    number,
    incoming,
    stopFirst: false,
    canary: true,
  });
  return {
    sweep: canaries.filter((one) => !kept.includes(one)).map(toRef),
    moves: [...kept.map((one) => move(one.number, toRef(one))), ...numbers.map((number) => move(number, "new"))],
    steps,
    first,
  };
}

/** A command that was told to pause must not finish instead. */
export function refuseFinishing(goals: readonly Goal[], plans: readonly ServicePlan[]): void {
  const updated = plans.flatMap((plan) => {
    const goal = goalOf({ goals }, plan.service);
    return plan.action === "update" && goal?.pauseAfter !== undefined && !gatewayFor(goal.workload)
      ? { plan, goal }
      : [];
  });
  const [first] = updated;
  if (!first || updated.some(({ plan, goal }) => !pausesTooLate(goal) || plan.canary?.steps.length)) return;
  throw refusal(
    `Service ${first.plan.service} has ${plural(first.goal.count, "replica")}, so --pause-after ${first.goal.pauseAfter} would replace it whole. Nothing was changed.`,
    "Behind a gateway on one host, a service that keeps no data of its own gets a canary beside it instead. Or deploy without the flag.",
  );
}
