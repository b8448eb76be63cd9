import { converge } from "#converge/converge";
import type { Summary } from "#model/events";
import { podOf } from "#model/workload";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { withSession } from "#session/session";
import { followersOf, loadLocalInputs, runningRecordOf, servingRevision, storedGoal } from "#session/stored";
import { refusal } from "#util/errors";

export function restart(context: Context, services: readonly string[], flags: ChangeFlags): Promise<Summary> {
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    const local = await loadLocalInputs(session, services);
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
      storedGoal(record, revision, local, { force: "restart", ...(podOf(revision.workload) && { pinned: undefined }) }),
    );
    return converge(session, {
      goals: [...goals, ...(await followersOf(session, goals, local))],
      removals: {},
      stamp: (name) => {
        const { change, added } = chosen.find(({ service }) => service === name)?.revision ?? {};
        return { cause: "restart", change, added };
      },
    });
  });
}
