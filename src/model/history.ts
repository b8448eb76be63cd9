import type { Mount, Responses } from "./replica.ts";
import type { Analysis, Origin, Pinned, Workload } from "./workload.ts";

/** Everything here is stored. A format may gain optional fields. Any other change needs a new number and a migration. */
export interface History {
  /** Format 2 differs only in that it may have the kinds of workload that came after Deployment and Service. */
  readonly format: 1 | 2;
  /** Keys the digests of secrets. */
  readonly key: string;
  /** Counts the commands that changed something. */
  readonly changes: number;
  /** The last command failed before it changed any service, so there is nothing of it to undo. */
  readonly stalled?: true;
  readonly services: Readonly<Record<string, ServiceRecord>>;
  /** The Helm releases that have hooks, by name. */
  readonly releases?: Readonly<Record<string, Release>>;
}

/** The last install or upgrade of a rendered chart. */
export interface Release {
  readonly event: "install" | "upgrade";
  /** A keyed digest of its manifests. */
  readonly digest: string;
  /** The count of changes when it began. A hook's revision of a later change is a run for this event. */
  readonly since: number;
  /** It is an upgrade of an install whose last hooks have yet to succeed. */
  readonly owes?: true;
  readonly done?: true;
}

export type RolloutState = "rolling" | "complete" | "paused" | "failed" | "rolled-back" | "interrupted";

export interface Commit {
  readonly id: string;
  readonly subject: string;
  /** The working tree had changes, or files that git neither tracks nor ignores. */
  readonly dirty: boolean;
}

export interface Revision {
  readonly number: number;
  readonly time: string;
  readonly user: string;
  readonly cause: string;
  /** The git commit of the project's folder, when it was deployed from there. */
  readonly commit?: Commit;
  /** `pending` was recorded during a pause, and `superseded` was overtaken before it finished. */
  readonly outcome: RolloutState | "pending" | "superseded" | "undone";
  /** The change that brought this configuration; an undo or a restart repeats the number. 0 when it was taken over. */
  readonly change: number;
  /** That change added the service to a project that was already running. */
  readonly added?: true;
  readonly workload: Workload;
  readonly pinned: Pinned;
  /** The first replica that failed in its rollout. */
  readonly failure?: FailureRecord;
}

export interface FailureRecord {
  readonly replica: string;
  readonly reason: string;
  readonly logs: readonly string[];
  readonly responses?: Responses;
}

/** How many of a replica's last lines a summary shows, and how many `logs --previous` has. */
export const LINES_SHOWN = 20;
export const LINES_KEPT = 100;

/** What the replicas of a version that failed or was undone wrote last. Secrets are hidden in it. */
export interface LastOutput {
  readonly revision: number;
  readonly ending: "failed" | "undone";
  readonly replicas: readonly { readonly name: string; readonly lines: readonly string[] }[];
}

/** Where a canary stands. It counts only while the canary's replicas exist. */
export interface CanaryState {
  /** The index of the step with which the rollout goes on. */
  readonly next: number;
  readonly share: number;
  /** The value of the header or cookie that leads to the canary, where the gateway reads HTTP. */
  readonly preview?: string;
  /** The flags of the command that began it. */
  readonly analysis?: Analysis;
}

/** An anonymous volume that a replica had, and that its successor did not take over. */
export interface FormerVolume {
  /** The replica's number. */
  readonly number: number;
  readonly mount: Mount;
  /** The first revision that ran without it. */
  readonly until: number;
}

/** A file of the host, as it was when the service's replicas last took it up. */
export interface FileState {
  /** Its size and the time of its last change, which spare reading it again. */
  readonly stat: string;
  readonly digest: string;
}

/** What looking at the engine has shown of a service, and a later look might not. */
export interface Findings {
  /** Its containers exited with status 0, which was taken for their work being done. */
  readonly finished?: boolean;
  /** The number of the revision that the pods below a partition run, and get again if they are replaced. */
  readonly heldRevision?: number;
  /** The services that it has run beside on each volume or folder. Its own name stands for a second replica. */
  readonly shares?: Readonly<Record<string, readonly string[]>>;
  /** Its mounted files by their paths in the container, and when they were looked at, on the engine's clock. */
  readonly mounted?: { readonly time: number; readonly files: Readonly<Record<string, FileState>> };
}

export interface ServiceEvent {
  readonly time: string;
  readonly text: string;
  /** It tells of a replica that failed. */
  readonly failed?: true;
  /** It tells of a replica set's new size. */
  readonly scaled?: { readonly set: string; readonly from: number; readonly to: number };
}

export interface ServiceRecord extends Findings {
  /** Oldest first. */
  readonly revisions: readonly Revision[];
  /** The number of the revision that is wanted. */
  readonly current: number;
  /** How many replicas were last wanted. */
  readonly count: number;
  /** The count that `scale` set, which a deploy keeps unless the file states one. */
  readonly scaled?: number;
  /** How the last rollout or scaling went. */
  readonly state: RolloutState;
  /** The last run that worked on the service. */
  readonly run?: string;
  readonly paused?: boolean;
  /** Its gateway answers every request with this page. */
  readonly maintenance?: { readonly since: string; readonly page: string };
  readonly canary?: CanaryState;
  readonly previous?: LastOutput;
  /** The revision of a Job of which a pod was last started. */
  readonly started?: number;
  /** The change that removed the service. Negative when that was an undo, which no later undo takes back. */
  readonly removed?: number;
  readonly origin: Origin;
  /** The last deploy's `--container-name-template`. */
  readonly nameTemplate?: string;
  /** Replicas that must go although their configuration is right, with the cause, by ID. */
  readonly forced: Readonly<Record<string, string>>;
  /** The anonymous volumes of removed replicas, by replica number, for the next replica of that number. */
  readonly detached: Readonly<Record<string, readonly Mount[]>>;
  readonly formerVolumes?: readonly FormerVolume[];
  /** How long the slowest replica of the last rollout that worked took to turn healthy. */
  readonly readyMs?: number;
  readonly events: readonly ServiceEvent[];
}

export const currentRevision = (record: ServiceRecord | undefined): Revision | undefined =>
  record?.revisions.find((revision) => revision.number === record.current);

/** The latest revision whose rollout finished. */
export const lastRun = (record: ServiceRecord | undefined): Revision | undefined =>
  record?.revisions.findLast(({ outcome }) => outcome === "complete");

/** What a service's rollout may read of history, and write to it. */
export interface ServiceHistory {
  /** The service's record before this run. */
  readonly before?: ServiceRecord;
  current(): History;
  /** Whether the service has been paused since the rollout began. */
  paused(): Promise<boolean>;
  addEvent(event: Omit<ServiceEvent, "time">): void;
  amend(service: string, change: (record: ServiceRecord) => ServiceRecord): Promise<void>;
}

/** It once ran well, even if it was undone since. */
export const hasWorked = (revision: Revision | undefined): boolean =>
  revision?.outcome === "complete" || revision?.outcome === "undone";

/** The workload that is wanted of a service. */
export const currentWorkload = (record: ServiceRecord | undefined): Workload | undefined =>
  currentRevision(record)?.workload;

/** The same, unless the service was removed. */
export function liveWorkload({ services }: History, name: string): Workload | undefined {
  const record = Object.hasOwn(services, name) ? services[name] : undefined;
  return record?.removed === undefined ? currentWorkload(record) : undefined;
}

export const liveWorkloads = (history: History): Workload[] =>
  Object.keys(history.services).flatMap((name) => liveWorkload(history, name) ?? []);

/** For each image that runs and yet is gone, the ID of one that takes its place. */
export type StandIns = Readonly<Record<string, string>>;
