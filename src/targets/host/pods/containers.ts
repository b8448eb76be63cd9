// Finds the containers of a pod from its main one.

import { containerIn, inspectContainer, listContainers } from "#docker/containers";
import type { Container, ListedContainer } from "#model/engine-api";
import { LABEL, projectLabel } from "#model/labels";
import type { ReplicaRef } from "#model/plan";
import type { Host } from "#targets/shared/target";
import { troubleWith } from "../replicas/readiness.ts";

/** No container of a manifest can have this name. */
export const SANDBOX = "_sandbox";

/** None, for a replica that is no pod. */
export async function otherMembers({ engine, project }: Host, id: string): Promise<ListedContainer[]> {
  const pod = (await inspectContainer(engine, id))?.Config.Labels[LABEL.pod];
  if (!pod) return [];
  const all = await listContainers(engine, projectLabel(project), `${LABEL.pod}=${pod}`);
  return all.filter(({ Id }) => Id !== id);
}

/** By their names in the manifest. */
export async function inspectPod(host: Host, { id }: ReplicaRef): Promise<Map<string, Container>> {
  const ids = [id, ...(await otherMembers(host, id)).map(({ Id }) => Id)];
  const found = await Promise.all(ids.map((each) => inspectContainer(host.engine, each)));
  return new Map(
    found.flatMap((container) => (container ? [[container.Config.Labels[LABEL.container] ?? "", container]] : [])),
  );
}

/** The container that has the replica's address. */
export async function networkHolder({ engine }: Host, id: string): Promise<Container | undefined> {
  const container = await inspectContainer(engine, id);
  const [sandbox] = container?.Config.Labels[LABEL.pod] ? containerIn(container.HostConfig.NetworkMode) : [];
  return sandbox ? inspectContainer(engine, sandbox) : container;
}

export const roleOf = (container: Container): string | undefined => container.Config.Labels[LABEL.role];

/** Why a pod that was ready at `since` no longer is. */
export async function troubleInPod(
  host: Host,
  replica: ReplicaRef,
  since: number = Infinity,
): Promise<string | undefined> {
  for (const [name, container] of await inspectPod(host, replica)) {
    if (roleOf(container) === "init") continue;
    const restarted = container.RestartCount > 0 && Date.parse(container.State.StartedAt) > since;
    const trouble = troubleWith(container, undefined) ?? (restarted && "exited, and was restarted");
    if (trouble) return name === SANDBOX ? trouble : `container ${name} ${trouble}`;
  }
  return undefined;
}
