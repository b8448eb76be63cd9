import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Summary } from "#model";
import { type Context, withProject } from "#session";
import { failure, messageOf, Problem, refusal } from "#util";
import { openEditor } from "./editor.ts";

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
export async function edit(context: Context, service: string): Promise<Summary | undefined> {
  const { opened, original } = await withProject(context, "peeks", async (session) => {
    const { kind, record } = await openEditor(session, service);
    return { opened: record.current, original: kind.editText(session.project, record) };
  });
  const path = await scratchFile(`${service}.yaml`, original);
  let summary: Summary | undefined;
  try {
    await context.edit(path);
    const text = await readFile(path, "utf8").catch((error) => {
      throw refusal(`The edited text cannot be read: ${messageOf(error)}`);
    });
    if (text === original || text.trim() === "") context.emit({ type: "note", text: "Nothing was changed." });
    else {
      summary = await withProject(context, "writes", async (session) => {
        const editor = await openEditor(session, service);
        if (editor.record.current !== opened)
          throw refusal(`Service ${service} was changed while you were editing it.`);
        return editor.kind.saveEdit(editor, path, text);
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
