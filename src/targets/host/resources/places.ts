// Which volumes and folders are the same place under another name, and which folders are yet to be made.

import { realpath } from "node:fs/promises";
import { listVolumes } from "#docker/volumes";
import type { Labels } from "#model/definition";
import type { Goal } from "#model/goal";
import type { Mount } from "#model/replica";
import { declaredMounts, isData, type Places } from "#model/storage";
import type { Host } from "#targets/shared/target";
import { unique } from "#util/data";

/** The folder or the NFS export that the local driver's options make a volume stand for. */
function deviceOf(options: Labels | null | undefined): string | undefined {
  const { o = "", type = "", device } = options ?? {};
  if (type.startsWith("nfs")) return `${/\baddr=[^,]*/.exec(o)?.[0] ?? ""}${device}`;
  return /\br?bind\b/.test(o) ? device : undefined;
}

/** `others` are the mounts of the engine's containers. Links are followed only where the folders are on this machine. */
export async function findPlaces({ engine }: Host, goals: readonly Goal[], others: readonly Mount[]): Promise<Places> {
  const wanted = goals.flatMap(({ workload }) => declaredMounts(workload)).filter(isData);
  if (wanted.length === 0) return {};
  const volumes = await listVolumes(engine);
  const folders = new Map([
    ...goals
      .flatMap(({ workload }) => Object.values(workload.resources.volumes ?? {}))
      .map(({ name, driver_opts }) => [name, deviceOf(driver_opts)] as const),
    ...volumes
      .filter(({ Driver }) => Driver === "local")
      .map(({ Name, Options, Mountpoint }) => [Name, deviceOf(Options) ?? Mountpoint] as const),
  ]);
  const sources = unique([...wanted, ...others.filter(isData)].map(({ source }) => source));
  const entries = sources.map(async (source) => {
    const path = folders.get(source) || source;
    const real = path.startsWith("/") ? await realpath(path).catch((error: NodeJS.ErrnoException) => error) : path;
    return [
      source,
      typeof real === "string" ? { path: real, absent: false } : { path, absent: real.code === "ENOENT" || undefined },
    ] as const;
  });
  return Object.fromEntries(await Promise.all(entries));
}
