import { describeHolder, type Holder, liveHolder } from "#history/lock";
import { currentRevision, type RolloutState, type ServiceRecord } from "#model/history";
import { runs } from "#model/identity";
import { isLive, isReady, type Replica } from "#model/replica";
import { isGlobal } from "#model/traits";
import { podOf } from "#model/workload";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { type Session, withSession } from "#session/session";
import { recordOf } from "#session/stored";
import { sleep } from "#util/clock";
import { formatDuration } from "#util/duration";
import { refusal } from "#util/errors";

const POLL_MS = 250;

export interface StatusFlags extends ChangeFlags {
  readonly watch?: boolean;
  /** 0 waits for ever. */
  readonly timeout?: number;
}

export interface ServiceStatus {
  readonly service: string;
  readonly revision: number;
  /** `degraded`: the rollout completed, but replicas have stopped or turned unhealthy since. */
  readonly state: RolloutState | "degraded";
  readonly desired: number;
  /** Running replicas of the wanted revision, how many of those are ready, and running replicas of others. */
  readonly updated: number;
  readonly ready: number;
  readonly old: number;
  /** It is a Kubernetes Deployment. */
  readonly deployment?: true;
}

export interface StatusView {
  readonly complete: boolean;
  readonly services: readonly ServiceStatus[];
}

export function statusOf(
  service: string,
  record: ServiceRecord,
  all: readonly Replica[],
  holder: Holder | undefined,
): ServiceStatus {
  const revision = currentRevision(record);
  const live = all.filter((replica) => replica.service === service && isLive(replica));
  const updated = live.filter((replica) => revision && runs(replica, revision.pinned) && !record.forced[replica.id]);
  const ready = updated.filter(isReady).length;
  const places = new Set(all.flatMap((replica) => (replica.service === service ? replica.number : []))).size;
  const count = revision && isGlobal(revision.workload) ? Math.max(1, places) : record.count;
  const expected = revision?.workload.oneShot || record.finished || record.removed !== undefined ? 0 : count;
  const settling = updated.length >= expected && !updated.some(({ health }) => health === "unhealthy");
  let state: ServiceStatus["state"] = record.state;
  if (state === "rolling" && holder?.run !== record.run) state = "interrupted";
  if (state === "complete" && ready < expected)
    state = settling && updated.some(({ health }) => health === "starting") ? "rolling" : "degraded";
  return {
    service,
    revision: record.current,
    state,
    desired: expected,
    updated: updated.length,
    ready,
    old: live.length - updated.length,
    ...(podOf(revision?.workload) && { deployment: true }),
  };
}

export function describeStatus({ revision, state, desired, updated, ready, old }: ServiceStatus): string {
  const counts = `${updated} of ${desired} updated, ${ready} ready${old > 0 ? `, ${old} old` : ""}`;
  const words: Readonly<Record<typeof state, string>> = {
    rolling: "is rolling out",
    complete: "is rolled out",
    paused: "is paused",
    failed: "failed",
    "rolled-back": "failed, and was rolled back",
    interrupted: "was interrupted; `docker orchestrate deploy` or `rollout undo` carries on",
    degraded: "was rolled out, but is no longer ready",
  };
  return `revision ${revision} ${words[state]}${desired > 0 || old > 0 ? ` (${counts})` : ""}`;
}

async function look(
  session: Session,
  service: string | undefined,
): Promise<{ services: ServiceStatus[]; busy?: Holder }> {
  // A run writes its result before it lets the lock go, and takes the lock before it writes: look on both sides.
  const earlier = await liveHolder(session.locking);
  const [history, replicas] = await Promise.all([session.store.read(), session.target.replicas()]);
  const holder = (await liveHolder(session.locking)) ?? earlier;
  const records = Object.entries(history.services).filter(([name, record]) =>
    service ? name === service : record.removed === undefined,
  );
  const services = records.map(([name, record]) => statusOf(name, record, replicas, holder));
  // The lock's holder may still come to this service.
  const passed = service && holder && history.services[service]?.run === holder.run;
  return { services, busy: passed ? undefined : holder };
}

export function status(context: Context, service: string | undefined, flags: StatusFlags): Promise<StatusView> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const deadline = flags.timeout ? Date.now() + flags.timeout : Infinity;
    const told = new Map<string | undefined, string>();
    const tell = (name: string | undefined, text: string): void => {
      if (told.get(name) !== text) session.emit({ type: "progress", service: name, text });
      told.set(name, text);
    };
    for (;;) {
      const { services, busy } = await look(session, service);
      const rolling = services.filter(({ state }) => state === "rolling");
      const open = Boolean(busy) || rolling.length > 0;
      if (!open && service) recordOf(session, service);
      if (!open && services.length === 0)
        throw refusal(`Project ${session.project} has no history.`, "Run `docker orchestrate deploy` first.");
      if (busy && rolling.length === 0) tell(undefined, `waiting for ${describeHolder(busy)}`);
      const late = open && Date.now() >= deadline;
      if (late)
        session.emit({ type: "warning", text: `The rollout did not finish in ${formatDuration(flags.timeout ?? 0)}.` });
      if (!open || late || flags.watch === false)
        return { complete: !open && services.every(({ state }) => state === "complete"), services };
      for (const each of rolling) tell(each.service, describeStatus(each));
      await sleep(POLL_MS, session.signal);
    }
  });
}
