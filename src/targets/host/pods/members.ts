// A pod is a replica, its main container, and the containers that bear the same pod label.

import type { ListedContainer } from "#model/engine-api";
import { COMPOSE_LABEL, LABEL } from "#model/labels";
import type { Member, Replica } from "#model/replica";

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
  // One that was removed by hand is missed as one that has stopped.
  if (!sandbox && main.parents[0])
    members.push({ id: main.parents[0], name: "sandbox", role: "sandbox", state: "stopped" });
  const healths = members
    .filter(({ role }) => role !== "init")
    .map(({ state, health }) => (state === "running" ? health : "unhealthy"));
  const { networks, ports } = (main.parents.length > 0 && sandbox) || main;
  return {
    ...main,
    name: main.labels[LABEL.pod] ?? main.name,
    health:
      main.state === "running"
        ? (["unhealthy", "starting", "healthy"] as const).find((health) => healths.includes(health))
        : undefined,
    networks,
    ports,
    members,
  };
}

/** What a run left that was killed while it made a pod. */
export function orphanedMembers(project: string, containers: readonly ListedContainer[]): ListedContainer[] {
  const own = containers.filter(({ Labels }) => LABEL.pod in Labels && Labels[COMPOSE_LABEL.project] === project);
  const whole = new Set(
    own.filter(({ Labels }) => Labels[LABEL.role] === "main").map(({ Labels }) => Labels[LABEL.pod]),
  );
  return own.filter(({ Labels }) => !whole.has(Labels[LABEL.pod]));
}
