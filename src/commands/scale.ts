import type { Summary } from "../model/events.ts";
import { statedCount } from "../model/traits.ts";
import { byHistory } from "./by-history.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { converge } from "./converge.ts";
import { withSession } from "./session.ts";
import { recall, runningRecordOf, servingRevision, storedGoal } from "./stored.ts";

export function scale(context: Context, counts: ReadonlyMap<string, number>, flags: ChangeFlags): Promise<Summary> {
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    const hand = await recall(session, [...counts.keys()]);
    const replicas = await session.target.replicas();
    const goals = [...counts].map(([service, count]) => {
      const record = runningRecordOf(session, service);
      const revision =
        servingRevision(
          record,
          replicas.filter((replica) => replica.service === service),
        ) ?? record.revision;
      const stated = statedCount((hand.declared.get(service) ?? record.revision).workload.definition);
      const notes =
        stated === undefined || stated === count
          ? []
          : [`The file states ${stated}, which the next deploy goes back to.`];
      return storedGoal(record, revision, hand, { count, scaleOnly: true, notes });
    });
    return converge(session, {
      goals,
      removals: {},
      amend: (service, record) => ({ ...record, scaled: counts.get(service) }),
    });
  });
}
