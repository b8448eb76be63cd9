// Changes a user's files so that each is whole at every moment: the old one or the new.

import { randomBytes } from "node:crypto";
import { constants, existsSync, type Stats } from "node:fs";
import { access, open, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { FileChange } from "./input.ts";

async function writeDraft(path: string, text: string, like: Stats | undefined): Promise<void> {
  const file = await open(path, "wx", like && 0o600);
  try {
    await file.writeFile(text);
    if (like) {
      // Only root can give a file away. Anyone else can at most keep its group.
      await file
        .chown(like.uid, like.gid)
        .catch(() => file.chown(-1, like.gid))
        .catch(() => {});
      await file.chmod(like.mode);
    }
    await file.sync();
  } finally {
    await file.close();
  }
}

/**
 * Makes all the changes, in their order, or none: they are taken back if `check` then fails. Both texts of every file
 * are on the disk before the first is touched, so neither step needs any room.
 */
export async function replaceFiles(changes: readonly FileChange[], check: () => Promise<unknown>): Promise<void> {
  const drafts: string[] = [];
  const draft = async (beside: string, text: string, like?: Stats): Promise<string> => {
    const path = join(dirname(beside), `.${basename(beside)}.${randomBytes(4).toString("hex")}`);
    drafts.push(path);
    await writeDraft(path, text, like);
    return path;
  };
  const stage = async ({ path, before, after }: FileChange): Promise<{ path: string; next: string; old?: string }> => {
    if (before === undefined) {
      if (existsSync(path)) throw new Error(`${path} exists already.`);
      return { path, next: await draft(path, after) };
    }
    // A rename would replace a link, and a file that is meant to be read-only.
    const real = await realpath(path);
    await access(real, constants.W_OK);
    const like = await stat(real);
    return { path: real, next: await draft(real, after, like), old: await draft(real, before, like) };
  };
  const reversals: (() => Promise<void>)[] = [];
  try {
    const staged = [];
    for (const change of changes) staged.push(await stage(change));
    for (const { path, next, old } of staged) {
      await rename(next, path);
      reversals.unshift(() => (old ? rename(old, path) : rm(path)));
    }
    await check();
  } catch (error) {
    for (const reverse of reversals) await reverse();
    throw error;
  } finally {
    await Promise.all(drafts.map((path) => rm(path, { force: true })));
  }
}
