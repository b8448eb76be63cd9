import { converge } from "#converge/converge";
import { formerVolumesOf, undoTarget, withUndone } from "#history/revisions";
import { workloadKind } from "#kinds/all";
import { currentRevision, currentWorkload, type Goal, type Revision, type ServiceRecord, type Summary } from "#model";
import { isOutdatedGateway } from "#plan/admission";
import { changedVariables } from "#plan/changes";
import { capacityOf } from "#plan/policy";
import { reverseOrder } from "#plan/sequence";
import type { Context, LiveRecord, Session } from "#session";
import { currentWorkloads, followersOf, loadLocalInputs, recordOf, storedGoal, withProject } from "#session";
import { refusal } from "#util";

interface Reversal {
  readonly targets: ReadonlyMap<string, Revision>;
  readonly removals: Readonly<Record<string, string>>;
}

export function undo(context: Context<{ toRevision?: number }>, service: string | undefined): Promise<Summary> {
  const { flags } = context;
  if (flags.toRevision && !service)
    throw refusal("--to-revision needs a service name: each service counts its own revisions.");
  return withProject(context, "writes", async (session) => {
    const local = await loadLocalInputs(session, service ? [service] : undefined);
    const { history } = session.store;
    const { targets, removals } = service
      ? { targets: new Map([[service, targetOf(session, service, flags.toRevision)]]), removals: {} }
      : lastChange(session);
    const goals = [...targets].map(([name, revision]): Goal => {
      const record = recordOf(session, name);
      // The count is not part of a revision, but an older one may allow fewer, as with a fixed port.
      const count = Math.min(record.count, capacityOf(revision.workload, record.count));
      return storedGoal(record, revision, local, {
        count,
        goesBack: true,
        formerVolumes: formerVolumesOf(record, revision),
        notes: caveats(record, revision),
      });
    });
    const followers = (await followersOf(session, goals, local)).filter(({ workload }) => !(workload.name in removals));
    return converge(session, {
      goals: [...goals, ...followers],
      removals,
      unpauses: true,
      undoes: true,
      order: reverseOrder(currentWorkloads(history), [...targets.keys()]),
      stamp: (name) => {
        const { number, commit, change, added } = targets.get(name) ?? {};
        return { cause: `undo to revision ${number}`, commit, change, added };
      },
      amend: (name, record) => {
        const target = targets.get(name);
        return target ? { ...withUndone(record, target), paused: undefined } : record;
      },
    });
  });
}

function targetOf(session: Session, service: string, number: number | undefined): Revision {
  const record = recordOf(session, service);
  const { oneShot, historyLimit } = record.revision.workload;
  if (oneShot) throw refusal(`Service ${service} is a one-shot. An undo never runs one.`);
  const target = number ? record.revisions.find((revision) => revision.number === number) : undoTarget(record);
  if (target && historyLimit > 0) return target;
  if (historyLimit === 0)
    throw refusal(
      `Undo is off for service ${service}: its ${workloadKind(record.revision.workload).historyLimitKey} is 0.`,
    );
  const kept = `History has ${record.revisions.map(({ number, outcome }) => `${number} (${outcome})`).join(", ")}.`;
  throw number
    ? refusal(`Service ${service} has no revision ${number}.`, kept)
    : refusal(
        `Service ${service} has no earlier revision that worked and was not undone.`,
        `${kept} --to-revision picks one.`,
      );
}

/** The change that an undo would take back from the service. After an unfinished undo, it is still the same one. */
function activeChange(record: ServiceRecord): number {
  const { change = 0, outcome } = currentRevision(record) ?? {};
  const leaving = record.revisions.findLast((old) => old.number < record.current && old.change > change);
  return record.removed ?? (outcome !== "complete" && leaving ? leaving.change : change);
}

/** What it takes to undo the latest change that is still in effect. */
function lastChange(session: Session): Reversal {
  const { history } = session.store;
  if (history.stalled) {
    throw refusal(
      "The last deploy failed before it changed any service, so there is nothing of it to undo.",
      "To go further back, name the service: docker orchestrate rollout undo SERVICE",
    );
  }
  const records = Object.entries(history.services).filter(([, record]) => !currentWorkload(record)?.oneShot);
  const latest = Math.max(0, ...records.map(([, record]) => activeChange(record)));
  const targets = new Map<string, Revision>();
  const removals: Record<string, string> = {};
  for (const [service, record] of records.filter(([, other]) => latest > 0 && activeChange(other) === latest)) {
    const current = currentRevision(record);
    if (record.removed === undefined && current?.added && current.change === latest)
      removals[service] = "the deploy that is undone added it";
    else if (undoTarget(record) || (current?.workload.historyLimit === 0 && current.number > 1))
      targets.set(service, targetOf(session, service, undefined));
  }
  // What an upgrade replaced cannot be steered, so the new gateway stays.
  for (const [service, { workload }] of targets)
    if (!session.target.swarm && isOutdatedGateway(session.project, workload)) targets.delete(service);
  if (targets.size > 0 || Object.keys(removals).length > 0) return { targets, removals };
  throw refusal(
    `Project ${session.project} has no deploy to undo.`,
    "`docker orchestrate rollout history SERVICE` shows what is kept. An undo restores no mounted file, and takes back no restart.",
  );
}

function caveats(record: LiveRecord, { workload, number }: Revision): string[] {
  const variables = changedVariables(record.revision.workload, workload);
  const { definition, resources } = workload;
  const files = [
    ...(definition.volumes ?? []).flatMap(({ type, source }) =>
      type === "bind" && !source?.endsWith(".sock") ? (source ?? []) : [],
    ),
    ...Object.values({ ...resources.configs, ...resources.secrets }).flatMap(({ file }) => file ?? []),
  ].filter((file) => !workload.sent?.some(({ source }) => source === file));
  return [
    `Goes back to revision ${number}${record.paused ? ", and ends the pause" : ""}.`,
    ...(variables.length > 0 ? [`Environment that goes back: ${variables.join(", ")}.`] : []),
    ...(files.length > 0 ? [`Mounted from the host, and so not restored: ${files.join(", ")}.`] : []),
  ];
}
