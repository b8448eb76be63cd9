// The engine's view of containers, and its translation into replicas.

import {
  containerIn,
  containerMounts,
  containerName,
  containerNetworks,
  containerPorts,
  listContainers,
} from "#docker/containers";
import type { ListedContainer } from "#model/engine-api";
import { COMPOSE_LABEL, LABEL, projectLabel } from "#model/labels";
import { type ForeignContainer, isLive, type Replica } from "#model/replica";
import type { Host } from "../host.ts";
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
      return asPod(toReplica(listing), others.map(toReplica));
    });

const STATES: Readonly<Record<string, Replica["state"]>> = {
  created: "created",
  running: "running",
  paused: "running",
  restarting: "restarting",
};

export const toForeign = (listing: ListedContainer): ForeignContainer => {
  const replica = toReplica(listing);
  return { ...replica, project: listing.Labels[COMPOSE_LABEL.project], live: isLive(replica) };
};

export function toReplica(listing: ListedContainer): Replica {
  const { Labels: labels } = listing;
  return {
    id: listing.Id,
    name: containerName(listing),
    service: labels[COMPOSE_LABEL.service] ?? "",
    number: Number(labels[COMPOSE_LABEL.number] ?? 1),
    state: STATES[listing.State] ?? "stopped",
    health: /\((?:health: )?(starting|healthy|unhealthy)\)/.exec(listing.Status)?.[1] as Replica["health"],
    status: listing.Status,
    createdAt: listing.Created * 1000,
    image: listing.Image,
    imageId: listing.ImageID,
    imageAliases: listing.ImageManifestDescriptor?.digest ? [listing.ImageManifestDescriptor.digest] : undefined,
    command: listing.Command,
    hash: labels[LABEL.hash] ?? labels[COMPOSE_LABEL.hash] ?? "",
    // A reload changes a gateway's files, and cannot change its label.
    files: LABEL.gatewayFor in labels ? undefined : labels[LABEL.files],
    replaces: labels[LABEL.replaces],
    labels,
    mounts: containerMounts(listing),
    ports: containerPorts(listing),
    networks: containerNetworks(listing),
    parents: containerIn(listing.HostConfig.NetworkMode),
  };
}
