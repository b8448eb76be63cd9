import { type Goal, goalOf, isPassive, ofService, type ServicePlan, sameConfiguration, stepOf } from "#model";
import { type ChangeRequest, type Session, servingRevision } from "#session";
import type { Proposal } from "#targets/shared/target";
import { refusal } from "#util";
import { movesCanary } from "./analysis.ts";

/** Plans again for paused services: they keep the revision that serves, and only their count follows the goal. */
export async function holdPaused(
  { target, store }: Session,
  request: ChangeRequest,
  wanted: Proposal,
): Promise<Proposal> {
  const { history } = store;
  /** The paused services, and whether the goal is another configuration than the one that serves. */
  const held = new Map<string, boolean>();
  const goals = wanted.goals.map((goal): Goal => {
    const { name } = goal.workload;
    const record = history.services[name];
    if (!record?.paused || request.unpauses || isPassive(goal) || movesCanary(goal, record)) return goal;
    const serving = servingRevision(record, ofService(wanted.replicas, name));
    if (!serving) return goal;
    const identity = wanted.identities[name];
    held.set(name, !identity || !sameConfiguration(serving, { workload: goal.workload, pinned: identity }));
    return { ...goal, workload: serving.workload, pinned: serving.pinned, scaleOnly: true, force: undefined };
  });
  if (held.size === 0) return wanted;

  const assessment = await target.assess({ ...request, goals, rebuild: false }, history);
  const explain = (step: ServicePlan): ServicePlan => {
    const change = stepOf(wanted.plan, step.service);
    const waits =
      change?.action === "create" ? held.get(step.service) : ["update", "run", "reload"].includes(change?.action ?? "");
    if (!held.has(step.service) || !change?.changed || !waits) return step;
    if (goalOf(wanted, step.service)?.canaryShare !== undefined)
      throw refusal(
        `Service ${step.service} is paused, so it cannot begin a canary. Nothing was changed.`,
        `End the pause with it: docker orchestrate rollout resume ${step.service} --canary SHARE`,
      );
    const note = `It is paused, so this is recorded but not rolled out: ${change.causes.join("; ")}. \`docker orchestrate rollout resume ${step.service}\` rolls it out.`;
    const share = history.services[step.service]?.canary?.share;
    const kept =
      share === undefined ? [] : [`Its canary keeps ${share}% of the requests until then, or until \`rollout undo\`.`];
    return { ...step, held: true, notes: [...step.notes, note, ...kept] };
  };
  return {
    ...assessment,
    plan: { ...assessment.plan, resources: wanted.plan.resources, services: assessment.plan.services.map(explain) },
  };
}
