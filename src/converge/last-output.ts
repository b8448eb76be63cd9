// What history keeps of a version's output, since its containers go when it fails or is undone.

import type { FailureRecord, LastOutput, Pinned, Replica, ReplicaFailure, ServiceRecord } from "#model";
import { LINES_KEPT, LINES_SHOWN, ofService, revisionOf, runs } from "#model";
import { openLog, type Session } from "#session";
import { timeLimit } from "#util";

/** History is small, and is read by every command. */
const LONGEST_LINE = 300;
const REPLICAS_KEPT = 3;
/** An undo must not wait for a node that is lost. */
const READ_LIMIT_MS = 2000;

const stored = ({ context }: Session, lines: readonly string[]): string[] =>
  lines.map((line) => context.concealer.foreign(line).slice(0, LONGEST_LINE));

/** As many as can be had. */
async function lastLines(session: Session, replica: Replica, all: readonly Replica[]): Promise<string[]> {
  const lines: string[] = [];
  try {
    const log = await openLog(session, { replica, id: replica.id }, all);
    if (log?.overwritten)
      return [`(not kept: the secret at ${log.overwritten} had changed, and its old value could be in it)`];
    for await (const line of log?.({ tail: LINES_KEPT }, timeLimit(READ_LIMIT_MS, session.signal)) ?? [])
      lines.push(line);
  } catch {}
  return lines;
}

export function failureRecord(session: Session, { replica, reason, responses, logs }: ReplicaFailure): FailureRecord {
  const lines = stored(session, logs.slice(-LINES_SHOWN));
  return { replica, responses, reason: session.context.concealer.own(reason), logs: lines };
}

/** A one-shot's failure has no lines, since they were shown as they came. Its container is among the `replicas`. */
export async function failedOutput(
  session: Session,
  revision: number,
  failures: readonly ReplicaFailure[],
  replicas: readonly Replica[],
): Promise<LastOutput> {
  const outputs = failures.slice(0, REPLICAS_KEPT).map(async ({ replica: name, logs }) => {
    const left = logs.length === 0 && replicas.find((replica) => replica.name === name);
    return { name, lines: stored(session, left ? await lastLines(session, left, replicas) : logs) };
  });
  return { revision, ending: "failed", replicas: await Promise.all(outputs) };
}

/** Of the replicas that an undo is about to replace or remove. Nothing if history has the lines of their failure. */
export async function undoneOutput(
  session: Session,
  service: string,
  record: ServiceRecord,
  wanted: Pinned | undefined,
  all: readonly Replica[],
): Promise<LastOutput | undefined> {
  const leaving = ofService(all, service).filter((replica) => !wanted || !runs(replica, wanted));
  const revision = Math.max(0, ...leaving.map((replica) => revisionOf(replica, record)?.number ?? 0));
  if (revision === 0 || (record.previous?.revision === revision && record.previous.ending === "failed"))
    return undefined;
  const outputs = leaving
    .filter((replica) => revisionOf(replica, record)?.number === revision)
    .sort((a, b) => a.number - b.number)
    .slice(0, REPLICAS_KEPT)
    .map(async (replica) => ({ name: replica.name, lines: stored(session, await lastLines(session, replica, all)) }));
  return { revision, ending: "undone", replicas: await Promise.all(outputs) };
}
