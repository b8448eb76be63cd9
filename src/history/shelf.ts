import { type Call, type Engine, EngineError, tolerate } from "../docker/engine.ts";
import { digest } from "../model/data.ts";

export type Kind = "history" | "lock" | "objects" | "secrets";

export interface Entry {
  readonly id: string;
  readonly generation: number;
  /** On the engine's clock. */
  readonly createdAt: number;
  readonly data: string;
}

/** A project's small, immutable records on the engine. A name has one holder, so creating one is a compare-and-set. */
export interface Shelf {
  /** Oldest generation first. */
  list(kind: Kind): Promise<Entry[]>;
  /** Returns the new entry's ID, or nothing if that generation exists. */
  create(kind: Kind, generation: number, data: string): Promise<string | undefined>;
  remove(id: string): Promise<void>;
}

export const SHELF_LABEL = {
  project: "docker-orchestrate.project",
  kind: "docker-orchestrate.kind",
  generation: "docker-orchestrate.generation",
  data: "docker-orchestrate.data",
} as const;

/** Should an old engine let two entries have one name, the earlier comes last, and so counts. */
export const byGeneration = (a: Entry, b: Entry): number =>
  a.generation - b.generation || b.createdAt - a.createdAt || a.id.localeCompare(b.id);

const laneOf = (kind: Kind): Call["lane"] => (kind === "lock" ? "unqueued" : undefined);

/** Keeps records in the labels of config-only networks, which no prune removes and which route nothing. */
export function networkShelf(engine: Engine, project: string): Shelf {
  const labelsOf = (kind: Kind): Record<string, string> => ({
    [SHELF_LABEL.project]: project,
    [SHELF_LABEL.kind]: kind,
  });
  return {
    async list(kind) {
      const label = Object.entries(labelsOf(kind)).map(([key, value]) => `${key}=${value}`);
      const networks = await engine.get<{ Id: string; Created: string; Labels: Record<string, string> }[]>(
        "/networks",
        {
          filters: { label },
        },
      );
      return networks
        .map(({ Id, Created, Labels }) => ({
          id: Id,
          generation: Number(Labels[SHELF_LABEL.generation]),
          createdAt: Date.parse(Created),
          data: Labels[SHELF_LABEL.data] ?? "",
        }))
        .sort(byGeneration);
    },
    async create(kind, generation, data) {
      const Labels = { ...labelsOf(kind), [SHELF_LABEL.generation]: String(generation), [SHELF_LABEL.data]: data };
      const body = {
        Name: `orchestrate.${project}.${kind}.${generation}`,
        ConfigOnly: true,
        CheckDuplicate: true,
        Labels,
      };
      const created = await engine
        .post<{ Id: string }>("/networks/create", { body, lane: laneOf(kind) })
        .catch((error) => {
          // Some engines say so with another status than 409.
          if (!(error instanceof EngineError && /already exists/.test(error.message))) throw error;
        });
      return created?.Id;
    },
    async remove(id) {
      await engine.delete(`/networks/${id}`).catch(tolerate(404));
    },
  };
}

interface Config {
  readonly ID: string;
  readonly CreatedAt: string;
  readonly Spec: { readonly Labels: Record<string, string>; readonly Data: string };
}

const listConfigs = (engine: Engine, project: string, ...more: string[]): Promise<Config[]> =>
  engine.get<Config[]>("/configs", { filters: { label: [`${SHELF_LABEL.project}=${project}`, ...more] } });

/** The lock counts too: a first deploy holds it before it has written any history. */
export const configShelfExists = async (engine: Engine, project: string): Promise<boolean> =>
  (await listConfigs(engine, project)).length > 0;

/** Keeps records in Swarm configs, which every manager serves. */
export function configShelf(engine: Engine, project: string): Shelf {
  // A config's name has at most 64 characters.
  const stem = project.length > 32 ? `${project.slice(0, 23)}.${digest(project).slice(0, 8)}` : project;
  return {
    async list(kind) {
      return (await listConfigs(engine, project, `${SHELF_LABEL.kind}=${kind}`))
        .map(({ ID, CreatedAt, Spec }) => ({
          id: ID,
          generation: Number(Spec.Labels[SHELF_LABEL.generation]),
          createdAt: Date.parse(CreatedAt),
          data: Buffer.from(Spec.Data, "base64").toString(),
        }))
        .sort(byGeneration);
    },
    async create(kind, generation, data) {
      const body = {
        Name: `orchestrate.${stem}.${kind}.${generation}`,
        Labels: {
          [SHELF_LABEL.project]: project,
          [SHELF_LABEL.kind]: kind,
          [SHELF_LABEL.generation]: String(generation),
        },
        Data: Buffer.from(data).toString("base64"),
      };
      const created = await engine
        .post<{ ID: string }>("/configs/create", { body, lane: laneOf(kind) })
        .catch(tolerate(409));
      return created?.ID;
    },
    async remove(id) {
      await engine.delete(`/configs/${id}`).catch(tolerate(404));
    },
  };
}
