// The names of an engine's projects, with those in which nothing runs.

import type { Engine } from "#docker";
import { listConfigRecords, listNetworkRecords } from "#history/record-store";
import { unique } from "#util";
import { listProjects } from "./all-projects.ts";
import { swarmRole } from "./choose.ts";

export async function projectNames(engine: Engine): Promise<string[]> {
  const listers = [listNetworkRecords, ...((await swarmRole(engine)).kind === "manager" ? [listConfigRecords] : [])];
  const found = await Promise.all([
    listProjects(engine),
    ...listers.flatMap((list) => [list(engine, "objects"), list(engine, "secrets")]),
  ]);
  return unique(["default", ...found.flat().map(({ project }) => project)]).sort();
}
