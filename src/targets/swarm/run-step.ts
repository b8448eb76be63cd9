// Carries out one service's step of the plan on a Swarm, whose own updater does what the rollout loop does on a host.

import { COMPLETE, type Goal, type Outcome, type RolloutResult } from "#model";
import { allDone, failure, unique } from "#util";
import { observeAll, observeService } from "./cluster.ts";
import { factsOf, type SwarmFacts } from "./plan.ts";
import { recordPlacement } from "./resources/volumes.ts";
import { updateService } from "./update/follow.ts";
import { runJob } from "./update/one-shot.ts";
import { removeService, report, type ServiceStep, submit } from "./update/submit.ts";

/** There is no goal for a removal. */
export async function runSwarmStep(
  step: ServiceStep,
  goal: Goal | undefined,
  facts: readonly SwarmFacts[],
): Promise<RolloutResult> {
  const { cluster, plan } = step;
  if (!goal) {
    const observed = await observeService(cluster, plan.service);
    if (observed) await removeService(cluster, observed);
    report(step, "removed");
    return COMPLETE;
  }
  if (!goal.pinned) throw failure(`The plan for ${plan.service} has no image.`);
  const { dataNode, data = [] } = factsOf(facts, plan.service) ?? {};
  if (dataNode) await allDone(unique(data).map((one) => recordPlacement(cluster, one, dataNode)));
  const update = { ...step, goal: { ...goal, pinned: goal.pinned, dataNode } };
  const work = (): Promise<RolloutResult> => (plan.action === "run" ? runJob(update) : updateService(update));
  return plan.evicts.length > 0 ? withEvictions(update, work) : work();
}

/** Removes first the outgoing services that hold a port or data which this one needs. Restores them if it fails. */
async function withEvictions({ cluster, plan }: ServiceStep, work: () => Promise<RolloutResult>): Promise<Outcome> {
  const holders = (await observeAll(cluster)).filter(({ name }) => plan.evicts.some(({ service }) => service === name));
  let outcome: Outcome | undefined;
  try {
    await allDone(holders.map((holder) => removeService(cluster, holder)));
    const first = await work();
    outcome = (await first.later) ?? first;
    return outcome;
  } finally {
    const taker = await observeService(cluster, plan.service);
    if (!taker || outcome?.state === "failed" || outcome?.state === "rolled-back") {
      if (taker && plan.action === "create") await removeService(cluster, taker);
      for (const { name, service } of holders) await submit(cluster, name, () => service.Spec);
    }
  }
}
