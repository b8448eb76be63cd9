import { withEvents } from "#history/revisions";
import { type Context, loadLocalInputs, recordOf, withProject } from "#session";

/** Takes no lock: it must reach a rollout that another process is running. */
export function pause(context: Context, service: string): Promise<void> {
  return withProject(context, "peeks", async (session) => {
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
