// Finds and reads what `-f` names.
import { createReadStream } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, refusal } from "#util";
import { LARGEST_BYTES } from "./parse.ts";

export interface ManifestText {
  readonly file: string;
  readonly text: string;
}

export interface Inputs {
  readonly paths: readonly string[];
  readonly recursive: boolean;
  readonly cwd: string;
  readonly stdin: () => AsyncIterable<Uint8Array>;
  /** Makes the text that a path stands for, which is then not read. */
  readonly render?: (path: string) => Promise<ManifestText>;
}

export async function readInputs(inputs: Inputs): Promise<ManifestText[]> {
  const texts: ManifestText[] = [];
  for (const path of new Set(inputs.paths)) {
    if (inputs.render) texts.push(await inputs.render(path));
    else if (path === "-") texts.push(await readText("standard input", inputs.stdin()));
    else
      for (const file of await filesAt(path, inputs))
        texts.push(await readText(file, createReadStream(resolve(inputs.cwd, file))));
  }
  return texts;
}

/** Whether `-f` names manifests, where it could also name a Compose file. That has no `kind` at its top. */
export async function namesManifests(path: string, cwd: string, stdin: () => Promise<string>): Promise<boolean> {
  try {
    if (path !== "-" && (await stat(resolve(cwd, path))).isDirectory()) return true;
    // A pipe can be read only once.
    if (path !== "-" && !(await stat(resolve(cwd, path))).isFile()) return false;
    const text = path === "-" ? await stdin() : (await readText(path, createReadStream(resolve(cwd, path)))).text;
    return /^kind:/m.test(text) || "kind" in JSON.parse(text);
  } catch {
    return false;
  }
}

async function filesAt(path: string, { cwd, recursive }: Inputs): Promise<string[]> {
  if (/^https?:\/\//.test(path))
    throw refusal(`${path} is a URL, and only files are read.`, "Download it, or pipe it into -f -.");
  const found = await stat(resolve(cwd, path)).catch((error) => {
    throw refusal(error.code === "ENOENT" ? `${path} does not exist.` : `${path} cannot be read: ${messageOf(error)}`);
  });
  if (!found.isDirectory()) return [path];
  const files: string[] = [];
  // Hidden files are editors' and archivers' leftovers.
  for (const name of (await readdir(resolve(cwd, path), { recursive })).sort()) {
    if (!/\.(ya?ml|json)$/i.test(name) || /(^|\/)\./.test(name)) continue;
    if (!(await stat(resolve(cwd, path, name))).isDirectory()) files.push(join(path, name));
  }
  if (files.length === 0) throw refusal(`${path} has no .yaml, .yml or .json file.`, "-R looks in its folders too.");
  return files;
}

export async function readText(file: string, source: AsyncIterable<Uint8Array>): Promise<ManifestText> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    for await (const chunk of source) {
      size += chunk.length;
      if (size > LARGEST_BYTES) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw refusal(`${file} cannot be read: ${messageOf(error)}`);
  }
  if (size > LARGEST_BYTES) throw refusal(`${file} is larger than 10 MB.`);
  try {
    return { file, text: new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)) };
  } catch {
    throw refusal(`${file} is not UTF-8.`, "Save it as UTF-8.");
  }
}
