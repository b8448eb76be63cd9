import type { Volume, VolumeRequest } from "#model";
import { type Engine, type Filters, tolerate } from "./engine.ts";

export const listVolumes = async (engine: Engine, filters?: Filters): Promise<Volume[]> =>
  (await engine.get<{ Volumes: Volume[] | null }>("/volumes", { filters })).Volumes ?? [];

export const inspectVolume = (engine: Engine, name: string): Promise<Volume | undefined> =>
  engine.get<Volume>(`/volumes/${name}`).catch(tolerate(404));

export const createVolume = (engine: Engine, body: VolumeRequest): Promise<Volume> =>
  engine.post("/volumes/create", { body });

export const removeVolume = (engine: Engine, name: string): Promise<void> => engine.delete(`/volumes/${name}`);
