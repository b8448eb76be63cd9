import { liveHolder } from "#history/lock";
import { ofService, type ServiceRecord } from "#model";
import type { ChangeFlags, Context, Session } from "#session";
import { knownSecrets, localInputs, recordOf, withProject } from "#session";
import { refusal } from "#util";
import { type HistoryView, historyView, revisionViews } from "#views/history";
import { revisionDiff } from "#views/revision-diff";
import { survey } from "#views/survey";

export interface HistoryFlags extends ChangeFlags {
  readonly revision?: number;
  readonly showSecrets?: boolean;
}

/** A rollout whose process has died still reads `rolling` in history. */
async function isAbandoned({ locking }: Session, record: ServiceRecord): Promise<boolean> {
  return record.state === "rolling" && (await liveHolder(locking))?.run !== record.run;
}

export function history(context: Context<HistoryFlags>, service: string): Promise<HistoryView> {
  return withProject(context, "reads", async (session) => {
    const { flags } = context;
    const record = recordOf(session, service);
    const [replicas, abandoned] = await Promise.all([session.target.replicas(), isAbandoned(session, record)]);
    const revisions = revisionViews(session, record, ofService(replicas, service), abandoned);
    const { workload } = record.revision;
    if (!flags.revision) return historyView(workload, revisions);
    const index = record.revisions.findIndex(({ number }) => number === flags.revision);
    const [before, after] = [record.revisions[index - 1], record.revisions[index]];
    if (!after)
      throw refusal(
        `Service ${service} has no revision ${flags.revision}.`,
        `History has ${revisions.map((view) => view.revision).join(", ")}.`,
      );

    const declared = (await localInputs(session)).declared.get(service)?.workload ?? [];
    const others = [declared, record.revisions.map(({ workload }) => workload)].flat();
    const values = [
      ...knownSecrets(session.store.history),
      ...[...others, session.files].flatMap((source) => [source?.sensitive ?? [], source?.fromEnvFiles ?? []].flat()),
    ];
    const diff = revisionDiff(before, after, flags.showSecrets ? undefined : { values, others });
    return { ...historyView(workload, revisions.slice(index, index + 1)), diff };
  });
}

export function projectHistory(context: Context<HistoryFlags>): Promise<HistoryView[]> {
  if (context.flags.revision) throw refusal("--revision needs a service name: each service counts its own revisions.");
  return withProject(context, "reads", async (session) => {
    const { services } = await survey(session);
    const names = Object.keys(session.store.history.services).sort();
    if (names.length === 0)
      throw refusal(`Project ${session.project} has no history.`, "Run `docker orchestrate deploy` first.");
    return names.map((service) => {
      const record = recordOf(session, service);
      const { replicas = [], status } = services.find(({ name }) => name === service) ?? {};
      const revisions = revisionViews(session, record, replicas, status?.state === "interrupted");
      return historyView(record.revision.workload, revisions);
    });
  });
}
