import { type Assessment, type History, lastRun, type ProjectPlan, type ServicePlan, sameConfiguration } from "#model";

const FATES: Readonly<Record<string, string>> = { failed: "failed", "rolled-back": "failed", undone: "was undone" };

/** Says where a plan brings back a configuration that was last seen to fail, or was taken back. */
export function withFailedRevisionNotes({ plan, goals, identities }: Assessment, history: History): ProjectPlan {
  const explain = (step: ServicePlan): ServicePlan => {
    const goal = goals.find(({ workload }) => workload.name === step.service);
    const pinned = identities[step.service];
    if (!goal || !pinned || !step.changed || !["create", "update", "run"].includes(step.action)) return step;
    const { workload } = goal;
    const awaited = !goal.pinned && plan.resources.some(({ name }) => name === workload.image);
    const last = history.services[step.service]?.revisions.findLast((revision) =>
      sameConfiguration(revision, { workload, pinned }),
    );
    const ran = lastRun(history.services[step.service]);
    const fate = last && FATES[last.outcome];
    // What failed was then a mounted file or a restart, and not this configuration.
    const worked = goal.force && ran && sameConfiguration(ran, { workload, pinned });
    if (!fate || worked) return step;
    const note = `This brings back revision ${last.number}, which ${fate}${awaited ? ", unless its image changes first" : ""}.`;
    return { ...step, notes: [...step.notes, note] };
  };
  return { ...plan, services: plan.services.map(explain) };
}
