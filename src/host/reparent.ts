// A container that shared one which has since been replaced cannot start again. A copy of it can.

import type { History, Revision } from "../model/history.ts";
import type { Replica } from "../model/replica.ts";
import { copiedFiles } from "../model/traits.ts";
import type { Workload } from "../model/workload.ts";
import { createReplica, patternFor } from "./clone.ts";
import { inspect } from "./containers.ts";
import { containerFiles, readCopiedFiles } from "./copied-files.ts";
import type { Host } from "./host.ts";
import { join } from "./joined-networks.ts";
import { removeReplica, startReplica } from "./lifecycle.ts";
import { closerLook } from "./observe.ts";
import { templateIn } from "./template.ts";

export async function lacksParent(
  host: Host,
  replica: Replica,
  workload: Workload,
  history: History,
): Promise<boolean> {
  const { parents } = await closerLook(host, { ...replica, state: "running" }, workload, history);
  return (await Promise.all(parents.map((id) => inspect(host.engine, id)))).includes(undefined);
}

/** `saved` are the copied files of a replica that has been removed. */
export async function recreate(
  host: Host,
  replica: Replica,
  { workload, pinned }: Revision,
  saved?: Readonly<Record<string, string>>,
): Promise<void> {
  const contents = saved ?? (await readCopiedFiles(host, workload, replica));
  const secrets = Object.fromEntries(copiedFiles(workload).map(({ source, path }) => [source, contents[path] ?? ""]));
  const pattern = await patternFor(host, workload, pinned, {
    files: containerFiles({ workload, secrets }),
    nameOf: () => replica.name,
  });
  const copy = await createReplica(host, pattern, {
    number: replica.number,
    predecessor: replica.id,
    inherited: replica.mounts,
    healthcheck: templateIn(pinned).Config.Healthcheck,
    accompanied: false,
  });
  await join(host, copy, replica.joined ?? []);
  await startReplica(host, copy, workload);
  await removeReplica(host, replica);
}
