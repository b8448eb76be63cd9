import { undoTarget, withUndone } from "../history/revisions.ts";
import { refusal } from "../model/errors.ts";
import type { Summary } from "../model/events.ts";
import type { Goal } from "../model/goal.ts";
import { currentRevision, type History, type Revision, type ServiceRecord } from "../model/history.ts";
import type { Workload } from "../model/workload.ts";
import { changedVariables } from "../plan/changes.ts";
import { capacityOf } from "../plan/policy.ts";
import type { ChangeFlags, Context } from "./context.ts";
import { converge } from "./converge.ts";
import { byHistory, type Session, withSession } from "./session.ts";
import { followersOf, recall, recordOf, storedGoal } from "./stored.ts";

export interface UndoFlags extends ChangeFlags {
  readonly toRevision?: number;
}

interface Reversal {
  readonly targets: ReadonlyMap<string, Revision>;
  readonly removals: Readonly<Record<string, string>>;
}

export function undo(context: Context, service: string | undefined, flags: UndoFlags): Promise<Summary> {
  if (flags.toRevision && !service)
    throw refusal("--to-revision needs a service name: each service counts its own revisions.");
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    const hand = await recall(session, service ? [service] : undefined);
    const { history } = session.journal;
    const { targets, removals } = service
      ? { targets: new Map([[service, targetOf(session, service, flags.toRevision)]]), removals: {} }
      : lastChange(session, history);
    const goals = [...targets].map(([name, revision]): Goal => {
      const record = recordOf(session, name);
      // The count is not part of a revision, but an older one may allow fewer, as with a fixed port.
      const count = Math.min(record.count, capacityOf(revision.workload, record.count));
      return storedGoal(record, revision, hand, {
        count,
        goesBack: true,
        notes: caveats(record, record.revision.workload, revision),
      });
    });
    const followers = (await followersOf(session, goals, hand)).filter(({ workload }) => !(workload.name in removals));
    return converge(session, {
      goals: [...goals, ...followers],
      removals,
      unpauses: true,
      undoes: true,
      stamp: (name) => {
        const { number, change, added } = targets.get(name) ?? {};
        return { cause: `undo to revision ${number}`, change, added };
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
  if (historyLimit === 0) throw refusal(`Undo is off for service ${service}: its x-revision-history-limit is 0.`);
  const kept = `History has ${record.revisions.map(({ number, outcome }) => `${number} (${outcome})`).join(", ")}.`;
  throw number
    ? refusal(`Service ${service} has no revision ${number}.`, kept)
    : refusal(
        `Service ${service} has no earlier revision that worked and was not undone.`,
        `${kept} --to-revision picks one.`,
      );
}

/** What takes back the latest change that still stands. */
function lastChange(session: Session, history: History): Reversal {
  const changeOf = (record: ServiceRecord): number => record.removed ?? currentRevision(record)?.change ?? 0;
  const records = Object.entries(history.services).filter(([, record]) => !currentRevision(record)?.workload.oneShot);
  // An undo that did not finish comes first, although its revisions bear an older change's number.
  const unfinished = records.filter(([, record]) => {
    const current = currentRevision(record);
    return (
      record.removed === undefined &&
      current?.outcome !== "complete" &&
      record.revisions.some(({ number, change }) => number < record.current && change > (current?.change ?? 0))
    );
  });
  const latest = Math.max(0, ...records.map(([, record]) => changeOf(record)));
  const changed =
    unfinished.length > 0 ? unfinished : records.filter(([, record]) => latest > 0 && changeOf(record) === latest);
  const added = changed.filter(([, record]) => record.removed === undefined && currentRevision(record)?.added);
  const back = changed.filter((entry) => !added.includes(entry));
  if (
    !back.some(([, record]) => undoTarget(record) || currentRevision(record)?.workload.historyLimit === 0) &&
    added.length === 0
  ) {
    throw refusal(
      `Project ${session.project} has no deploy to undo.`,
      "`docker orchestrate rollout history SERVICE` shows what is kept.",
    );
  }
  return {
    targets: new Map(back.map(([service]) => [service, targetOf(session, service, undefined)])),
    removals: Object.fromEntries(added.map(([service]) => [service, "the deploy that is undone added it"])),
  };
}

function caveats(record: ServiceRecord, from: Workload, { workload, number }: Revision): string[] {
  const variables = changedVariables(from, workload);
  const { definition, resources } = workload;
  const files = [
    ...(definition.volumes ?? []).flatMap(({ type, source }) =>
      type === "bind" && !source?.endsWith(".sock") ? (source ?? []) : [],
    ),
    ...Object.values({ ...resources.configs, ...resources.secrets }).flatMap(({ file }) => file ?? []),
  ];
  return [
    `Goes back to revision ${number}${record.paused ? ", and ends the pause" : ""}.`,
    ...(variables.length > 0 ? [`Environment that goes back: ${variables.join(", ")}.`] : []),
    ...(files.length > 0 ? [`Mounted from the host, and so not restored: ${files.join(", ")}.`] : []),
  ];
}
