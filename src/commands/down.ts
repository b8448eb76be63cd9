import { readObjects } from "../history/objects.ts";
import type { Summary } from "../model/events.ts";
import { currentRevision } from "../model/history.ts";
import { byHistory } from "./by-history.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { converge } from "./converge.ts";
import { withSession } from "./session.ts";
import { recall } from "./stored.ts";

export function down(context: Context, flags: ChangeFlags): Promise<Summary> {
  return withSession(context, flags, byHistory(context, flags, "destroys"), async (session) => {
    const { target, journal } = session;
    const services = (await target.replicas()).map(({ service }) => service);
    // So that containers which Compose started get their `pre_stop` too.
    await recall(session, services, false);
    const applied = [
      ...Object.entries(journal.history.services).flatMap(([name, record]) =>
        record.removed === undefined && currentRevision(record)?.workload.manifest ? name : [],
      ),
      ...Object.keys(await readObjects(session.locking.shelf)),
    ];
    const known = services.length + applied.length > 0 || journal.exists;
    const summary = await converge(session, {
      questions:
        applied.length > 0 && !flags.projectName
          ? [`Project ${session.project} also holds what manifests made, which would go too: ${applied.join(", ")}.`]
          : [],
      goals: [],
      removals: Object.fromEntries(services.map((service) => [service, "down"])),
      ownGrace: true,
    });
    if (summary.result !== "ok") return summary;
    await (await import("./delete.ts")).keepOnly(session, {});
    await target.dismantle();
    await target.end(undefined);
    await journal.erase();
    session.emit({
      type: "note",
      text: known
        ? `Project ${session.project} and its history are removed. Its volumes are kept.`
        : `Project ${session.project} has no container and no history.`,
    });
    return summary;
  });
}
