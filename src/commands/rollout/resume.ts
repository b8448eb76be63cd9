import { converge } from "#converge/converge";
import { withEvents } from "#history/revisions";
import type { Summary } from "#model/events";
import { goalOf } from "#model/goal";
import type { ChangeFlags, Context } from "#session/context";
import { withProject } from "#session/find-project";
import { loadLocalInputs, recordOf, storedGoal, withFollowers } from "#session/stored";
import { refusal } from "#util/errors";

export function resume(context: Context, service: string | undefined, flags: ChangeFlags): Promise<Summary> {
  return withProject(context, flags, "writes", async (session) => {
    const local = await loadLocalInputs(session, service ? [service] : undefined);
    const all = Object.keys(session.store.history.services);
    const paused = (service ? [service] : all)
      .map((name) => recordOf(session, name))
      .filter(({ paused, removed }) => paused && removed === undefined);
    if (paused.length === 0) throw refusal(service ? `Service ${service} is not paused.` : "No service is paused.");
    const goals = paused.map((record) => storedGoal(record, record.revision, local));
    const event = { time: new Date().toISOString(), text: `resumed by ${context.self.user}` };
    return converge(session, {
      goals: await withFollowers(session, goals, local),
      removals: {},
      unpauses: true,
      amend: (name, record) =>
        goalOf({ goals }, name) ? withEvents({ ...record, paused: undefined }, [event]) : record,
    });
  });
}
