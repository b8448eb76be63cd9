import { type Context, type Session, withFiles } from "#session";
import { listInAllProfiles, type Project } from "#sources/compose/project";
import type { Pruned } from "#targets/shared/target";

export async function pruneProjectImages(session: Session, files: Project): Promise<Pruned[]> {
  const images = await listInAllProfiles(files.compose, "--images");
  const dryRun = Boolean(session.flags.dryRun);
  const pruned = await session.target.pruneImages(session.store.history, images, dryRun);
  for (const { id, tags } of pruned) {
    session.emit({ type: "note", text: `${dryRun ? "Would remove" : "Removed"} image ${[id, ...tags].join(" ")}` });
  }
  if (pruned.length === 0) session.emit({ type: "note", text: "There is no image to prune." });
  return pruned;
}

/** It takes the lock, so that it cannot take an image that a deploy has just built. */
export function prune(context: Context): Promise<Pruned[]> {
  return withFiles(context, { writes: true }, pruneProjectImages);
}
