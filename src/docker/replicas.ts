// A listed container in the model's terms.
import { COMPOSE_LABEL, type ForeignContainer, isLive, LABEL, type ListedContainer, type Replica } from "#model";
import { containerIn, containerMounts, containerName, containerNetworks, containerPorts } from "./containers.ts";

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
