// A container cannot start again once the one whose namespaces or volumes it shared is gone. A copy of it can.

import { inspectContainer } from "#docker";
import type { History, Replica, Revision, Workload } from "#model";
import { containerTemplate, copiedFiles, parentsOf } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import type { Host } from "#targets/shared/target";
import { joinNetworks } from "../replicas/joined-networks.ts";
import { removeReplica } from "../replicas/lifecycle.ts";
import { withDetails } from "../replicas/observe.ts";
import { createReplica, resolveTemplate } from "./clone.ts";
import { containerFiles, readCopiedFiles } from "./copied-files.ts";
import { startWithHooks } from "./lifecycle.ts";

export async function lacksParent(
  host: Host,
  replica: Replica,
  workload: Workload,
  history: History,
): Promise<boolean> {
  if (parentsOf(workload.definition).length === 0) return false;
  const { parents } = await withDetails(host, { ...replica, state: "running" }, workload, history);
  return (await Promise.all(parents.map((id) => inspectContainer(host.engine, id)))).includes(undefined);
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
  const resolved = await resolveTemplate(host, { workload, pinned }, containerFiles({ workload, secrets }));
  const copy = await createReplica(host, resolved, {
    name: replica.name,
    number: replica.number,
    predecessor: replica.id,
    inherited: replica.mounts,
    healthcheck: containerTemplate(pinned).Config.Healthcheck,
    besideOthers: false,
  });
  const admitted = Object.keys(replica.networks).filter((name) => isAdmissionNetwork(host.project, name));
  await joinNetworks(host, copy, [
    ...(replica.joined ?? []),
    ...admitted.map((name) => ({ name, aliases: [workload.name] })),
  ]);
  await startWithHooks(host, copy, workload);
  await removeReplica(host, replica);
}
