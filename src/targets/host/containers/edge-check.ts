// Before the edge is created, a container of its image checks the configuration, and looks at the host's own ports.

import { listContainers, toForeign } from "#docker";
import type { ForeignContainer } from "#model";
import type { Host } from "#targets/shared/target";
import { CHECK_CONFIGURATION, EDGE_PROCESS } from "#traffic/edge/configuration";
import { EDGE_PORTS } from "#traffic/edge/layout";
import { edgeIn, portsRefusal } from "#traffic/edge/plan";
import { refusal } from "#util";
import { runHelper } from "./helper.ts";

/** Not every build of BusyBox can name a socket's program. */
const LIST_SOCKETS = "netstat -ltnp || netstat -ltn";
const LISTENER = /^tcp6?\s+\d+\s+\d+\s+\S*:(\d+)\s.*LISTEN\s+(?:\d+\/(.*\S))?/;

/** `planned` is the edge that the plan found. `hint` is for a port that is taken. */
export async function checkEdge(
  host: Host,
  image: string,
  planned: ForeignContainer | undefined,
  hint?: string,
): Promise<void> {
  const lines: string[] = [];
  const helper = {
    Config: { ...EDGE_PROCESS, Image: image, Cmd: [`${LIST_SOCKETS}; ${CHECK_CONFIGURATION}`] },
    HostConfig: { NetworkMode: "host", PidMode: "host", CapAdd: ["SYS_PTRACE"] },
    Endpoints: {},
  };
  if ((await runHelper(host, helper, (line) => lines.push(line))) !== 0)
    throw refusal(
      `The image ${image} cannot be the edge. Nothing was changed.\n${lines.at(-1)}`,
      "It needs Caddy 2.11 and BusyBox.",
    );
  const containers = (await listContainers(host.engine)).map(toForeign);
  // Another project has just created it, and may be binding the ports.
  if (edgeIn(containers)?.id !== planned?.id) return;
  const published = containers.flatMap(({ ports }) => ports.map(({ port }) => port));
  for (const line of lines) {
    const [, port, program] = LISTENER.exec(line) ?? [];
    if (EDGE_PORTS.includes(Number(port)) && !published.includes(Number(port)))
      throw portsRefusal(Number(port), program ? `the program ${program} on the host` : "a program on the host", hint);
  }
}
