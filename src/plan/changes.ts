// Whether a replica is what is wanted, and if not, why.
import type { Goal, Identity, Replica, ServiceRecord, Workload } from "#model";
import {
  COMPOSE_LABEL,
  copiedFiles,
  declaredMounts,
  fileMounts,
  filesLabel,
  gatewayFor,
  hashedPart,
  holdsDatabase,
  inSlot,
  isAnonymous,
  isCanary,
  isHeld,
  isLive,
  isReady,
  isSentVolume,
  lostMember,
  mountsOf,
  networkNames,
  parentsOf,
  podOf,
  programOf,
  revisionOf,
  sameImage,
} from "#model";
import { differingKeys, filterEntries, same } from "#util";
import { admissionNetwork } from "./admission.ts";
import type { ReplicaStatus } from "./batches.ts";

/** Names the keys that differ, never their values. */
export function describeChange(before: Workload, after: Workload): string {
  const keys = differingKeys(hashedPart(before.definition), hashedPart(after.definition));
  const partial = before.reconstructed || after.reconstructed;
  const parts = keys.flatMap((key) => {
    if (key === "image") return before.image === after.image ? [] : `image (${before.image} to ${after.image})`;
    if (key !== "environment") return partial ? [] : key;
    return changedVariables(before, after).length > 0
      ? `environment (${changedVariables(before, after).join(", ")})`
      : [];
  });
  return `${parts.join(", ") || (podOf(after) ? "template" : "configuration")} changed`;
}

export const changedVariables = (before: Workload, after: Workload): string[] =>
  differingKeys(before.definition.environment, after.definition.environment).filter(
    (key) => (before.definition.environment?.[key] ?? after.definition.environment?.[key] ?? null) !== null,
  );

export function describeFiles(
  workload: Workload,
  before: Identity["files"] | undefined,
  after: Identity["files"],
): string {
  const files = [
    ...copiedFiles(workload).map(({ path, kind, source }) => ({ path, title: `${kind} ${source}` })),
    ...(workload.sent ?? []).map(({ target, kind }) => ({ path: target, title: `the ${kind} at ${target}` })),
  ];
  const changed = files.filter(({ path }) => before && !same(before[path], after[path]));
  return `${changed.map(({ title }) => title).join(", ") || "a config or secret"} changed`;
}

/** What was sent is part of the container, also of a gateway's, and of one that Compose made with the same hash. */
function whySentDiffers(replica: Replica, workload: Workload): string | undefined {
  const sent = workload.sent?.find(({ volume }) => !replica.mounts.some(({ source }) => source === volume));
  if (sent) return `the ${sent.kind} at ${sent.target} changed`;
  const bind = [...declaredMounts(workload), ...fileMounts(workload)].find(
    ({ type, target }) => type === "bind" && replica.mounts.some((had) => had.target === target && isSentVolume(had)),
  );
  return bind && `it does not mount ${bind.source}`;
}

export interface Baseline {
  readonly goal: Goal;
  readonly identity: Identity;
  /** The service's record before this run. */
  readonly record?: ServiceRecord;
  /** Replicas that must go, with the cause, by ID. */
  readonly forced: Readonly<Record<string, string>>;
  /** All the project's replicas. */
  readonly project: readonly Replica[];
}

/** A replica that is held at its version is measured against that. */
function baselineOf(replica: Replica, baseline: Baseline): Baseline {
  const own = isHeld(baseline.goal.workload, replica.number) && revisionOf(replica, baseline.record);
  return own ? { ...baseline, goal: { ...baseline.goal, workload: own.workload }, identity: own.pinned } : baseline;
}

function whyStale(replica: Replica, { goal, identity, record, forced, project }: Baseline): string | undefined {
  const workload = inSlot(goal.workload, replica.number);
  if (!identity.hashes.includes(replica.hash)) {
    const before = revisionOf(replica, record)?.workload;
    return before ? describeChange(before, goal.workload) : "configuration changed";
  }
  if (identity.imageId && !sameImage(replica, identity)) return `another image is behind ${workload.image}`;
  // A gateway's files are reloaded in place.
  if (!gatewayFor(workload) && replica.files !== undefined && replica.files !== filesLabel(identity.files)) {
    return describeFiles(workload, revisionOf(replica, record)?.pinned.files, identity.files);
  }
  const sent = whySentDiffers(replica, workload);
  if (sent) return sent;
  // One that has only not been let in at its gateway is checked, and not replaced.
  const joinsLater = gatewayFor(workload)
    ? ""
    : admissionNetwork(replica.labels[COMPOSE_LABEL.project] ?? "", workload.name);
  const network = networkNames(workload).find((name) => !replica.networks[name] && name !== joinsLater);
  if (network) return `it is not on network ${network}`;
  const volume = workload.definition.volumes
    ?.map(({ type, source }) => (type === "volume" && source ? workload.resources.volumes?.[source]?.name : undefined))
    .find((name) => name && !replica.mounts.some((mount) => mount.source === name));
  if (volume) return `it does not have volume ${volume}`;
  const former = goal.formerVolumes?.find(
    ({ number, mount }) => number === replica.number && !replica.mounts.some(({ source }) => source === mount.source),
  );
  if (former) return `it does not have volume ${former.mount.source}`;
  // From another checkout every file has another path, which is no reason to restart.
  const file = Object.values({ ...workload.resources.configs, ...workload.resources.secrets })
    .filter(({ file }) => !workload.sent?.some(({ source }) => source === file))
    .find(({ file }) => file && !mountsOf(replica, record).some((mount) => mount.source.endsWith(file)))?.file;
  if (file && replica.labels[COMPOSE_LABEL.directory] === goal.origin.directory) return `it does not mount ${file}`;
  const parent = parentsOf(workload.definition).find(
    (service) => !project.some((other) => other.service === service && replica.parents.includes(other.id)),
  );
  if (parent) return `the container of ${parent} that it shared is gone`;
  if (forced[replica.id]) return forced[replica.id];
  if (lostMember(replica) && !podOf(workload)?.finite) return "a container of the pod has stopped";
  if (replica.state === "restarting") return "it keeps restarting";
  // Elsewhere a health check may never have passed, and a database that is recovering must be left alone.
  const mends =
    networkNames(workload).includes(joinsLater) &&
    !replica.mounts.some(({ target }) => holdsDatabase(programOf(workload), target));
  return replica.health === "unhealthy" && (mends || !isSettled(record)) ? "it is unhealthy" : undefined;
}

export const isSettled = (record: ServiceRecord | undefined): boolean =>
  !record || ["complete", "paused"].includes(record.state);

export function replicaStatuses(replicas: readonly Replica[], baseline: Baseline): ReplicaStatus[] {
  const { goal, record } = baseline;
  const ids = new Set(replicas.map((replica) => replica.id));
  // After a failure, only a replica of a revision that once completed is beyond doubt.
  const trusted = (replica: Replica): boolean =>
    isSettled(record) ||
    (record?.state !== "rolling" && revisionOf(replica, record)?.outcome === "complete" && isReady(replica));
  return replicas.map((replica) => ({
    id: replica.id,
    name: replica.name,
    number: replica.number,
    live: isLive(replica),
    ready: isReady(replica) && !replica.unadmitted,
    stale: goal.scaleOnly ? undefined : whyStale(replica, baselineOf(replica, baseline)),
    proven: trusted(replica) && !replica.unadmitted && !ids.has(replica.replaces ?? ""),
    replaces: replica.replaces,
    canary: isCanary(replica) || undefined,
    createdAt: replica.createdAt,
    volumes: replica.mounts
      .filter((mount) => isAnonymous(mount) && !isShared(mount.source, replica, baseline))
      .map((mount) => mount.source),
  }));
}

const isShared = (volume: string, replica: Replica, { project }: Baseline): boolean =>
  project.some((other) => replica.parents.includes(other.id) && other.mounts.some((mount) => mount.source === volume));

/** The replicas that must go whatever their configuration: those recorded, and those that this run adds. */
export function forcedReplicas(
  replicas: readonly Replica[],
  record: ServiceRecord | undefined,
  cause: string | undefined,
  goesBack: boolean = false,
): Record<string, string> {
  // An undo takes back the flag that forced them, with the rest of its deploy.
  const recorded = filterEntries(record?.forced, (_, why) => !(goesBack && why.startsWith("--")));
  // A killed run may have told one to stop already, and the engine sees that through.
  const stopping =
    record?.state === "rolling" ? replicas.filter((r) => r.state !== "stopped").map((r) => r.replaces) : [];
  return Object.fromEntries(
    replicas.flatMap(({ id }) => {
      const why = recorded[id] ?? cause ?? (stopping.includes(id) ? "an interrupted run was replacing it" : undefined);
      return why ? [[id, why]] : [];
    }),
  );
}
