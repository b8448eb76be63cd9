import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Commit } from "#model";
import type { Project } from "./project.ts";

/** History is small, and is read by every command. */
const LONGEST_SUBJECT = 200;
const LIMIT_MS = 10_000;

/** The commit that the project's folder has checked out. None without git, outside a repository, or before a commit. */
export async function commitIn({ origin, compose }: Project): Promise<Commit | undefined> {
  const options = { cwd: origin.directory, env: compose.cli.env, timeout: LIMIT_MS, maxBuffer: Infinity };
  const git = async (...args: string[]): Promise<string> =>
    (await promisify(execFile)("git", ["--no-optional-locks", ...args], options)).stdout.trim();
  try {
    const [id = "", subject = ""] = (await git("log", "-1", "--no-show-signature", "--format=%H%n%s")).split("\n");
    const changes = await git("status", "--porcelain", "--untracked-files=normal");
    return { id, subject: subject.slice(0, LONGEST_SUBJECT), dirty: changes !== "" };
  } catch {
    return undefined;
  }
}
