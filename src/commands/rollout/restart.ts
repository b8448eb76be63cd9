import { converge } from "#converge/converge";
import { workloadKind } from "#kinds/all";
import { ofService, type Revision, type Summary } from "#model";
import type { Context } from "#session";
import { loadLocalInputs, servingRevision, storedGoal, unpausedRecordOf, withFollowers, withProject } from "#session";

export function restart(context: Context, services: readonly string[]): Promise<Summary> {
  return withProject(context, "writes", async (session) => {
    const local = await loadLocalInputs(session, services);
    const replicas = await session.target.replicas();
    const revisions = new Map<string, Revision>();
    const goals = services.map((service) => {
      const record = unpausedRecordOf(session, service);
      const revision = servingRevision(record, ofService(replicas, service)) ?? record.revision;
      const pinned = workloadKind(revision.workload).pullsOnRestart ? undefined : revision.pinned;
      revisions.set(service, revision);
      return storedGoal(record, revision, local, { force: "restart", pinned });
    });
    return converge(session, {
      goals: await withFollowers(session, goals, local),
      removals: {},
      stamp: (name) => {
        const { commit, change, added } = revisions.get(name) ?? {};
        return { cause: "restart", commit, change, added };
      },
    });
  });
}
