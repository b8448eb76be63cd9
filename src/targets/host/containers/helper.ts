import type { ContainerFile } from "#docker";
import { awaitExitStatus, connectNetwork, logLines, startContainer, withContainer, writeContainerFiles } from "#docker";
import { type ContainerRequest, type EndpointConfig, type HostConfig, LABEL } from "#model";
import type { Host } from "#targets/shared/target";

export interface Helper {
  readonly Config: Omit<ContainerRequest, "HostConfig">;
  readonly HostConfig: Partial<HostConfig>;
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
  return withContainer(engine, body, async (Id) => {
    for (const [network, { Links }] of named.filter(([network]) => network !== NetworkMode))
      await connectNetwork(engine, network, Id, { Links });
    await writeContainerFiles(engine, Id, files);
    await startContainer(engine, Id);
    for await (const line of logLines(engine, { Id, Config: {} }, { follow: true }, host.signal)) onLine(line);
    host.signal.throwIfAborted();
    return awaitExitStatus(engine, Id);
  });
}
