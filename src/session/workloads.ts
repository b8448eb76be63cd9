// The workloads that history has as wanted.
import { currentWorkload, type History } from "#model/history";
import { manifestOf, type Workload } from "#model/workload";

export function liveWorkload({ services }: History, name: string): Workload | undefined {
  const record = Object.hasOwn(services, name) ? services[name] : undefined;
  return record?.removed === undefined ? currentWorkload(record) : undefined;
}

export const liveWorkloads = (history: History): Workload[] =>
  Object.keys(history.services).flatMap((name) => liveWorkload(history, name) ?? []);

/** The services that `apply` made, which no Compose file has a say over. */
export const appliedNames = (history: History): string[] =>
  liveWorkloads(history)
    .filter(manifestOf)
    .map(({ name }) => name);
