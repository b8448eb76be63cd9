import type { Volume, VolumeRequest } from "#model";
import { type Engine, EngineError, type Filters, tolerate } from "./engine.ts";

/** The first API version that mounts a part of a volume. Older engines would mount the whole. */
export const SUBPATH_API = 45;

export const listVolumes = async (engine: Engine, filters?: Filters): Promise<Volume[]> =>
  (await engine.get<{ Volumes: Volume[] | null }>("/volumes", { filters })).Volumes ?? [];

export const inspectVolume = (engine: Engine, name: string): Promise<Volume | undefined> =>
  engine.get<Volume>(`/volumes/${name}`).catch(tolerate(404));

export const createVolume = (engine: Engine, body: VolumeRequest): Promise<Volume> =>
  engine.post("/volumes/create", { body });

export const removeVolume = (engine: Engine, name: string): Promise<void> => engine.delete(`/volumes/${name}`);

/** The engine checks a container's mounts before it looks for its image, so asking for one that cannot exist makes nothing. */
export function hostHasPath(engine: Engine, Source: string): Promise<boolean> {
  const body = {
    Image: `sha256:${"0".repeat(64)}`,
    HostConfig: { Mounts: [{ Type: "bind", Source, Target: "/path" }] },
  };
  return engine.post("/containers/create", { body }).then(
    () => true,
    (error) => {
      if (!(error instanceof EngineError)) throw error;
      return !error.message.includes("bind source path does not exist");
    },
  );
}
