import { refusal } from "../model/errors.ts";
import type { Summary } from "../model/events.ts";
import { byHistory } from "./by-history.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { converge } from "./converge.ts";
import { withSession } from "./session.ts";
import { followersOf, recall, runningRecordOf, servingRevision, storedGoal } from "./stored.ts";

export function restart(context: Context, services: readonly string[], flags: ChangeFlags): Promise<Summary> {
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    const hand = await recall(session, services);
    const replicas = await session.target.replicas();
    const chosen = services.map((service) => {
      const record = runningRecordOf(session, service);
      if (record.paused)
        throw refusal(`Service ${service} is paused.`, `Run \`docker orchestrate rollout resume ${service}\` first.`);
      return {
        service,
        record,
        revision:
          servingRevision(
            record,
            replicas.filter((replica) => replica.service === service),
          ) ?? record.revision,
      };
    });
    // As in Kubernetes, new pods get their images by the pull policy.
    const goals = chosen.map(({ record, revision }) =>
      storedGoal(record, revision, hand, { force: "restart", ...(revision.workload.pod && { pinned: undefined }) }),
    );
    return converge(session, {
      goals: [...goals, ...(await followersOf(session, goals, hand))],
      removals: {},
      stamp: (name) => {
        const { change, added } = chosen.find(({ service }) => service === name)?.revision ?? {};
        return { cause: "restart", change, added };
      },
    });
  });
}
