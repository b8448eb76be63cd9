import type { ChangeFlags, Context } from "#session/context";
import { loadFiles, type Session, withSession } from "#session/session";
import type { Project } from "#sources/compose/project";
import { runCompose } from "#sources/compose/run";
import { type Pruned, pruneImages } from "#targets/host/resources/prune";
import { refusal } from "#util/errors";

export async function pruneProjectImages(session: Session, files: Project): Promise<Pruned[]> {
  if (session.targetName === "swarm") {
    throw refusal(
      "On a Swarm each node has images of its own, which a manager cannot remove.",
      "Run `docker image prune` on each node. An undo pulls what it needs from the registry.",
    );
  }
  const { stdout } = await runCompose(files.compose, ["--profile=*", "config", "--no-consistency", "--images"]);
  const dryRun = Boolean(session.flags.dryRun);
  const pruned = await pruneImages(session, session.store.history, stdout.split("\n").filter(Boolean), dryRun);
  for (const { id, tags } of pruned) {
    session.emit({ type: "note", text: `${dryRun ? "Would remove" : "Removed"} image ${[id, ...tags].join(" ")}` });
  }
  if (pruned.length === 0) session.emit({ type: "note", text: "There is no image to prune." });
  return pruned;
}

/** It takes the lock, so that it cannot take an image that a deploy has just built. */
export function prune(context: Context, flags: ChangeFlags): Promise<Pruned[]> {
  const open = async (): Promise<{ project: string; loaded: Project }> => {
    const files = await loadFiles(context, flags);
    return { project: files.model.name, loaded: files };
  };
  return withSession(context, flags, { writes: true, open }, pruneProjectImages);
}
