// Deployments, replica sets and pods: a project as kubectl would show it.

import { liveHolder } from "#history/lock";
import type { Labels } from "#model/definition";
import { currentRevision, type History, type ServiceRecord } from "#model/history";
import { revisionOf, setName, setNameOf } from "#model/identity";
import type { Manifest } from "#model/pod";
import { isLive, isReady, type Replica, type ReplicaDetails } from "#model/replica";
import { backendsOf, manifestOf, podOf } from "#model/workload";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { type Session, withSession } from "#session/session";
import { locateFiles } from "#sources/compose/project";
import { shownManifest } from "#sources/kubernetes/shown";
import { unique } from "#util/data";
import { refusal } from "#util/errors";
import { memberViews, podStatus, type TemplateView, templateView } from "#views/containers";
import type { OBJECT_KINDS, ObjectView, ServiceView } from "./kube-get.ts";
import { type ServiceStatus, statusOf } from "./rollout/status.ts";

export interface DeploymentView extends TemplateView {
  readonly manifest?: Manifest;
  readonly name: string;
  readonly desired: number;
  readonly ready: number;
  readonly upToDate: number;
  /** `unmanaged`: Compose started it, and no deploy has taken it over. */
  readonly state: ServiceStatus["state"] | "unmanaged";
  readonly paused: boolean;
  readonly revision?: number;
  readonly image: string;
  readonly created: string;
}

export interface ReplicaSetView extends TemplateView {
  readonly name: string;
  readonly deployment: string;
  readonly desired: number;
  readonly current: number;
  readonly ready: number;
  readonly revisions: readonly number[];
  readonly image: string;
  readonly created: string;
}

export interface PodView
  extends ReplicaDetails,
    Omit<TemplateView, "selector">,
    Pick<Replica, "id" | "name" | "image" | "imageId" | "mounts" | "ports" | "health"> {
  readonly deployment: string;
  readonly replicaSet: string;
  readonly revision?: number;
  readonly ready: boolean;
  readonly status: string;
  readonly addresses: readonly string[];
  readonly created: string;
}

export type Listing =
  | { readonly kind: "deployments"; readonly items: readonly DeploymentView[] }
  | { readonly kind: "replicasets"; readonly items: readonly ReplicaSetView[] }
  | { readonly kind: "pods"; readonly items: readonly PodView[] }
  | { readonly kind: "services"; readonly items: readonly ServiceView[] }
  | { readonly kind: keyof typeof OBJECT_KINDS; readonly items: readonly ObjectView[] };

/** With no value, it asks whether the label is there. */
export interface LabelTest {
  readonly key: string;
  readonly value?: string;
  readonly wanted: boolean;
}

/** A service with all that is known of it. */
export interface Surveyed {
  readonly name: string;
  readonly record?: ServiceRecord;
  readonly replicas: readonly Replica[];
  readonly status?: ServiceStatus;
}

const iso = (ms: number): string => new Date(ms).toISOString();
const byName = (a: { name: string }, b: { name: string }): number =>
  a.name.localeCompare(b.name, "en", { numeric: true });

export async function survey(session: Session): Promise<Surveyed[]> {
  const [replicas, holder] = await Promise.all([session.target.replicas(), liveHolder(session.locking)]);
  const { services } = await session.store.read();
  const recorded = Object.keys(services).filter((name) => services[name]?.removed === undefined);
  return unique([...recorded, ...replicas.map(({ service }) => service)])
    .map((name) => {
      const record = services[name];
      const own = replicas.filter(({ service }) => service === name).sort(byName);
      return { name, record, replicas: own, status: record && statusOf(name, record, own, holder) };
    })
    .sort(byName);
}

/** A Service's gateway is listed as that Service, not as a deployment with pods. */
export const deploymentsIn = (all: readonly Surveyed[]): Surveyed[] =>
  all.filter(({ record }) => !backendsOf(currentRevision(record)?.workload));

export function deploymentView(project: string, { name, record, replicas, status }: Surveyed): DeploymentView {
  const live = replicas.filter(isLive).length;
  const workload = currentRevision(record)?.workload;
  return {
    ...templateView(workload),
    labels: manifestOf(workload)?.metadata.labels,
    manifest: record && shownManifest(project, record),
    name,
    desired: status?.desired ?? live,
    ready: replicas.filter(isReady).length,
    upToDate: status?.updated ?? live,
    state: status?.state ?? "unmanaged",
    paused: Boolean(record?.paused),
    revision: record?.current,
    image: currentRevision(record)?.workload.image ?? replicas[0]?.image ?? "",
    created: record?.revisions[0]?.time ?? iso(replicas[0]?.createdAt ?? 0),
  };
}

export function replicaSetViews({ name: deployment, record, replicas, status }: Surveyed): ReplicaSetView[] {
  const revisions = record?.revisions ?? [];
  const names = unique([
    ...revisions.map(({ pinned }) => setName(deployment, pinned)),
    ...replicas.map((replica) => setNameOf(replica, record)),
  ]);
  return names.map((name) => {
    const own = revisions.filter(({ pinned }) => setName(deployment, pinned) === name);
    const members = replicas.filter((replica) => setNameOf(replica, record) === name);
    const current = members.filter(isLive).length;
    const wanted = own.some(({ number }) => number === record?.current);
    // While a rollout is paused or has failed, each set is meant to stay as it is.
    const desired =
      status && ["complete", "degraded", "rolling"].includes(status.state) ? (wanted ? status.desired : 0) : current;
    return {
      name,
      deployment,
      desired,
      current,
      ready: members.filter(isReady).length,
      ...templateView(own[0]?.workload),
      revisions: own.map(({ number }) => number),
      image: own[0]?.workload.image ?? members[0]?.image ?? "",
      created: own[0]?.time ?? iso(members[0]?.createdAt ?? 0),
    };
  });
}

export const podViews = ({ target }: Session, { name, record, replicas }: Surveyed): Promise<PodView[]> =>
  Promise.all(
    replicas.map(async (replica) => {
      const details = await target.details(replica);
      const revision = revisionOf(replica, record);
      const ended = details.exitCode === 0 ? "Completed" : "Error";
      const statuses = { created: "Pending", running: "Running", restarting: "CrashLoopBackOff", stopped: ended };
      const { id, imageId, mounts, ports, health } = replica;
      const pod = podOf(revision?.workload);
      const containers =
        pod &&
        replica.members &&
        (await memberViews(pod, replica, (member) => target.details({ ...replica, id: member.id })));
      return {
        name: replica.name,
        id,
        deployment: name,
        replicaSet: setNameOf(replica, record),
        revision: revision?.number,
        ready: isReady(replica),
        status: (containers && podStatus(containers)) ?? statuses[replica.state],
        image: revision?.workload.image ?? replica.image,
        addresses: Object.values(replica.networks).flatMap(({ address }) => address || []),
        created: iso(replica.createdAt),
        ...{ imageId, health, mounts, ports },
        ...details,
        ...(containers && {
          containers,
          labels: pod.labels,
          restarts: containers.reduce((sum, { restarts = 0 }) => sum + restarts, 0),
        }),
      };
    }),
  );

export function get(
  context: Context,
  kinds: readonly Listing["kind"][],
  names: readonly string[],
  flags: ChangeFlags & { readonly selector?: readonly LabelTest[] },
): Promise<Listing[]> {
  return withSession(context, flags, byHistory(context, flags, "reads"), async (session) => {
    const all = await survey(session);
    const services = deploymentsIn(all);
    const selected = (labels: Labels = {}): boolean =>
      (flags.selector ?? []).every(
        ({ key, value, wanted }) =>
          wanted === (value === undefined ? Object.hasOwn(labels, key) : labels[key] === value),
      );
    // A deployment's name also picks its replica sets and pods.
    const picks = (item: { name: string; deployment?: string }, name: string): boolean =>
      item.name === name || item.deployment === name;
    const named = <T extends { name: string; deployment?: string; labels?: Labels }>(kind: string, items: T[]): T[] => {
      const owners = kind === "pods" || kind === "replicasets" ? services : [];
      const unknown = names.find(
        (name) => !items.some((item) => picks(item, name)) && !owners.some((service) => service.name === name),
      );
      if (unknown !== undefined)
        throw refusal(`Project ${session.project} has no ${kind.slice(0, -1)} named ${unknown}.`);
      return items.filter(
        (item) => selected(item.labels) && (names.length === 0 || names.some((name) => picks(item, name))),
      );
    };
    return Promise.all(
      kinds.map(async (kind): Promise<Listing> => {
        if (kind === "deployments")
          return {
            kind,
            items: named(
              kind,
              services.map((service) => deploymentView(session.project, service)),
            ),
          };
        if (kind === "replicasets") return { kind, items: named(kind, services.flatMap(replicaSetViews)) };
        if (kind !== "pods") {
          const { objectViews, serviceViews } = await import("./kube-get.ts");
          if (kind === "services") return { kind, items: named(kind, serviceViews(session, all)) };
          return { kind, items: named(kind, await objectViews(session, kind)) };
        }
        return {
          kind,
          items: named(kind, (await Promise.all(services.map((service) => podViews(session, service)))).flat()),
        };
      }),
    );
  });
}

/** The name is as it was typed, so it may be one that every object has. */
export const isPodRecord = ({ services }: History, name: string): boolean =>
  Object.hasOwn(services, name) && Boolean(podOf(currentRevision(services[name])?.workload));

/** Whether the name stands for a Deployment rather than for a service of a Compose file. */
export async function isDeployment(context: Context, name: string, flags: ChangeFlags): Promise<boolean> {
  if (!flags.projectName && (await locateFiles(context.cli, flags)).files.length > 0) return false;
  return withSession(context, flags, byHistory(context, flags, "reads"), async ({ store }) =>
    isPodRecord(store.history, name),
  );
}
