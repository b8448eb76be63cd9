import { converge } from "#converge/converge";
import type { Summary } from "#model/events";
import { ofService } from "#model/replica";
import { statedCount } from "#model/traits";
import type { ChangeFlags, Context } from "#session/context";
import { withProject } from "#session/find-project";
import { loadLocalInputs, runningRecordOf, servingRevision, storedGoal } from "#session/stored";

export function scale(context: Context, counts: ReadonlyMap<string, number>, flags: ChangeFlags): Promise<Summary> {
  return withProject(context, flags, "writes", async (session) => {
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
