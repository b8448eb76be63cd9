// A project at a glance. Pure.

import type { Commit, Replica, Revision, Workload } from "#model";
import { currentWorkload, gatewayFor, hashedPart, isCanary, isHeld, isLive, isReady, LABEL, revisionOf } from "#model";
import { servingRevision } from "#session";
import { addressOf, domainsIn } from "#traffic/edge/sites";
import { differingKeys, plural, same, unique } from "#util";
import type { ServiceStatus } from "../status.ts";
import { iso, type SurveyedService } from "../survey.ts";
import { portTexts } from "./processes.ts";

export interface ServiceOverview {
  readonly service: string;
  /** Of the revision that serves. A service with no history has none. */
  readonly revision?: number;
  readonly commit?: Commit;
  readonly deployed?: string;
  readonly ready: number;
  readonly desired: number;
  readonly health: "healthy" | "degraded" | "down" | "idle";
  /** The last rollout, with the revision that it was for. */
  readonly rollout?: ServiceStatus;
  readonly paused: boolean;
  /** Since when. */
  readonly maintenance?: string;
  readonly addresses: readonly string[];
  /** How what runs, or what the files say, differs from history. */
  readonly drift: readonly string[];
}

export interface ProjectOverview {
  readonly project: string;
  /** It has a history. */
  readonly managed: boolean;
  readonly services: readonly ServiceOverview[];
  readonly oneOffs: readonly { readonly name: string; readonly user: string; readonly created: string }[];
  /** The services that only the files have. */
  readonly undeployed: readonly string[];
  /** Why its history cannot be read. */
  readonly error?: string;
}

/** A gateway's addresses are shown with the service behind it. */
function addressesOf({ name }: SurveyedService, all: readonly SurveyedService[]): string[] {
  const owner = ({ labels, service }: Replica): string =>
    all.find((other) => other.name === labels[LABEL.gatewayFor])?.name ?? service;
  const replicas = all.flatMap((other) => other.replicas).filter((replica) => owner(replica) === name);
  return [
    ...unique(replicas.flatMap(({ labels }) => domainsIn(labels)).map(addressOf)),
    ...portTexts(replicas.flatMap(({ ports }) => ports)),
  ];
}

/** Only a finished rollout promises that all replicas are of one revision, and as many as were asked for. */
function engineDrift({ record, replicas, status }: SurveyedService): string[] {
  if (!record || !status) return [];
  const live = replicas.filter((replica) => isLive(replica) && !isCanary(replica));
  if (record.removed !== undefined)
    return live.length > 0 && status.state !== "rolling" ? ["it was removed, and runs again"] : [];
  const settled = record.state === "complete";
  const foreign = live.filter((replica) => {
    const number = revisionOf(replica, record)?.number;
    const workload = currentWorkload(record);
    return (
      number === undefined || (settled && number !== record.current && !(workload && isHeld(workload, replica.number)))
    );
  });
  const miscounted = settled && status.desired > 0 && live.length > 0 && replicas.length !== status.desired;
  return [
    ...(foreign.length > 0 ? [`${foreign.map(({ name }) => name).join(", ")}: not of revision ${record.current}`] : []),
    ...(miscounted ? [`it has ${plural(replicas.length, "replica")}, and was deployed with ${status.desired}`] : []),
  ];
}

/** A deploy generates a gateway's definition anew, so its file says little. */
function fileDrift({ workload, number }: Revision, declared: Workload | undefined): string[] {
  if (!declared || workload.reconstructed || gatewayFor(workload) || workload.kind !== declared.kind) return [];
  const keys = [
    ...differingKeys(hashedPart(workload.definition), hashedPart(declared.definition)),
    ...(["configs", "secrets"] as const).filter((key) => !same(workload.resources[key], declared.resources[key])),
  ];
  return keys.length > 0 ? [`the files differ from revision ${number} in ${unique(keys).join(", ")}`] : [];
}

function serviceOverview(
  service: SurveyedService,
  all: readonly SurveyedService[],
  declared?: Workload,
): ServiceOverview {
  const { name, record, replicas, status } = service;
  const serving = record && servingRevision(record, replicas);
  // `docker pause` leaves a container running, and answering nothing.
  const ready = replicas.filter((one) => isReady(one) && !isCanary(one) && !one.status.includes("(Paused)")).length;
  // With no history, a container that ended well may have been meant to.
  const desired = status?.desired ?? replicas.filter((replica) => !replica.status.startsWith("Exited (0)")).length;
  return {
    service: name,
    revision: serving?.number,
    commit: serving?.commit,
    deployed: serving?.time,
    ready,
    desired,
    health: ready === 0 ? (desired === 0 ? "idle" : "down") : ready < desired ? "degraded" : "healthy",
    rollout: status,
    paused: Boolean(record?.paused),
    maintenance: record?.maintenance?.since,
    addresses: addressesOf(service, all),
    drift: [...engineDrift(service), ...(serving ? fileDrift(serving, declared) : [])],
  };
}

/** `declared` are the workloads of the project's files, where those are at hand. */
export function projectOverview(
  project: string,
  services: readonly SurveyedService[],
  oneOffs: readonly Replica[],
  declared: readonly Workload[] = [],
): ProjectOverview {
  return {
    project,
    managed: services.some(({ record }) => record),
    services: services.map((one) =>
      serviceOverview(
        one,
        services,
        declared.find(({ name }) => name === one.name),
      ),
    ),
    oneOffs: oneOffs.map(({ name, labels, createdAt }) => ({
      name,
      user: labels[LABEL.runBy] ?? "",
      created: iso(createdAt),
    })),
    undeployed: declared.map(({ name }) => name).filter((name) => !services.some((one) => one.name === name)),
  };
}
