// Reads what HAProxy's workers say of their servers and streams. Pure.
import type { Counts } from "#util";
import { ROUTES_PATH, TIER } from "../layout.ts";

/** One of HAProxy's servers, which DNS has given the address of a replica. */
export interface Server extends Counts {
  /** `BACKEND/SERVER` */
  readonly name: string;
  readonly backend: string;
  readonly slot: string;
  readonly tier: keyof typeof TIER;
  readonly http: boolean;
  readonly address: string;
  readonly port: number;
  /** One that `lingers` gets only the requests that a rule sends it. */
  readonly state: "up" | "down" | "drained" | "lingers";
  readonly weight: number;
  /** A Service's gateway has yet to hear that the pod is ready. */
  readonly weightless: boolean;
  /** Its last check got an answer. */
  readonly answered: boolean;
  /** It is down for its responses, and not for a check. */
  readonly benched: boolean;
  readonly cookie: string;
  readonly connections: number;
  /** How many of them wait for a response to begin. Known only if the streams were asked for. */
  readonly unanswered: number;
  /** How often it was picked. This never falls, unless all the counters begin anew. */
  readonly picks: number;
  /** How many requests or connections it has taken. `requests` counts only those that have had their answer. */
  readonly sessions: number;
  readonly latencyMs: number;

  /** It is of a worker that a reload has replaced. */
  readonly old: boolean;
}

export interface Statistics {
  readonly servers: readonly Server[];
  /** The backends of the ports on which the gateway refuses connections for now. */
  readonly closed: readonly string[];
  /** The time since an HTTP request last came or was waiting, in whole seconds. */
  readonly idleMs: number;
  /** Undefined if its configuration has no rules for two versions. */
  readonly routes?: ReadonlyMap<string, string>;
}

/** In HAProxy's list of what a response has yet to go through: waiting for its headers. */
const AN_RES_WAIT_HTTP = 0x400000;

/** For the gateway's shell. Slots with no address are many, and of no interest. */
export const statisticsCommand = (streams: boolean): string =>
  `workers "show info" ${streams ? '"show sess"' : ""} "show map ${ROUTES_PATH}" "show stat -1 5 -1" | grep -E '^(Stopping:|Unknown map|0x|[^:]*,)' | grep -v 'MAINT (resolution)'`;

type Cell = (column: string) => string;

/** A connection that was refused is tried again, so it is no request's failure: the app may only be starting. */
function countsOf(cell: Cell): Counts & Pick<Server, "sessions"> {
  const sum = (...columns: string[]): number => columns.reduce((all, column) => all + Number(cell(column)), 0);
  const refused = sum("econ", "wretr", "wredis");
  const sessions = Math.max(0, sum("stot") - refused);
  const responses = sum("hrsp_1xx", "hrsp_2xx", "hrsp_3xx", "hrsp_4xx", "hrsp_5xx", "hrsp_other");
  // A request that is dropped on a reused connection has no counter, but shows as a session that came to nothing.
  // So does a refused connection until its next try, which is why this holds only for a server that takes them all.
  const steady = refused === 0 && responses > 0 && cell("status") === "UP";
  const unaccounted = steady ? sessions - responses - sum("scur", "cli_abrt") : 0;
  const broken = Math.max(sum("eresp"), unaccounted);
  return { sessions, requests: responses + broken, errors: sum("hrsp_5xx") + broken };
}

function serverIn(cell: Cell, old: boolean, waiting: readonly string[]): Server[] {
  const [backend, slot, status] = [cell("# pxname"), cell("svname"), cell("status")];
  const tier = Object.values(TIER).find((one) => slot.replace(/\d+$/, "") === one);
  if (!tier) return [];
  const [address = "", port] = cell("addr").split(":");
  const name = `${backend}/${slot}`;
  const weight = Number(cell("weight"));
  const weightless = cell("weight") === "0" && tier !== TIER.canary && !/^DRAIN/.test(status);
  const down = /^DOWN/.test(status);
  const server: Server = {
    ...{ name, backend, slot, tier, address, weight, weightless, old, ...countsOf(cell) },
    http: cell("mode") === "http",
    port: Number(port),
    state: /^MAINT/.test(status) ? "drained" : /^DRAIN/.test(status) ? "lingers" : down || weightless ? "down" : "up",
    answered: cell("check_status").endsWith("OK"),
    benched: down && /(OK|HANA)$/.test(cell("check_status")),
    cookie: cell("cookie"),
    connections: Number(cell("scur")),
    unanswered: waiting.filter((one) => one === name).length,

    picks: Number(cell("stot")),
    latencyMs: Number(cell("rtime")),
  };
  return [server];
}

export function parseStatistics(lines: readonly string[]): Statistics {
  const [servers, closed]: [Server[], string[]] = [[], []];
  let [old, columns, waiting]: [boolean, string[], string[]] = [false, [], []];
  let [current, idleMs] = [false, Infinity];
  let routes: Map<string, string> | undefined = new Map();
  for (const line of lines) {
    const [, backend, server, analysers = "0"] = / be=(\S+) srv=(\S+) .* rp\[[^\]]*an=(\w+)h/.exec(line) ?? [];
    const [, key, value = ""] = /^0x\w+ (\S+) (\S+)$/.exec(line) ?? [];
    if (line.startsWith("Stopping:")) {
      [old, waiting] = [!line.endsWith(" 0"), []];
      current ||= !old;
    } else if (line.startsWith("# pxname")) columns = line.split(",");
    else if (Number.parseInt(analysers, 16) & AN_RES_WAIT_HTTP) waiting.push(`${backend}/${server}`);
    else if (key || line.startsWith("Unknown map")) {
      if (!old) routes = key ? routes?.set(key, value) : undefined;
    } else {
      // A check's message is quoted, and may have a comma.
      const cells = line.replace(/"[^"]*"/g, "").split(",");
      const cell: Cell = (column) => cells[columns.indexOf(column)] ?? "";
      if (cell("svname") === "FRONTEND" && !old && cell("status") !== "OPEN")
        closed.push(cell("# pxname").replace("port", "replicas"));
      if (cell("mode") === "http" && /^\d+$/.test(cell("lastsess")))
        idleMs = Math.min(idleMs, Number(cell("lastsess")) * 1000);
      servers.push(...serverIn(cell, old, waiting));
    }
  }
  if (!current) throw new Error(`it has no worker that serves${lines[0] ? `: ${lines[0]}` : ""}`);
  return { servers, closed, idleMs, routes };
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
