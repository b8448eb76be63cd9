import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { converge } from "#converge/converge";
import type { Summary } from "#model/events";
import { isImageReference } from "#model/images";
import { statedCount } from "#model/traits";
import { manifestOf, type Workload } from "#model/workload";
import type { ChangeFlags, Context } from "#session/context";
import { byHistory } from "#session/find-project";
import { type Session, withSession } from "#session/session";
import {
  followersOf,
  type LocalInputs,
  loadLocalInputs,
  runningRecordOf,
  servingRevision,
  storedGoal,
} from "#session/stored";
import { editableText, parseEdited } from "#sources/compose/editable";
import { omit } from "#util/data";
import { failure, messageOf, Problem, refusal } from "#util/errors";
import { isPodRecord } from "./get.ts";

type Editable = ReturnType<typeof runningRecordOf>;

/** After a failure, what is live is the revision that still serves. */
function editableRecord(session: Session, service: string): Editable {
  const stored = runningRecordOf(session, service);
  // As in Kubernetes, a Deployment is what was last applied.
  const lost =
    ["failed", "rolled-back", "interrupted"].includes(stored.revision.outcome) && !manifestOf(stored.revision.workload);
  const record = { ...stored, revision: (lost && servingRevision(stored, [])) || stored.revision };
  if (!record.revision.workload.reconstructed) return record;
  throw refusal(
    `Service ${service} runs as Docker Compose started it, from a definition that history does not have.`,
    `Deploy it from its file once: docker orchestrate deploy ${service}`,
  );
}

async function rollOutEdited(
  session: Session,
  local: LocalInputs,
  record: Editable,
  workload: Workload,
  cause?: string,
): Promise<Summary> {
  const stored = storedGoal(record, record.revision, local);
  // Assessing what runs finds its secrets, in its containers if not in the files.
  const [current] = (
    await session.target.assess(
      { goals: [{ ...stored, scaleOnly: true, count: 0 }], removals: {} },
      session.store.history,
    )
  ).goals;
  const stated = statedCount(workload.definition);
  const goal = {
    ...stored,
    workload,
    pinned: undefined,
    count: stated === statedCount(record.revision.workload.definition) ? record.count : (stated ?? record.count),
    secrets: { ...local.secrets, ...current?.secrets },
    notes: [
      ...(stored.notes ?? []),
      "The file does not have this change, so the next deploy from it will replace the change.",
    ],
  };
  return converge(session, {
    goals: [goal, ...(await followersOf(session, [goal], local))],
    removals: {},
    stamp: () => ({ cause }),
  });
}

/** Each of `images` may begin with `CONTAINER=`. Only a Deployment has more than one container. */
export function setImage(
  context: Context,
  service: string,
  images: readonly string[],
  flags: ChangeFlags,
): Promise<Summary> {
  const references = images.map((image) => image.replace(/^[^=]*=/, ""));
  const bad = references.find((image) => !isImageReference(image));
  if (bad !== undefined) throw refusal(`"${bad}" is not an image reference.`);
  return withSession(context, flags, byHistory(context, flags, "writes"), async (session) => {
    if (isPodRecord(session.store.history, service))
      return (await import("./kube-edits.ts")).setImages(session, service, images);
    const [image = "", ...more] = references;
    if (more.length > 0) throw refusal(`Service ${service} has one image, not ${references.length}.`);
    const local = await loadLocalInputs(session, [service]);
    const record = editableRecord(session, service);
    const { workload } = record.revision;
    const definition = {
      ...omit(workload.definition, "build", ...(workload.definition.pull_policy === "build" ? ["pull_policy"] : [])),
      image,
    };
    return rollOutEdited(session, local, record, { ...workload, image, definition }, `set image to ${image}`);
  });
}

async function scratchFile(name: string, text: string): Promise<string> {
  let folder: string | undefined;
  try {
    folder = await mkdtemp(join(tmpdir(), "orchestrate-edit-"));
    await writeFile(join(folder, name), text, { mode: 0o600 });
    return join(folder, name);
  } catch (error) {
    if (folder) await rm(folder, { recursive: true });
    throw refusal(`The text to edit cannot be written: ${messageOf(error)}`, "TMPDIR picks another folder.");
  }
}

/** Resolves with nothing if the user changed nothing. The lock is not held while the editor is open. */
export async function edit(context: Context, service: string, flags: ChangeFlags): Promise<Summary | undefined> {
  const access = byHistory(context, flags, "writes");
  const [project, opened] = await withSession(context, flags, { ...access, writes: false }, async (session) => {
    await loadLocalInputs(session, [service]);
    return [session.project, editableRecord(session, service)] as const;
  });
  const manifests = manifestOf(opened.revision.workload) && (await import("./kube-edits.ts"));
  const original = manifests?.manifestText(project, opened) ?? editableText(project, opened.revision.workload);
  const path = await scratchFile(`${service}.yaml`, original);
  let summary: Summary | undefined;
  try {
    await context.edit(path);
    const text = await readFile(path, "utf8").catch((error) => {
      throw refusal(`The edited text cannot be read: ${messageOf(error)}`);
    });
    if (text === original || text.trim() === "") context.emit({ type: "note", text: "Nothing was changed." });
    else {
      const workload = manifests
        ? opened.revision.workload
        : await parseEdited(context.cli, project, opened.revision.workload, text, opened.origin);
      summary = await withSession(context, flags, access, async (session) => {
        const local = await loadLocalInputs(session, [service]);
        const record = editableRecord(session, service);
        if (record.current !== opened.current)
          throw refusal(`Service ${service} was changed while you were editing it.`);
        return manifests?.applyEdited(session, service, path, text) ?? rollOutEdited(session, local, record, workload);
      });
    }
  } catch (error) {
    const { kind, hint } = error instanceof Problem ? error : failure("");
    const hints = [hint, existsSync(path) && `Your text is kept in ${path}.`].filter(Boolean);
    throw new Problem(kind, messageOf(error), hints.join("\n") || undefined);
  }
  if (summary && summary.result !== "ok") context.emit({ type: "note", text: `Your text is kept in ${path}.` });
  else await rm(dirname(path), { recursive: true });
  return summary;
}
