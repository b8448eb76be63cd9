import { currentWorkload, type DesiredState, manifestOf } from "#model";
import { allServices, type Project } from "#sources/compose/project";
import { originOf } from "#targets/host/containers/adopt";
import type { Session } from "./session.ts";

/**
 * The project's services that its files no longer have, under any profile. With `own`, one is removed only if it was
 * deployed from these very files: it may be another project's, in a folder of the same name.
 */
export async function findOrphans(
  { target, store, emit, cli }: Session,
  files: Project,
  remove: "own" | "all",
): Promise<DesiredState["removals"]> {
  const origins = new Map((await target.replicas()).map((replica) => [replica.service, originOf(replica)]));
  const present = new Set(origins.keys());
  // History's origin is the later one, and it also knows services of no replicas.
  for (const [service, { origin, removed }] of Object.entries(store.history.services)) {
    if (removed === undefined || present.has(service)) origins.set(service, origin);
  }
  const inactive = [...origins].filter(
    ([service]) =>
      !Object.hasOwn(files.model.services, service) && !manifestOf(currentWorkload(store.history.services[service])),
  );
  const known = inactive.length > 0 ? await allServices(files.compose) : [];
  const forced = remove === "all" || /^(1|true)$/i.test(cli.env.COMPOSE_REMOVE_ORPHANS ?? "");
  const removals: Record<string, string> = {};
  for (const [service, origin] of inactive.filter(([name]) => !known.includes(name))) {
    const ours =
      origin.files.length > 0 && origin.files.every((file) => file !== "-" && files.origin.files.includes(file));
    if (ours || forced) removals[service] = ours ? "it is gone from the files" : "--remove-orphans";
    if (ours || forced || !present.has(service)) continue;
    const text = `Service ${service} was deployed from other files (${origin.files.join(", ")}), and is left running. --remove-orphans removes it.`;
    emit({ type: "note", text });
  }
  return removals;
}
