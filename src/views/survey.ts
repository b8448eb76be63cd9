// A project as `get` and `describe` find it: each service with its record, replicas and status.

import { type Holder, liveHolder } from "#history/lock";
import type { History, Labels, Manifest, Replica, ServiceRecord } from "#model";
import { backendsOf, currentWorkload, hasPods, manifestOf, ofService } from "#model";
import type { Session } from "#session";
import { omit, unique } from "#util";
import type { TableStyle } from "./layout.ts";
import { type Resource, timestamp } from "./objects/resources.ts";
import { type ServiceStatus, statusOf } from "./status.ts";

/** A service with all that is known of it. */
export interface SurveyedService {
  readonly name: string;
  readonly record?: ServiceRecord;
  readonly replicas: readonly Replica[];
  readonly status?: ServiceStatus;
}

export const iso = (ms: number): string => new Date(ms).toISOString();

const byName = (a: { name: string }, b: { name: string }): number =>
  a.name.localeCompare(b.name, "en", { numeric: true });

export interface Survey {
  readonly session: Session;
  readonly services: readonly SurveyedService[];
  /** A Service's gateway is listed as that Service, not as a deployment with pods. */
  readonly deployments: readonly SurveyedService[];
}

/** Those that history has, and those that only have replicas. */
export function servicesOf(
  records: History["services"],
  replicas: readonly Replica[],
  holder: Holder | undefined,
): SurveyedService[] {
  const recorded = Object.keys(records).filter((name) => records[name]?.removed === undefined);
  return unique([...recorded, ...replicas.map(({ service }) => service)])
    .map((name) => {
      const record = Object.hasOwn(records, name) ? records[name] : undefined;
      const own = ofService(replicas, name).sort(byName);
      return { name, record, replicas: own, status: record && statusOf(name, record, own, holder) };
    })
    .sort(byName);
}

export async function survey(session: Session): Promise<Survey> {
  const [replicas, holder] = await Promise.all([session.target.replicas(), liveHolder(session.locking)]);
  const services = servicesOf((await session.store.read()).services, replicas, holder);
  return { session, services, deployments: services.filter(({ record }) => !backendsOf(currentWorkload(record))) };
}

/** Those that are of a kind. A Compose service counts as a Deployment. */
export const ofKind = ({ deployments }: Survey, kind: string): SurveyedService[] =>
  deployments.filter(({ record }) => (manifestOf(currentWorkload(record))?.kind ?? "Deployment") === kind);

/** One line of `get`. */
export interface Item {
  readonly name: string;
  readonly labels?: Labels;
  /** The deployment that it belongs to, whose name picks it too. */
  readonly deployment?: string;
  /** `-o json` shows this in place of the item. */
  readonly manifest?: object;
  /** Kubernetes' shape of what a Compose file made, for selectors, JSONPath and `wait`. */
  readonly resource?: object;
}

/** Without Kubernetes' shape. */
export const ownData = <T extends Item>(item: T): T => omit(item, "manifest", "resource");

export const resourceOf = ({ manifest, resource }: Item): Partial<Resource> => manifest ?? resource ?? {};

export const labelsOf = (item: Item): Labels => resourceOf(item).metadata?.labels ?? item.labels ?? {};

/** How `get` and `describe` show one kind. */
export interface Viewer<View extends Item = Item> {
  list(survey: Survey): readonly View[] | Promise<readonly View[]>;
  table(items: readonly View[], style?: TableStyle): string;
  /** With no `data`, JSON has what `get` would print. */
  describe(item: View, survey: Survey): { readonly text: string; readonly data?: object };
}

/** A record's manifest, with what commands have changed since it was applied. */
export function shownManifest(namespace: string, record: ServiceRecord): Manifest | undefined {
  const manifest = manifestOf(currentWorkload(record));
  const workload = currentWorkload(record);
  if (!manifest) return undefined;
  const { apiVersion, kind, metadata, spec } = manifest;
  const creationTimestamp = timestamp(record.revisions[0]?.time ?? "");
  const head = { apiVersion, kind, metadata: { ...metadata, namespace, creationTimestamp } };
  if (!hasPods(workload) || workload.fixedCount) return { ...head, spec };
  if (kind !== "Deployment") return { ...head, spec: { ...spec, replicas: record.count } };
  const annotations = { ...metadata.annotations, "deployment.kubernetes.io/revision": String(record.current) };
  return {
    ...head,
    metadata: { ...head.metadata, annotations },
    spec: { ...spec, replicas: record.count, paused: record.paused },
  };
}
