// A pod is one replica: its main container, and the other containers that have the same pod label.

import { containerIn, inspectContainer, listContainers } from "#docker";
import type { Container, Labels, ListedContainer, Member, Pod, Replica, ReplicaRef } from "#model";
import { COMPOSE_LABEL, LABEL, mainOf, projectLabel } from "#model";
import type { Host } from "#targets/shared/target";

/** No container of a manifest can have this name. */
export const SANDBOX = "_sandbox";

export function membersLabel(pod: Pod, sandbox: boolean): Labels {
  const others = pod.containers.filter((one) => one !== mainOf(pod) && one.role !== "init");
  const all = [...others, ...(sandbox ? [{ name: SANDBOX, role: "sandbox" }] : [])];
  return { [LABEL.members]: all.map(({ name, role }) => `${name}:${role}`).join(",") };
}

/** Containers that were removed by hand count as stopped. Of a pod that does not list them, only its network tells. */
function removedMembers({ labels, parents }: Replica, present: readonly Member[]): Member[] {
  const listed = labels[LABEL.members] ?? (parents.length > 0 ? `${SANDBOX}:sandbox` : "");
  return [...listed.matchAll(/([^,:]+):(\w+)/g)]
    .filter(([, name]) => !present.some((member) => member.name === name))
    .map(([, name = "", role]) => ({ id: "-", name, role: role as Member["role"], state: "stopped" }));
}

export function asPod(main: Replica, others: readonly Replica[]): Replica {
  const members = [main, ...others].map(
    ({ id, labels, state, health }): Member => ({
      id,
      name: labels[LABEL.container] ?? "",
      role: labels[LABEL.role] as Member["role"],
      state,
      health,
    }),
  );
  const sandbox = others.find(({ labels }) => labels[LABEL.role] === "sandbox");
  const removed = removedMembers(main, members);
  members.push(...removed);
  const healths = members
    .filter(({ role }) => role !== "init")
    .map(({ state, health }) => (state === "running" ? health : "unhealthy"));
  const apps = [main, ...others.filter(({ labels }) => labels[LABEL.role] === "app")];
  const { networks, ports } = (main.parents.length > 0 && sandbox) || main;
  return {
    ...main,
    name: main.labels[LABEL.podName] ?? main.labels[LABEL.pod] ?? main.name,
    ...(LABEL.finite in main.labels &&
      !removed.some(({ role }) => role === "app") &&
      apps.every(({ status }) => status.startsWith("Exited (0)")) && { finished: true }),
    health:
      main.state === "running"
        ? (["unhealthy", "starting", "healthy"] as const).find((health) => healths.includes(health))
        : undefined,
    networks,
    ports,
    members,
  };
}

export const isPodMember = (project: string, { Labels }: ListedContainer): boolean =>
  LABEL.pod in Labels && Labels[COMPOSE_LABEL.project] === project;

/** The containers of pods that have no main one, because a run was killed while it created them. */
export function orphanedMembers(project: string, containers: readonly ListedContainer[]): ListedContainer[] {
  const own = containers.filter((listing) => isPodMember(project, listing));
  const whole = new Set(
    own.filter(({ Labels }) => Labels[LABEL.role] === "main").map(({ Labels }) => Labels[LABEL.pod]),
  );
  return own.filter(({ Labels }) => !whole.has(Labels[LABEL.pod]));
}

/** None, for a replica that is no pod. */
export async function otherMembers({ engine, project }: Host, id: string): Promise<ListedContainer[]> {
  const pod = (await inspectContainer(engine, id))?.Config.Labels[LABEL.pod];
  if (!pod) return [];
  const all = await listContainers(engine, projectLabel(project), `${LABEL.pod}=${pod}`);
  return all.filter(({ Id }) => Id !== id);
}

/** The pod's containers, by their names in the manifest. */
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

export const hasSucceeded = ({ State }: Container): boolean => State.Status === "exited" && State.ExitCode === 0;

export const isApp = (container: Container): boolean => ["main", "app"].includes(roleOf(container) ?? "");

export const roleOf = (container: Container): string | undefined => container.Config.Labels[LABEL.role];
