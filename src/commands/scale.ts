import { converge } from "#converge/converge";
import { ofService, type Summary, statedCount } from "#model";
import { type Context, loadLocalInputs, runningRecordOf, servingRevision, storedGoal, withProject } from "#session";

export function scale(context: Context, counts: ReadonlyMap<string, number>): Promise<Summary> {
  return withProject(context, "writes", async (session) => {
    const local = await loadLocalInputs(session, [...counts.keys()]);
    const replicas = await session.target.replicas();
    const goals = [...counts].map(([service, count]) => {
      const record = runningRecordOf(session, service);
      const revision = servingRevision(record, ofService(replicas, service)) ?? record.revision;
      const stated = statedCount((local.declared.get(service) ?? record.revision).workload.definition);
      const notes =
        stated === undefined || stated === count
          ? []
          : [`The file states ${stated}, which the next deploy goes back to.`];
      return storedGoal(record, revision, local, { count, scaleOnly: true, notes });
    });
    return converge(session, {
      goals,
      removals: {},
      amend: (service, record) => ({ ...record, scaled: counts.get(service) }),
    });
  });
}
