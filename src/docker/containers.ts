import type { IncomingMessage } from "node:http";
import type {
  Attachments,
  Container,
  ContainerRequest,
  HostConfig,
  HostPort,
  ListedContainer,
  Mount,
  Replica,
  RestartPolicy,
} from "#model";
import { PROBES_PATH } from "#model";
import { mapValues, sleep } from "#util";
import { type Engine, EngineError, type Filters, tolerate } from "./engine.ts";

export const listContainers = (engine: Engine, ...label: string[]): Promise<ListedContainer[]> =>
  engine.get("/containers/json", { all: true, filters: { label } });

export const listVolumeUsers = (engine: Engine, volume: string): Promise<ListedContainer[]> =>
  engine.get("/containers/json", { all: true, filters: { volume: [volume] } });

export const inspectContainer = (engine: Engine, id: string): Promise<Container | undefined> =>
  engine.get<Container>(`/containers/${id}/json`).catch(tolerate(404));

/** Resolves with its ID. A name must be one that nothing else has: a call that is sent again meets its own container. */
export async function createContainer(
  engine: Engine,
  body: ContainerRequest,
  query: { readonly name?: string; readonly platform?: string } = {},
): Promise<string> {
  const { Id } = await engine.post<{ Id: string }>("/containers/create", { query, body }).catch(async (error) => {
    const taken = error instanceof EngineError && error.status === 409;
    const created = taken && query.name && (await inspectContainer(engine, query.name));
    if (!created) throw error;
    return created;
  });
  return Id;
}

/** Creates a container that lasts as long as `use`. */
export async function withContainer<T>(
  engine: Engine,
  body: ContainerRequest,
  use: (id: string) => Promise<T>,
): Promise<T> {
  const id = await createContainer(engine, body);
  return use(id).finally(() => removeContainer(engine, id));
}

export const startContainer = (engine: Engine, id: string): Promise<void> => engine.post(`/containers/${id}/start`);

export const restartContainer = (engine: Engine, id: string): Promise<void> => engine.post(`/containers/${id}/restart`);

/** The engine sends its `stop_signal`. With no `graceMs`, the container's own applies. */
export const stopContainer = (
  engine: Engine,
  id: string,
  graceMs: number | undefined,
  signal?: string,
): Promise<void> =>
  engine
    .post(`/containers/${id}/stop`, { query: { t: graceMs && Math.ceil(graceMs / 1000), signal } })
    .catch(tolerate(404));

export const awaitExitStatus = async (engine: Engine, id: string): Promise<number> =>
  (await engine.post<{ StatusCode: number }>(`/containers/${id}/wait`)).StatusCode;

export const awaitRemoval = (engine: Engine, id: string): Promise<unknown> =>
  engine.post(`/containers/${id}/wait`, { query: { condition: "removed" } }).catch(tolerate(404));

/** 409 means that it is being removed already. Anonymous volumes may go only with a container that never ran. */
export const removeContainer = (engine: Engine, id: string, withVolumes?: boolean): Promise<void> =>
  engine.delete(`/containers/${id}`, { force: true, v: withVolumes }).catch(tolerate(404, 409));

export async function renameContainer(engine: Engine, id: string, name: string): Promise<void> {
  await engine.post(`/containers/${id}/rename`, { query: { name } }).catch(async (error) => {
    if ((await inspectContainer(engine, id))?.Name !== `/${name}`) throw error;
  });
}

const UPDATE_ATTEMPTS = 20;
const UPDATE_RETRY_MS = 100;

export async function updateRestartPolicy(engine: Engine, id: string, policy: RestartPolicy): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await engine.post(`/containers/${id}/update`, { body: { RestartPolicy: policy } });
    } catch (error) {
      if (!(error instanceof EngineError)) throw error;
      // The engine refuses for a container that is being removed, which needs no policy.
      const status = (await inspectContainer(engine, id))?.State.Status;
      if (!status || status === "removing" || status === "dead") return;
      // It also refuses between a container's exit and the moment that it has noted it.
      if (attempt === UPDATE_ATTEMPTS) throw error;
      await sleep(UPDATE_RETRY_MS);
    }
  }
}

/** One line of JSON for each event. With `until` the stream ends. Times are in seconds. */
export const streamEvents = (
  engine: Engine,
  query: { readonly filters: Filters; readonly since?: number; readonly until?: number },
): Promise<IncomingMessage> => engine.stream("/events", query);

/** A linked container has further names, each with a second slash. */
export const containerName = ({ Names, Id }: ListedContainer): string =>
  Names.find((name) => name.lastIndexOf("/") === 0)?.slice(1) ?? Id;

export const containerPorts = ({ Ports }: ListedContainer): HostPort[] =>
  (Ports ?? []).flatMap(({ IP = "", PublicPort, Type }) =>
    PublicPort ? { address: IP, port: PublicPort, protocol: Type } : [],
  );

export const containerMounts = ({ Mounts }: Attachments): Mount[] =>
  (Mounts ?? [])
    .filter(({ Destination }) => Destination !== PROBES_PATH)
    .map(({ Type, Name, Source, Destination, RW }) => ({
      type: Type,
      source: Name ?? Source,
      target: Destination,
      writable: RW,
    }));

export const subpathOf = ({ Mounts }: HostConfig, target: string): string | undefined =>
  Mounts?.find(({ Target }) => Target === target)?.VolumeOptions?.Subpath || undefined;

export const containerNetworks = ({ NetworkSettings }: Attachments): Replica["networks"] =>
  mapValues(NetworkSettings.Networks ?? {}, ({ NetworkID, IPAddress }) => ({ id: NetworkID, address: IPAddress }));

export const containerIn = (mode: string | undefined): string[] => /^container:(.+)/.exec(mode ?? "")?.slice(1) ?? [];

export const boundPorts = async (engine: Engine): Promise<number[]> =>
  (await listContainers(engine)).flatMap(containerPorts).map(({ port }) => port);
