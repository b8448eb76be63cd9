import type { Call, Engine, Filters } from "#docker";
import {
  createNetwork,
  createSwarmObject,
  EngineError,
  listNetworks,
  listSwarmObjects,
  removeNetwork,
  removeSwarmObject,
  tolerate,
} from "#docker";
import type { Labels } from "#model";
import { digest } from "#util";

export type RecordKind = "history" | "lock" | "objects" | "secrets";

export interface Entry {
  readonly id: string;
  readonly project: string;
  readonly generation: number;
  /** On the engine's clock. */
  readonly createdAt: number;
  readonly data: string;
}

/** A project's small, immutable records on the engine. A name has one holder, so creating one is a compare-and-set. */
export interface RecordStore {
  /** Oldest generation first. */
  list(kind: RecordKind): Promise<Entry[]>;
  /** Returns the new entry's ID, or nothing if that generation exists. */
  create(kind: RecordKind, generation: number, data: string): Promise<string | undefined>;
  remove(id: string): Promise<void>;
}

const RECORD_LABEL = {
  project: "docker-orchestrate.project",
  kind: "docker-orchestrate.kind",
  generation: "docker-orchestrate.generation",
  data: "docker-orchestrate.data",
} as const;

/** Should an old engine let two entries have one name, the earlier comes last, and so counts. */
const byGeneration = (a: Entry, b: Entry): number =>
  a.generation - b.generation || b.createdAt - a.createdAt || a.id.localeCompare(b.id);

const laneOf = (kind: RecordKind): Call["lane"] => (kind === "lock" ? "unqueued" : undefined);

const labelsOf = (project: string, kind: RecordKind, generation?: number): Labels => ({
  [RECORD_LABEL.project]: project,
  [RECORD_LABEL.kind]: kind,
  ...(generation !== undefined && { [RECORD_LABEL.generation]: String(generation) }),
});

/** With no project, it picks the records of all. */
const filterFor = (project: string | undefined, kind: RecordKind): Filters => ({
  label: [`${RECORD_LABEL.kind}=${kind}`, `${RECORD_LABEL.project}${project === undefined ? "" : `=${project}`}`],
});

const toEntry = (id: string, labels: Labels | undefined, created: string, data: string = ""): Entry => ({
  id,
  project: labels?.[RECORD_LABEL.project] ?? "",
  generation: Number(labels?.[RECORD_LABEL.generation]),
  createdAt: Date.parse(created),
  data,
});

/** Oldest generation first. With no project, those of all projects. */
export type RecordLister = (engine: Engine, kind: RecordKind, project?: string) => Promise<Entry[]>;

export const listNetworkRecords: RecordLister = async (engine, kind, project) =>
  (await listNetworks(engine, filterFor(project, kind)))
    .map(({ Id, Created, Labels }) => toEntry(Id, Labels, Created, Labels?.[RECORD_LABEL.data]))
    .sort(byGeneration);

export const listConfigRecords: RecordLister = async (engine, kind, project) =>
  (await listSwarmObjects(engine, "config", filterFor(project, kind)))
    .map(({ ID, CreatedAt, Spec }) =>
      toEntry(ID, Spec.Labels, CreatedAt, Buffer.from(Spec.Data ?? "", "base64").toString()),
    )
    .sort(byGeneration);

/** Keeps records in the labels of config-only networks, which no prune removes and which route nothing. */
export const networkRecords = (engine: Engine, project: string): RecordStore => ({
  list: (kind) => listNetworkRecords(engine, kind, project),
  create(kind, generation, data) {
    const Name = `orchestrate.${project}.${kind}.${generation}`;
    const Labels = { ...labelsOf(project, kind, generation), [RECORD_LABEL.data]: data };
    return createNetwork(engine, { Name, ConfigOnly: true, Labels }, laneOf(kind)).catch((error): undefined => {
      // Some engines say so with another status than 409.
      if (!(error instanceof EngineError && /already exists/.test(error.message))) throw error;
    });
  },
  remove: (id) => removeNetwork(engine, id).catch(tolerate(404)),
});

/** The lock counts too: a first deploy holds it before it has written any history. */
export const configRecordsExist = async (engine: Engine, project: string): Promise<boolean> =>
  (await listSwarmObjects(engine, "config", { label: [`${RECORD_LABEL.project}=${project}`] })).length > 0;

/** Keeps records in Swarm configs, which every manager serves. */
export const configRecords = (engine: Engine, project: string): RecordStore => ({
  list: (kind) => listConfigRecords(engine, kind, project),
  create(kind, generation, data) {
    // A config's name has at most 64 characters.
    const stem = project.length > 32 ? `${project.slice(0, 23)}.${digest(project).slice(0, 8)}` : project;
    const Name = `orchestrate.${stem}.${kind}.${generation}`;
    const body = { Name, Labels: labelsOf(project, kind, generation), Data: Buffer.from(data).toString("base64") };
    return createSwarmObject(engine, "config", body, laneOf(kind));
  },
  remove: (id) => removeSwarmObject(engine, "config", id),
});
