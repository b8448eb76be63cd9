import type { Emit, EndpointConfig, Network, NetworkRequest } from "#model";
import { type Call, type Engine, type Filters, tolerate } from "./engine.ts";

export const listNetworks = (engine: Engine, filters?: Filters): Promise<Network[]> =>
  engine.get("/networks", { filters });

export const inspectNetwork = (engine: Engine, name: string): Promise<Network | undefined> =>
  engine.get<Network>(`/networks/${name}`).catch(tolerate(404));

export const createNetwork = async (engine: Engine, request: NetworkRequest, lane?: Call["lane"]): Promise<string> =>
  (await engine.post<{ Id: string }>("/networks/create", { body: { ...request, CheckDuplicate: true }, lane })).Id;

export const removeNetwork = (engine: Engine, id: string): Promise<void> => engine.delete(`/networks/${id}`);

/** Removes those with the label that nothing uses, and says which. */
export async function removeUnusedNetworks(engine: Engine, label: string, emit: Emit): Promise<void> {
  for (const { Id, Name } of await listNetworks(engine, { label: [label] })) {
    const removed = await removeNetwork(engine, Id).then(() => true, tolerate(400, 403, 404, 409));
    emit(
      removed
        ? { type: "progress", text: `removed network ${Name}` }
        : { type: "warning", text: `Network ${Name} is in use, and stays.` },
    );
  }
}

export const connectNetwork = (
  engine: Engine,
  network: string,
  Container: string,
  EndpointConfig?: EndpointConfig,
): Promise<void> => engine.post(`/networks/${network}/connect`, { body: { Container, EndpointConfig } });

export const disconnectNetwork = (engine: Engine, network: string, Container: string): Promise<void> =>
  engine.post(`/networks/${network}/disconnect`, { body: { Container, Force: true } });
