import { converge } from "#converge/converge";
import { withEvents } from "#history/revisions";
import { goalOf, type Summary } from "#model";
import { type Context, loadLocalInputs, recordOf, storedGoal, withFollowers, withProject } from "#session";
import { refusal } from "#util";

export function resume(context: Context, service: string | undefined): Promise<Summary> {
  return withProject(context, "writes", async (session) => {
    const local = await loadLocalInputs(session, service ? [service] : undefined);
    const all = Object.keys(session.store.history.services);
    const paused = (service ? [service] : all)
      .map((name) => recordOf(session, name))
      // A canary whose command was killed waits just as a paused one does.
      .filter(({ paused, canary, removed }) => (paused || canary) && removed === undefined);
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
