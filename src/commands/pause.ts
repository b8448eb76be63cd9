import { withEvents } from "../history/revisions.ts";
import { refusal } from "../model/errors.ts";
import type { Summary } from "../model/events.ts";
import { byHistory } from "./by-history.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { converge } from "./converge.ts";
import { withSession } from "./session.ts";
import { followersOf, recall, recordOf, storedGoal } from "./stored.ts";

/** Takes no lock: it must reach a rollout that another process is running. */
export function pause(context: Context, service: string, flags: ChangeFlags): Promise<void> {
  return withSession(context, flags, { ...byHistory(context, flags, "writes"), writes: false }, async (session) => {
    if (!session.journal.history.services[service]) await recall(session, [service]);
    const { paused, state } = recordOf(session, service);
    const event = { time: new Date().toISOString(), text: `paused by ${context.self.user}` };
    if (!paused) await session.journal.amend(service, (record) => withEvents({ ...record, paused: true }, [event]));
    const effect =
      state === "rolling"
        ? "Its rollout stops after the batch that is under way"
        : "Changes are recorded but not rolled out";
    session.emit({
      type: "note",
      text: `Service ${service} is ${paused ? "already " : ""}paused. ${effect}, until \`docker orchestrate rollout resume ${service}\`.`,
    });
  });
}

export function resume(context: Context, service: string | undefined, flags: ChangeFlags): Promise<Summary> {
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    const hand = await recall(session, service ? [service] : undefined);
    const all = Object.keys(session.journal.history.services);
    const paused = (service ? [service] : all)
      .map((name) => recordOf(session, name))
      .filter(({ paused, removed }) => paused && removed === undefined);
    if (paused.length === 0) throw refusal(service ? `Service ${service} is not paused.` : "No service is paused.");
    const goals = paused.map((record) => storedGoal(record, record.revision, hand));
    const event = { time: new Date().toISOString(), text: `resumed by ${context.self.user}` };
    return converge(session, {
      goals: [...goals, ...(await followersOf(session, goals, hand))],
      removals: {},
      unpauses: true,
      amend: (name, record) =>
        goals.some(({ workload }) => workload.name === name)
          ? withEvents({ ...record, paused: undefined }, [event])
          : record,
    });
  });
}
