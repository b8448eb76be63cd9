// `-k`: the user's own Kustomize renders the folder.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import type { DockerCli } from "#docker";
import type { Emit } from "#model";
import { messageOf, refusal } from "#util";
import type { ManifestText } from "../files.ts";
import { LARGEST_BYTES } from "../parse.ts";

/** The first that is installed. kubectl's copy is often the older. */
const RENDERERS = [
  ["kustomize", "build"],
  ["kubectl", "kustomize"],
] as const;

const FILE_NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

export async function kustomize(
  { cli: { cwd, env }, signal, emit }: { readonly cli: DockerCli; readonly signal: AbortSignal; readonly emit: Emit },
  path: string,
): Promise<ManifestText> {
  // An absolute path can be taken for neither a flag nor a repository.
  const folder = resolve(cwd, path);
  if (path === "" || !FILE_NAMES.some((name) => existsSync(join(folder, name))))
    throw refusal(`"${path}" is not a folder with a kustomization.yaml.`, "-f reads plain manifests.");
  for (const [program, command] of RENDERERS) {
    const file = `${program} ${command} ${path}`;
    try {
      const options = { cwd, env, signal, maxBuffer: LARGEST_BYTES };
      const { stdout, stderr } = await promisify(execFile)(program, [command, folder], options);
      if (stderr.trim()) emit({ type: "warning", text: `${file}:\n${stderr.trim()}` });
      return { file: `the output of \`${file}\``, text: stdout };
    } catch (error) {
      const { code, stderr } = error as { code?: unknown; stderr?: string };
      if (code !== "ENOENT") throw refusal(`\`${file}\` failed:\n${stderr?.trim() || messageOf(error)}`);
    }
  }
  throw refusal("-k needs kustomize or kubectl, and neither is on your PATH.", "Install one. It needs no cluster.");
}
