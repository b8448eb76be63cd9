// The edge's container: creates it, gives it a table and the networks of that table's gateways, and removes it.

import {
  connectNetwork,
  createContainer,
  createNetwork,
  createVolume,
  disconnectNetwork,
  type Engine,
  exec,
  inspectNetwork,
  readContainerFile,
  removeContainer,
  removeNetwork,
  startContainer,
  tolerate,
  writeTar,
} from "#docker";
import { COMPOSE_LABEL, type ContainerRequest, type ForeignContainer } from "#model";
import { digest, failure } from "#util";
import { EDGE_PROCESS, LISTENS, RESTART_ISSUER } from "./configuration.ts";
import {
  DATA_PATH,
  EDGE_CONTAINER,
  EDGE_NETWORK,
  EDGE_PORTS,
  EDGE_PROJECT,
  EDGE_SERVICE,
  EDGE_VOLUME,
  SITES_PATH,
  TABLE_FILE,
  TABLES_PATH,
} from "./layout.ts";
import { linkEntry, type Table, type TableSummary, tablePath } from "./table.ts";

const OWN_LABEL = { [COMPOSE_LABEL.project]: EDGE_PROJECT };

const SPECIFICATION: Omit<ContainerRequest, "Image"> = {
  ...EDGE_PROCESS,
  ExposedPorts: Object.fromEntries(EDGE_PORTS.map((port) => [`${port}/tcp`, {}])),
  HostConfig: {
    NetworkMode: EDGE_NETWORK,
    PortBindings: Object.fromEntries(EDGE_PORTS.map((port) => [`${port}/tcp`, [{ HostPort: String(port) }]])),
    Mounts: [{ Type: "volume", Source: EDGE_VOLUME, Target: DATA_PATH }],
    RestartPolicy: { Name: "unless-stopped" },
    CapDrop: ["ALL"],
    CapAdd: ["NET_BIND_SERVICE"],
    SecurityOpt: ["no-new-privileges=true"],
    // It is on the networks of all projects, and must not route between them.
    Sysctls: { "net.ipv4.ip_forward": "0" },
  },
};

/** It was made as this release would make it. */
export const isCurrent = ({ labels }: ForeignContainer): boolean =>
  labels[COMPOSE_LABEL.hash] === digest(SPECIFICATION);

export async function readTable(engine: Engine, { id }: ForeignContainer): Promise<TableSummary | undefined> {
  const text = await readContainerFile(engine, id, `${SITES_PATH}/${TABLE_FILE.summary}`);
  return text && JSON.parse(text.toString());
}

/** Runs a script in the edge. It goes on to its end, whatever becomes of us. */
export async function inEdge(engine: Engine, script: string, signal?: AbortSignal): Promise<string> {
  const { status, output } = await exec(engine, EDGE_CONTAINER, ["sh", "-c", script], { signal });
  if (status === 0) return output;
  throw failure(`The edge does not work. ${output.trim()}`.trim(), `See why with: docker logs ${EDGE_CONTAINER}`);
}

/** A gateway that is stopped may have lost its network to a prune. */
export async function joinNetworks(engine: Engine, networks: readonly string[]): Promise<void> {
  for (const network of networks)
    if (await inspectNetwork(engine, network)) await connectNetwork(engine, network, EDGE_CONTAINER);
}

const DRAIN_TENTHS = 300;

/** Waits for the requests and WebSockets that the edge has open from the given addresses of its own, but not for ever. */
export async function drain(engine: Engine, addresses: readonly string[]): Promise<void> {
  if (addresses.length === 0) return;
  const open = `netstat -tn | grep ESTABLISHED | grep -qF ${addresses.map((address) => `-e ' ${address}:'`).join(" ")}`;
  await inEdge(engine, `for try in $(seq ${DRAIN_TENTHS}); do ${open} || exit 0; sleep 0.1; done`);
}

/** Tables hold the keys of users' certificates. */
export async function eraseTables(engine: Engine): Promise<void> {
  await inEdge(engine, `rm -rf ${SITES_PATH} ${TABLES_PATH}`);
}

export async function leaveNetworks(engine: Engine, networks: readonly string[]): Promise<void> {
  for (const network of networks) await disconnectNetwork(engine, network, EDGE_CONTAINER);
}

const AWAIT_LISTENERS = `for try in $(seq 300); do ${LISTENS} && exit; sleep 0.05; done; exit 1`;

/** Resolves once it serves. */
export async function createEdge(
  engine: Engine,
  Image: string,
  table: Table,
  networks: readonly string[],
): Promise<void> {
  await createVolume(engine, { Name: EDGE_VOLUME, Labels: { ...OWN_LABEL, "com.docker.compose.volume": "data" } });
  if (!(await inspectNetwork(engine, EDGE_NETWORK)))
    await createNetwork(engine, {
      Name: EDGE_NETWORK,
      Labels: { ...OWN_LABEL, "com.docker.compose.network": "default" },
    });
  const Labels = {
    ...OWN_LABEL,
    [COMPOSE_LABEL.service]: EDGE_SERVICE,
    [COMPOSE_LABEL.number]: "1",
    [COMPOSE_LABEL.oneOff]: "False",
    [COMPOSE_LABEL.hash]: digest(SPECIFICATION),
    // Without it, `docker compose ls` fails for every project.
    [COMPOSE_LABEL.files]: "",
  };
  const id = await createContainer(engine, { ...SPECIFICATION, Image, Labels }, { name: EDGE_CONTAINER });
  await writeTar(engine, id, [...table.entries, linkEntry(SITES_PATH, tablePath(table.summary))]);
  await joinNetworks(engine, networks);
  await startContainer(engine, id);
  await inEdge(engine, AWAIT_LISTENERS);
}

/** The table before stays until the next change, since a request may be looking at it. */
export async function switchTable(engine: Engine, table: Table, before: TableSummary | undefined): Promise<void> {
  const { summary, entries } = table;
  await writeTar(engine, EDGE_CONTAINER, entries);
  const script = [
    `set -e; cd ${TABLES_PATH}; sync -f .; before=$(readlink ${SITES_PATH} || :)`,
    `ln -sfn ${tablePath(summary)} ${SITES_PATH}.new; mv -T ${SITES_PATH}.new ${SITES_PATH}`,
    `for table in $PWD/*; do case $table in "$before" | ${tablePath(summary)}) ;; *) rm -r "$table" ;; esac; done; set +e`,
    ...(summary.issuing === before?.issuing ? [] : [RESTART_ISSUER]),
  ];
  await inEdge(engine, script.join("\n"));
}

/** Its volume stays, with the certificates. */
export async function removeEdge(engine: Engine): Promise<void> {
  await removeContainer(engine, EDGE_CONTAINER);
  await removeNetwork(engine, EDGE_NETWORK).catch(tolerate());
}
