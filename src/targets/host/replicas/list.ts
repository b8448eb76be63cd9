// The engine's view of containers, and its translation into replicas.

import { listContainers, toReplica } from "#docker";
import { COMPOSE_LABEL, LABEL, type ListedContainer, projectLabel, type Replica } from "#model";
import type { Host } from "#targets/shared/target";
import { asPod } from "../pods/members.ts";

/** Not one that `compose run` made, nor one that only has the labels of an image that Compose built. */
export const isReplicaOf = (project: string, { Labels }: ListedContainer): boolean =>
  Labels[COMPOSE_LABEL.project] === project && COMPOSE_LABEL.hash in Labels && Labels[COMPOSE_LABEL.oneOff] !== "True";

export async function listReplicas({ engine, project }: Host, service?: string): Promise<Replica[]> {
  const labels = [projectLabel(project), ...(service ? [`${COMPOSE_LABEL.service}=${service}`] : [])];
  const found = await listContainers(engine, ...labels);
  const partial = service && found.some(({ Labels }) => LABEL.pod in Labels);
  return replicasIn(project, found, partial ? await listContainers(engine, projectLabel(project)) : found);
}

/** `all` has the other containers of their pods. */
export const replicasIn = (
  project: string,
  listings: readonly ListedContainer[],
  all: readonly ListedContainer[] = listings,
): Replica[] =>
  listings
    .filter((listing) => isReplicaOf(project, listing))
    .map((listing) => {
      const pod = listing.Labels[LABEL.pod];
      if (!pod) return toReplica(listing);
      const others = all.filter(
        ({ Id, Labels }) => Id !== listing.Id && Labels[LABEL.pod] === pod && Labels[COMPOSE_LABEL.project] === project,
      );
      const replica = asPod(toReplica(listing), others.map(toReplica));
      // A pod's name passes to its successor as soon as that exists.
      return all.some(({ Labels }) => Labels[LABEL.replaces] === listing.Id) ? { ...replica, name: pod } : replica;
    });
