import { type Engine, EngineError, tolerate } from "../docker/engine.ts";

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
        .post<{ Id: string }>("/networks/create", { body, unqueued: kind === "lock" })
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
