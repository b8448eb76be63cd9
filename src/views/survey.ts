// A project as `get` and `describe` find it: each service with its record, replicas and status.

import { liveHolder } from "#history/lock";
import { backendsOf, currentWorkload, type Labels, ofService, type Replica, type ServiceRecord } from "#model";
import type { Session } from "#session";
import { unique } from "#util";
import type { TableStyle } from "./layout.ts";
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

export async function survey(session: Session): Promise<Survey> {
  const [replicas, holder] = await Promise.all([session.target.replicas(), liveHolder(session.locking)]);
  const records = (await session.store.read()).services;
  const recorded = Object.keys(records).filter((name) => records[name]?.removed === undefined);
  const services = unique([...recorded, ...replicas.map(({ service }) => service)])
    .map((name) => {
      const [record, own] = [records[name], ofService(replicas, name).sort(byName)];
      return { name, record, replicas: own, status: record && statusOf(name, record, own, holder) };
    })
    .sort(byName);
  return { session, services, deployments: services.filter(({ record }) => !backendsOf(currentWorkload(record))) };
}

/** One line of `get`. */
export interface Item {
  readonly name: string;
  readonly labels?: Labels;
  /** The deployment that it belongs to, whose name picks it too. */
  readonly deployment?: string;
  /** `-o json` shows this in place of the item. */
  readonly manifest?: object;
}

/** How `get` and `describe` show one kind. */
export interface Viewer<View extends Item = Item> {
  list(survey: Survey): readonly View[] | Promise<readonly View[]>;
  table(items: readonly View[], style?: TableStyle): string;
  /** With no `data`, JSON has what `get` would print. */
  describe(item: View, survey: Survey): { readonly text: string; readonly data?: object };
}
