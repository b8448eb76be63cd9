// Goals that come from history rather than from files.

import { newRecord, withEvents, withRecord, withRevision, withStandIns } from "#history/revisions";
import type { Goal, Replica, Revision, ServiceRecord, Workload } from "#model";
import {
  currentRevision,
  currentWorkload,
  hasWorked,
  isLive,
  jobOf,
  ofService,
  parentsOf,
  revisionOf,
  withSettingsOf,
} from "#model";
import { type Declared, declaredServices, secretValues } from "#sources/compose/workloads";
import { isProblem, messageOf, refusal } from "#util";
import { withServers } from "./servers.ts";
import type { Session } from "./session.ts";
import { currentWorkloads } from "./workloads.ts";

/** What only the files on this machine may supply. */
export interface LocalInputs {
  readonly declared: ReadonlyMap<string, Declared>;
  readonly secrets: Readonly<Record<string, string>>;
}

export async function localInputs(session: Session): Promise<LocalInputs> {
  const { files, emit } = session;
  try {
    if (files) {
      const declared = await withServers(session, await declaredServices(files));
      return { declared, secrets: await secretValues(files, declared) };
    }
  } catch (error) {
    if (!isProblem(error, "refused")) throw error;
    emit({
      type: "warning",
      text: `The project's files cannot be used, so this works from history alone. ${messageOf(error)}`,
    });
  }
  return { declared: new Map(), secrets: {} };
}

/** Gives the services that run unknown to history a revision, so that what follows can be undone. */
export async function takeOver(
  { target, store, context, run }: Session,
  services: readonly string[],
  declared: LocalInputs["declared"],
  holdsImages: boolean = run !== undefined,
): Promise<void> {
  const { history } = store;
  const hint = (service: string): Workload | undefined =>
    declared.get(service)?.workload ?? currentWorkload(history.services[service]);
  const hints = Object.fromEntries(services.map((service) => [service, hint(service)]));
  const [adoptions, standIns] = await Promise.all([
    target.adopt(hints, history),
    holdsImages ? target.holdImages(hints, history) : {},
  ]);
  for (const { workload, pinned, origin, count, ready, createdAt, startedBy } of adoptions) {
    const time = new Date(createdAt).toISOString();
    const cause = `taken over from ${startedBy}`;
    const outcome = ready ? "complete" : "failed";
    const revision = { time, user: context.self.user, cause, outcome, change: 0, workload, pinned } as const;
    store.stage((stored) => {
      const before = stored.services[workload.name] ?? newRecord(origin);
      const record = withRevision({ ...before, count, state: outcome, removed: undefined }, revision);
      return withRecord(stored, workload.name, withEvents(record, [{ time, text: cause }]));
    });
  }
  if (Object.keys(standIns).length > 0) store.stage((stored) => withStandIns(stored, standIns));
}

/** Readies history for a command on the given services, or on all. Without files, Compose's containers stay unknown. */
export async function loadLocalInputs(
  session: Session,
  services?: readonly string[],
  holdsImages?: boolean,
): Promise<LocalInputs> {
  const local = await localInputs(session);
  const known = (service: string): boolean =>
    local.declared.has(service) || Object.hasOwn(session.store.history.services, service);
  const names = services ?? Object.keys(session.store.history.services);
  await takeOver(session, names.filter(known), local.declared, holdsImages);
  return local;
}

/** A service's record with the revision that a command works on. */
export type LiveRecord = ServiceRecord & { readonly revision: Revision };

export function recordOf({ store, project }: Session, service: string): LiveRecord {
  const { services } = store.history;
  const record = Object.hasOwn(services, service) ? services[service] : undefined;
  const revision = currentRevision(record);
  if (record && revision) return { ...record, revision };
  const names = Object.keys(services).sort();
  throw refusal(
    `Project ${project} has no history of a service named ${service}.`,
    names.length > 0
      ? `It has: ${names.join(", ")}.`
      : "Run `docker orchestrate deploy` once. It takes running containers over, and restarts none that is unchanged.",
  );
}

/** The same, for a command that makes no sense for a removed service or a one-shot. */
export function runningRecordOf(session: Session, service: string): LiveRecord {
  const record = recordOf(session, service);
  if (record.removed !== undefined) {
    throw refusal(`Service ${service} was removed.`, `\`docker orchestrate rollout undo ${service}\` brings it back.`);
  }
  if (jobOf(record.revision.workload))
    throw refusal(`${service} runs to its end, and only an apply runs it.`, "To run it again, delete it and apply it.");
  if (record.revision.workload.oneShot) {
    throw refusal(
      `Service ${service} is a one-shot, which only a deploy runs.`,
      `Use \`docker orchestrate deploy ${service}\`.`,
    );
  }
  return record;
}

/** For a command that replaces replicas, which a pause forbids. */
export function unpausedRecordOf(session: Session, service: string): LiveRecord {
  const record = runningRecordOf(session, service);
  if (record.paused)
    throw refusal(`Service ${service} is paused.`, `Run \`docker orchestrate rollout resume ${service}\` first.`);
  return record;
}

/** The revision that serves: the wanted one, unless that has failed or waits behind a pause. */
export function servingRevision(record: ServiceRecord, replicas: readonly Replica[]): Revision | undefined {
  const worked = record.revisions.filter(hasWorked);
  const current = worked.find(({ number, outcome }) => number === record.current && outcome === "complete");
  const running = replicas.filter(isLive).map((replica) => revisionOf(replica, { ...record, revisions: worked }));
  return (
    current ??
    worked.findLast((revision) => running.includes(revision)) ??
    worked.findLast(({ outcome }) => outcome === "complete") ??
    currentRevision(record)
  );
}

export function storedGoal(
  record: ServiceRecord,
  { workload, pinned }: Revision,
  local: LocalInputs,
  more: Partial<Goal> = {},
): Goal {
  const declared = local.declared.get(workload.name);
  const leftOut = declared ? [] : workload.hostHookKeys;
  const notes =
    leftOut.length > 0 ? [`Left out, because the project's files are not at hand: ${leftOut.join(", ")}.`] : [];
  return {
    workload: withSettingsOf(currentWorkload(record), workload),
    pinned,
    origin: record.origin,
    nameTemplate: record.nameTemplate,
    count: record.count,
    secrets: local.secrets,
    hooks: declared?.hooks ?? {},
    ...more,
    notes: [...notes, ...(more.notes ?? [])],
  };
}

/** The other services that must be replaced if one of the goals is: they share its container, or asked to restart. */
export async function followersOf(
  session: Session,
  goals: readonly Goal[],
  local: LocalInputs,
  restarts: boolean = true,
): Promise<Goal[]> {
  const names = new Set(goals.map((goal) => goal.workload.name));
  const follows = ({ definition, name, oneShot }: Workload): boolean =>
    !names.has(name) &&
    !oneShot &&
    Object.entries(definition.depends_on ?? {}).some(
      ([dependency, { restart }]) =>
        names.has(dependency) && ((restarts && restart) || parentsOf(definition).includes(dependency)),
    );
  const workloads = [
    ...currentWorkloads(session.store.history),
    ...[...local.declared.values()].map(({ workload }) => workload),
  ];
  const found: string[] = [];
  for (let next = workloads.find(follows); next; next = workloads.find(follows)) {
    names.add(next.name);
    found.push(next.name);
  }
  if (found.length === 0) return [];
  await takeOver(session, found, local.declared);
  const replicas = await session.target.replicas();
  return found.flatMap((service) => {
    const record = session.store.history.services[service];
    const own = ofService(replicas, service);
    const revision = record && own.some(isLive) && servingRevision(record, own);
    return revision ? storedGoal(record, revision, local, { follower: true }) : [];
  });
}

export async function withFollowers(session: Session, goals: readonly Goal[], local: LocalInputs): Promise<Goal[]> {
  return [...goals, ...(await followersOf(session, goals, local))];
}
