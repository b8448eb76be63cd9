import { converge } from "#converge/converge";
import { withEvents } from "#history/revisions";
import type { Summary } from "#model/events";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { withSession } from "#session/session";
import { followersOf, loadLocalInputs, recordOf, storedGoal } from "#session/stored";
import { refusal } from "#util/errors";

/** Takes no lock: it must reach a rollout that another process is running. */
export function pause(context: Context, service: string, flags: ChangeFlags): Promise<void> {
  return withSession(context, flags, { ...byHistory(context, flags, "writes"), writes: false }, async (session) => {
    if (!session.store.history.services[service]) await loadLocalInputs(session, [service]);
    const { paused, state } = recordOf(session, service);
    const event = { time: new Date().toISOString(), text: `paused by ${context.self.user}` };
    if (!paused) await session.store.amend(service, (record) => withEvents({ ...record, paused: true }, [event]));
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
    const local = await loadLocalInputs(session, service ? [service] : undefined);
    const all = Object.keys(session.store.history.services);
    const paused = (service ? [service] : all)
      .map((name) => recordOf(session, name))
      .filter(({ paused, removed }) => paused && removed === undefined);
    if (paused.length === 0) throw refusal(service ? `Service ${service} is not paused.` : "No service is paused.");
    const goals = paused.map((record) => storedGoal(record, record.revision, local));
    const event = { time: new Date().toISOString(), text: `resumed by ${context.self.user}` };
    return converge(session, {
      goals: [...goals, ...(await followersOf(session, goals, local))],
      removals: {},
      unpauses: true,
      amend: (name, record) =>
        goals.some(({ workload }) => workload.name === name)
          ? withEvents({ ...record, paused: undefined }, [event])
          : record,
    });
  });
}
