import { type ContainerFile, writeFiles } from "../docker/archive.ts";
import { logLines } from "../docker/exec.ts";
import { LABEL } from "../model/labels.ts";
import type { EndpointConfig } from "./containers.ts";
import type { Host } from "./host.ts";
import { removeReplica } from "./lifecycle.ts";

export interface Helper {
  readonly Config: object;
  readonly HostConfig: { readonly NetworkMode: string; readonly [key: string]: unknown };
  /** Those of the container whose networks it joins, without that one's names and addresses. */
  readonly Endpoints: Readonly<Record<string, EndpointConfig>>;
  readonly files?: readonly ContainerFile[];
}

/** Runs a container that is no replica to its end, and removes it. Resolves with its exit status. */
export async function runHelper(host: Host, helper: Helper, onLine: (line: string) => void): Promise<number> {
  const { engine } = host;
  const { Config, HostConfig, Endpoints, files = [] } = helper;
  const { NetworkMode } = HostConfig;
  const named = Object.entries(Endpoints).filter(([, { Aliases }]) => Aliases?.length);
  const first = named
    .filter(([network]) => network === NetworkMode)
    .map(([network, { Links }]) => [network, { Links }]);
  const body = {
    ...Config,
    Labels: { [LABEL.helper]: host.project },
    HostConfig,
    NetworkingConfig: { EndpointsConfig: Object.fromEntries(first) },
  };
  const { Id } = await engine.post<{ Id: string }>("/containers/create", { body });
  try {
    for (const [network, { Links }] of named.filter(([network]) => network !== NetworkMode))
      await engine.post(`/networks/${network}/connect`, { body: { Container: Id, EndpointConfig: { Links } } });
    await writeFiles(engine, Id, files);
    await engine.post(`/containers/${Id}/start`);
    for await (const line of logLines(engine, { Id, Config: {} }, { follow: true }, host.signal)) onLine(line);
    host.signal.throwIfAborted();
    return (await engine.post<{ StatusCode: number }>(`/containers/${Id}/wait`)).StatusCode;
  } finally {
    await removeReplica(host, { id: Id, name: Id });
  }
}
