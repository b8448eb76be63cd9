import { converge } from "#converge/converge";
import { workloadKind } from "#kinds/all";
import type { Summary } from "#model/events";
import type { Revision } from "#model/history";
import { ofService } from "#model/replica";
import type { ChangeFlags, Context } from "#session/context";
import { withProject } from "#session/find-project";
import { loadLocalInputs, runningRecordOf, servingRevision, storedGoal, withFollowers } from "#session/stored";
import { refusal } from "#util/errors";

export function restart(context: Context, services: readonly string[], flags: ChangeFlags): Promise<Summary> {
  return withProject(context, flags, "writes", async (session) => {
    const local = await loadLocalInputs(session, services);
    const replicas = await session.target.replicas();
    const revisions = new Map<string, Revision>();
    const goals = services.map((service) => {
      const record = runningRecordOf(session, service);
      if (record.paused)
        throw refusal(`Service ${service} is paused.`, `Run \`docker orchestrate rollout resume ${service}\` first.`);
      const revision = servingRevision(record, ofService(replicas, service)) ?? record.revision;
      const pinned = workloadKind(revision.workload).pullsOnRestart ? undefined : revision.pinned;
      revisions.set(service, revision);
      return storedGoal(record, revision, local, { force: "restart", pinned });
    });
    return converge(session, {
      goals: await withFollowers(session, goals, local),
      removals: {},
      stamp: (name) => ({ cause: "restart", change: revisions.get(name)?.change, added: revisions.get(name)?.added }),
    });
  });
}
