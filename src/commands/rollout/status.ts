import { describeHolder, type Holder, liveHolder } from "#history/lock";
import { ofService } from "#model";
import { type Context, recordOf, type Session, withProject } from "#session";
import { formatDuration, refusal, sleep } from "#util";
import { describeStatus, type ServiceStatus, type StatusView, statusOf } from "#views/status";
import { trafficByVersion } from "#views/traffic";

const POLL_MS = 250;

async function poll(session: Session, names: readonly string[]): Promise<{ services: ServiceStatus[]; busy?: Holder }> {
  // A run writes its result before it lets the lock go, and takes the lock before it writes: look on both sides.
  const earlier = await liveHolder(session.locking);
  const [history, replicas] = await Promise.all([session.store.read(), session.target.replicas()]);
  const holder = (await liveHolder(session.locking)) ?? earlier;
  const records = Object.entries(history.services).filter(([name, record]) =>
    names.length > 0 ? names.includes(name) : record.removed === undefined,
  );
  const services = records.map(([name, record]) => statusOf(name, record, replicas, holder));
  // The lock's holder may still come to these services.
  const passed = names.length > 0 && holder && names.every((name) => history.services[name]?.run === holder.run);
  return { services, busy: passed ? undefined : holder };
}

async function withTraffic({ target, store }: Session, status: ServiceStatus): Promise<ServiceStatus> {
  const { service, canary, old, updated } = status;
  if (!target.traffic || !(canary || (old > 0 && updated > 0))) return status;
  const [{ services }, replicas] = await Promise.all([store.read(), target.replicas()]);
  const [record, own] = [services[service], ofService(replicas, service)];
  const traffic = await target.traffic(own, replicas);
  return record && traffic ? { ...status, traffic: trafficByVersion(record, own, traffic) } : status;
}

/** With no names, the whole project. With no `timeout`, or one of 0, it waits for ever. */
export function status(
  context: Context<{ timeout?: number }>,
  names: readonly string[],
  watch: boolean,
): Promise<StatusView> {
  return withProject(context, "reads", async (session) => {
    const { timeout = 0 } = context.flags;
    const deadline = timeout ? Date.now() + timeout : Infinity;
    const reported = new Map<string | undefined, string>();
    const report = (name: string | undefined, text: string): void => {
      if (reported.get(name) !== text) session.emit({ type: "progress", service: name, text });
      reported.set(name, text);
    };
    for (;;) {
      const { services, busy } = await poll(session, names);
      const rolling = services.filter(({ state }) => state === "rolling");
      const pending = Boolean(busy) || rolling.length > 0;
      if (!pending) for (const name of names) recordOf(session, name);
      if (!pending && services.length === 0)
        throw refusal(`Project ${session.project} has no history.`, "Run `docker orchestrate deploy` first.");
      if (busy && rolling.length === 0) report(undefined, `waiting for ${describeHolder(busy)}`);
      const late = pending && Date.now() >= deadline;
      if (late) session.emit({ type: "warning", text: `The rollout did not finish in ${formatDuration(timeout)}.` });
      if (!pending || late || !watch)
        return {
          complete: !pending && services.every(({ state }) => state === "complete"),
          services: await Promise.all(services.map((one) => withTraffic(session, one))),
        };
      for (const each of rolling) report(each.service, describeStatus(each));
      await sleep(POLL_MS, session.signal);
    }
  });
}
