// Reads what HAProxy's workers say of their servers and streams. Pure.
import { TIER } from "./layout.ts";

/** One of HAProxy's servers, which DNS has given the address of a replica. */
export interface Server {
  /** `BACKEND/SERVER` */
  readonly name: string;
  readonly backend: string;
  readonly fallback: boolean;
  readonly address: string;
  readonly port: number;
  readonly state: "up" | "down" | "drained";
  /** A Service's gateway has yet to hear that the pod is ready. */
  readonly weightless: boolean;
  /** Its last check got an answer. */
  readonly answered: boolean;
  readonly connections: number;
  /** How many of them wait for a response to begin. Known only if the streams were asked for. */
  readonly unanswered: number;
  /** It is of a worker that a reload has replaced. */
  readonly old: boolean;
}

export interface Statistics {
  readonly servers: readonly Server[];
  /** The backends of the ports on which the gateway refuses connections for now. */
  readonly closed: readonly string[];
}

/** In HAProxy's list of what a response has yet to go through: waiting for its headers. */
const AN_RES_WAIT_HTTP = 0x400000;

/** For the gateway's shell. Slots with no address are many, and of no interest. */
export const statisticsCommand = (streams: boolean): string =>
  `workers "show info" ${streams ? '"show sess"' : ""} "show stat -1 5 -1" | grep -E '^(Stopping:|0x|[^:]*,)' | grep -v 'MAINT (resolution)'`;

export function parseStatistics(lines: readonly string[]): Statistics {
  const [servers, closed]: [Server[], string[]] = [[], []];
  let [old, columns, waiting]: [boolean, string[], string[]] = [false, [], []];
  let current = false;
  for (const line of lines) {
    const [, backend, server, analysers = "0"] = / be=(\S+) srv=(\S+) .* rp\[[^\]]*an=(\w+)h/.exec(line) ?? [];
    if (line.startsWith("Stopping:")) {
      [old, waiting] = [!line.endsWith(" 0"), []];
      current ||= !old;
    } else if (line.startsWith("# pxname")) columns = line.split(",");
    else if (Number.parseInt(analysers, 16) & AN_RES_WAIT_HTTP) waiting.push(`${backend}/${server}`);
    else {
      const cells = line.split(",");
      const cell = (column: string): string => cells[columns.indexOf(column)] ?? "";
      const [proxy = "", slot = ""] = cells;
      if (slot === "FRONTEND" && !old && cell("status") !== "OPEN") closed.push(proxy.replace("port", "replicas"));
      const tier = /^([a-z]+)\d+$/.exec(slot)?.[1];
      if (tier !== TIER.ready && tier !== TIER.fallback) continue;
      const [address = "", port] = cell("addr").split(":");
      const name = `${proxy}/${slot}`;
      servers.push({
        name,
        backend: proxy,
        fallback: tier === TIER.fallback,
        address,
        port: Number(port),
        state: /^MAINT/.test(cell("status"))
          ? "drained"
          : /^DOWN/.test(cell("status")) || cell("weight") === "0"
            ? "down"
            : "up",
        weightless: cell("weight") === "0",
        answered: cell("check_status").endsWith("OK"),
        connections: Number(cell("scur")),
        unanswered: waiting.filter((one) => one === name).length,
        old,
      });
    }
  }
  if (!current) throw new Error(`it has no worker that serves${lines[0] ? `: ${lines[0]}` : ""}`);
  return { servers, closed };
}

export interface Processes {
  readonly reloads: number;
  readonly reloadFailed: boolean;
}

export function parseProcesses(lines: readonly string[]): Processes {
  const master = /^\d+\s+master\s+(\d+)(?:\s+\[failed: (\d+)\])?/m.exec(lines.join("\n"));
  if (!master) throw new Error(`it lists no master: ${lines.join("\n")}`);
  return { reloads: Number(master[1]), reloadFailed: Number(master[2]) > 0 };
}
