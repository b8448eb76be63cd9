import type { Assessment, History, ProjectPlan, ServicePlan } from "#model";
import { deploysVersion, goalOf, lastRun, sameConfiguration } from "#model";

const FATES: Readonly<Record<string, string>> = { failed: "failed", "rolled-back": "failed", undone: "was undone" };

/** Says where a plan brings back a configuration that was last seen to fail, or was taken back. */
export function withFailedRevisionNotes(assessment: Assessment, history: History): ProjectPlan {
  const { plan, identities } = assessment;
  const explain = (step: ServicePlan): ServicePlan => {
    const goal = goalOf(assessment, step.service);
    const pinned = identities[step.service];
    if (!goal || !pinned || !step.changed || !deploysVersion(step.action)) return step;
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
