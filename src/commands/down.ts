import { converge } from "#converge/converge";
import { readObjects } from "#history/objects";
import type { Summary } from "#model";
import { appliedNames, type Context, loadLocalInputs, type Session, withProject } from "#session";
import { dismantle, keepOnly } from "./manifests/delete.ts";

export const down = (context: Context): Promise<Summary> => withProject(context, "destroys", removeProject);

export async function removeProject(session: Session): Promise<Summary> {
  const { target, store, context } = session;
  const services = (await target.replicas()).map(({ service }) => service);
  // So that containers which Compose started get their `pre_stop` too.
  await loadLocalInputs(session, services, false);
  const applied = [...appliedNames(store.history), ...Object.keys(await readObjects(session.locking.records))];
  const known = services.length + applied.length > 0 || store.exists;
  const summary = await converge(session, {
    questions:
      applied.length > 0 && !context.flags.projectName
        ? [`Project ${session.project} also holds what manifests made, which would go too: ${applied.join(", ")}.`]
        : [],
    goals: [],
    objects: {},
    removals: Object.fromEntries(services.map((service) => [service, "down"])),
    ownGrace: true,
  });
  if (summary.result !== "ok") return summary;
  await keepOnly(session, {});
  await dismantle(session);
  session.emit({
    type: "note",
    text: known
      ? `Project ${session.project} and its history are removed. Its volumes are kept.`
      : `Project ${session.project} has no container and no history.`,
  });
  return summary;
}
