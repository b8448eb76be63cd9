import { confirm } from "#converge/converge";
import { type OneOff, ofService } from "#model";
import { type Context, loadLocalInputs, recordOf, servingRevision, storedGoal, withProject } from "#session";
import { refusal } from "#util";

/** It takes no lock, so that it neither holds a deploy up nor waits for the one whose hook calls it. */
export function run(context: Context, service: string, oneOff: OneOff): Promise<number> {
  return withProject(context, "peeks", async (session) => {
    const { target, store } = session;
    const local = await loadLocalInputs(session, [service]);
    if (local.declared.has(service) && !Object.hasOwn(store.history.services, service))
      throw refusal(
        `Service ${service} has never been deployed, so it has no revision to run.`,
        `Deploy it first. \`docker compose run --rm ${service}\` runs it as the files have it.`,
      );
    const record = recordOf(session, service);
    if (record.removed !== undefined) throw refusal(`Service ${service} was removed.`);
    const revision = servingRevision(record, ofService(await target.replicas(), service)) ?? record.revision;
    const goal = { ...storedGoal(record, revision, local), pinned: revision.pinned };
    const plan = await target.planOneOff(goal, oneOff, store.history);
    await confirm(session, plan.questions);
    return plan.run();
  });
}
