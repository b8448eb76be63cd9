import { currentWorkload, isLive, ofService, revisionOf } from "#model";
import type { Declared } from "#sources/compose/workloads";
import type { Session } from "./session.ts";

/** `restart: "no"` only suggests a one-shot. A service that ran as a server stays one, until it exits by itself. */
export async function withServers(
  { target, store }: Session,
  declared: ReadonlyMap<string, Declared>,
): Promise<ReadonlyMap<string, Declared>> {
  if (![...declared.values()].some(({ workload }) => workload.oneShot === "inferred")) return declared;
  const replicas = await target.replicas();
  const isServer = (name: string): boolean => {
    const record = store.history.services[name];
    const own = ofService(replicas, name);
    if (own.some(isLive))
      return own.some((replica) => isLive(replica) && !revisionOf(replica, record)?.workload.oneShot);
    const last = currentWorkload(record);
    return (
      last?.definition.restart === "no" && !last.oneShot && !record?.finished && !own.some(({ finished }) => finished)
    );
  };
  const resolved = ({ workload, hooks }: Declared): Declared => ({
    hooks,
    workload:
      workload.oneShot === "inferred" && isServer(workload.name) ? { ...workload, oneShot: undefined } : workload,
  });
  return new Map([...declared].map(([name, service]) => [name, resolved(service)]));
}
