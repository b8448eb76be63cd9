import type { EngineInfo, ServiceSpec, SwarmNode, SwarmObject, SwarmObjectSpec, SwarmService, Task } from "#model";
import { type Call, type Engine, type Filters, tolerate } from "./engine.ts";

export type SwarmObjectKind = "config" | "secret";

export const engineInfo = (engine: Engine): Promise<EngineInfo> => engine.get("/info");

export const listNodes = (engine: Engine, filters?: Filters): Promise<SwarmNode[]> => engine.get("/nodes", { filters });

export const listTasks = (engine: Engine, filters: Filters): Promise<Task[]> => engine.get("/tasks", { filters });

export const listServices = (engine: Engine, filters?: Filters): Promise<SwarmService[]> =>
  engine.get("/services", { filters });

export const inspectService = (engine: Engine, name: string): Promise<SwarmService | undefined> =>
  engine.get<SwarmService>(`/services/${name}`).catch(tolerate(404));

/** Creates a service, or updates `existing`. */
export const saveService = (
  engine: Engine,
  body: ServiceSpec,
  headers: Call["headers"],
  existing?: SwarmService,
): Promise<{ readonly ID: string }> =>
  engine.post(existing ? `/services/${existing.ID}/update` : "/services/create", {
    body,
    headers,
    query: { version: existing?.Version.Index },
  });

export const deleteService = (engine: Engine, id: string): Promise<void> =>
  engine.delete(`/services/${id}`).catch(tolerate(404));

export const listSwarmObjects = (engine: Engine, kind: SwarmObjectKind, filters: Filters): Promise<SwarmObject[]> =>
  engine.get(`/${kind}s`, { filters });

/** Resolves with its ID, or with nothing if the name is taken. */
export const createSwarmObject = async (
  engine: Engine,
  kind: SwarmObjectKind,
  body: SwarmObjectSpec,
  lane?: Call["lane"],
): Promise<string | undefined> =>
  (await engine.post<{ ID: string }>(`/${kind}s/create`, { body, lane }).catch(tolerate(409)))?.ID;

/** Swarm keeps one that a service still uses. */
export const removeSwarmObject = (engine: Engine, kind: SwarmObjectKind, id: string): Promise<void> =>
  engine.delete(`/${kind}s/${id}`).catch(tolerate(400, 404));
