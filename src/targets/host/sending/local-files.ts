// A file or a folder of this machine, as `--send` reads it.

import { createHash } from "node:crypto";
import { createReadStream, type Stats } from "node:fs";
import { lstat, readdir, readlink, realpath, stat } from "node:fs/promises";
import { join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { formatBytes, messageOf, Problem, refusal } from "#util";

const MOST_BYTES = 250_000_000;
const MOST_ENTRIES = 20_000;

export interface LocalTree {
  /** Without links. */
  readonly path: string;
  readonly leftOut: readonly string[];
  readonly stats: Stats;
  readonly bytes: number;
  /** Of names, modes and contents, but not of times or owners, which differ from checkout to checkout. */
  readonly digest: string;
}

export const isWithin = (folder: string, path: string): boolean => !/^\.\.(\/|$)/.test(relative(folder, path));

/** What is at the path, if it is a file or a folder. */
export async function localEntry(path: string): Promise<Stats | undefined> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() || stats?.isDirectory() ? stats : undefined;
}

/** Links within a folder stay links, as they do in a bind mount. */
async function listTree(root: string, title: string, leftOut: readonly string[]): Promise<Map<string, Stats>> {
  const entries = new Map<string, Stats>();
  const paths = [root];
  let bytes = 0;
  for (const path of paths) {
    if (leftOut.includes(path)) continue;
    const stats = await lstat(path);
    if (stats.isDirectory()) for (const name of (await readdir(path)).sort()) paths.push(join(path, name));
    else if (stats.isFile()) bytes += stats.size;
    else if (!stats.isSymbolicLink()) continue;
    entries.set(path, stats);
    if (bytes > MOST_BYTES || paths.length > MOST_ENTRIES)
      throw refusal(
        `${title} is too large to send: the most is ${formatBytes(MOST_BYTES)} and ${MOST_ENTRIES} files. Nothing was changed.`,
        "Copy it into the image, or keep it in a volume.",
      );
  }
  return entries;
}

async function contentOf(path: string, stats: Stats): Promise<string> {
  if (!stats.isFile()) return stats.isDirectory() ? "" : readlink(path);
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}

/** `secrets` are files that do not go with a folder that they are in. */
export async function readLocalTree(source: string, secrets: readonly string[]): Promise<LocalTree> {
  try {
    const path = await realpath(source);
    const real = await Promise.all(secrets.map((secret) => realpath(secret).catch(() => secret)));
    const leftOut = real.filter((secret) => secret !== path && isWithin(path, secret));
    const hash = createHash("sha256");
    let bytes = 0;
    for (const [entry, stats] of await listTree(path, source, leftOut)) {
      // The mode of the top entry is its mount's to decide, and a link's means nothing.
      const mode = entry === path || stats.isSymbolicLink() ? stats.isDirectory() : stats.mode;
      hash.update(JSON.stringify([relative(path, entry), mode, await contentOf(entry, stats)]));
      if (stats.isFile()) bytes += stats.size;
    }
    return { path, leftOut, stats: await stat(path), bytes, digest: hash.digest("hex") };
  } catch (error) {
    if (error instanceof Problem) throw error;
    throw refusal(`${source} cannot be sent. Nothing was changed.\n${messageOf(error)}`);
  }
}
