// What a changed file means for its service: a reload, or new containers.

import type { Goal } from "#model/goal";
import type { History } from "#model/history";
import { runs } from "#model/identity";
import type { Replica } from "#model/replica";
import { gatewayFor } from "#model/traits";
import type { Identity } from "#model/workload";
import type { Host } from "#targets/shared/target";
import { CADDY } from "#traffic/proxies/caddy";
import { NGINX } from "#traffic/proxies/nginx";
import type { Reloadable } from "#traffic/proxies/reloadable";
import { type FileLook, lookAtFiles } from "./mounted-files.ts";
import { seesInPlace } from "./proxy-check.ts";

export interface MountChange extends FileLook {
  /** Set if a file has changed. */
  readonly cause?: string;
  readonly reloads?: boolean;
  readonly proxy?: Reloadable;
  readonly notes?: readonly string[];
}

export async function fileChange(
  host: Host,
  { workload }: Goal,
  identity: Identity,
  all: readonly Replica[],
  history: History,
): Promise<MountChange | undefined> {
  const replicas = all.filter((replica) => replica.state === "running" && runs(replica, identity));
  const look = await lookAtFiles(host, workload, replicas, history.services[workload.name]?.mounted, history.key);
  const [first] = replicas;
  if (!look?.changed.length || !first) return look;
  const cause = `${look.changed.map(({ title }) => title).join(", ")} changed`;
  const proxy = gatewayFor(workload) ? undefined : [NGINX, CADDY].find(({ command }) => command.test(first.command));
  if (!proxy && !gatewayFor(workload)) return { ...look, cause };
  for (const replica of replicas) {
    for (const mount of look.changed) {
      const inPlace = await seesInPlace(host, replica, mount);
      if (await (proxy?.takesUp(host.engine, replica, mount, inPlace) ?? inPlace)) continue;
      const note = `A reload would not do: the container holds on to the file that ${mount.source} was before. Mount its folder instead, and a change needs no new container.`;
      return { ...look, cause, proxy, notes: inPlace ? [] : [note] };
    }
  }
  return { ...look, cause, proxy, reloads: true };
}
