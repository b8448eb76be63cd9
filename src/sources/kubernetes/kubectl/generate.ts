// The manifests that `create deployment`, `configmap` and `secret` stand for. No error quotes a value.

import { isUtf8 } from "node:buffer";
import { readdir, readFile, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import type { Manifest } from "#model";
import { messageOf, refusal } from "#util";

export interface DeploymentFlags {
  readonly image: readonly string[];
  readonly replicas?: number;
  readonly port?: number;
}

/** `nginx` for `docker.io/library/nginx:1.29`. */
const containerName = (image: string): string =>
  (image.split("@")[0]?.split("/").at(-1)?.split(":")[0] ?? "").toLowerCase().replace(/[^a-z0-9-]+/g, "-");

export function generateDeployment(name: string, flags: DeploymentFlags, command: readonly string[]): Manifest {
  if (command.length > 0 && flags.image.length > 1) throw refusal("A command can be given only with one --image.");
  const labels = { app: name };
  const containers = flags.image.map((image, index) => ({
    name: containerName(image),
    image,
    ...(command.length > 0 && { command }),
    ...(flags.port && index === 0 && { ports: [{ containerPort: flags.port }] }),
  }));
  const template = { metadata: { labels }, spec: { containers } };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, labels },
    spec: { replicas: flags.replicas ?? 1, selector: { matchLabels: labels }, template },
  };
}

export interface DataFlags {
  readonly fromLiteral?: readonly string[];
  readonly fromFile?: readonly string[];
  readonly fromEnvFile?: readonly string[];
}

interface Surroundings {
  readonly cwd: string;
  readonly env: Readonly<Record<string, string | undefined>>;
}

type Entry = readonly [key: string, value: Buffer];

const LARGEST_FILE_BYTES = 1024 * 1024;

async function read(cwd: string, path: string): Promise<Buffer> {
  try {
    if ((await stat(resolve(cwd, path))).size > LARGEST_FILE_BYTES) throw new Error("it is larger than 1 MiB");
    return await readFile(resolve(cwd, path));
  } catch (error) {
    const absent = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw refusal(absent ? `${path} does not exist.` : `${path} cannot be read: ${messageOf(error)}.`);
  }
}

function literal(text: string): Entry {
  const [key, value] = text.split(/=(.*)/s);
  if (!key || value === undefined) throw refusal("Each --from-literal must be KEY=VALUE.");
  return [key, Buffer.from(value)];
}

/** `PATH`, `KEY=PATH`, or a folder, of which the plain files count. */
async function fileEntries(text: string, { cwd }: Surroundings): Promise<Entry[]> {
  const [key = "", path] = text.split(/=(.*)/s);
  if (!key || path === "") throw refusal("Each --from-file must be PATH or KEY=PATH.");
  if (path !== undefined) return [[key, await read(cwd, path)]];
  const inside = await readdir(resolve(cwd, text), { withFileTypes: true }).catch(() => undefined);
  const files = inside?.filter((entry) => entry.isFile()).map(({ name }) => join(text, name)) ?? [text];
  return Promise.all(files.map(async (file): Promise<Entry> => [basename(file), await read(cwd, file)]));
}

/** As in kubectl, quotes are part of the value, and a name alone takes this process's value. */
async function envEntries(path: string, { cwd, env }: Surroundings): Promise<Entry[]> {
  const content = await read(cwd, path);
  if (!isUtf8(content)) throw refusal(`${path} is not UTF-8.`, "Save it as UTF-8.");
  return content
    .toString()
    .split(/\r?\n/)
    .flatMap((line, index): Entry[] => {
      const [key = "", value = env[key] ?? ""] = line.trimStart().split(/=(.*)/s);
      if (/^\s*(#|$)/.test(line)) return [];
      if (!/^[A-Za-z_.-][\w.-]*$/.test(key)) throw refusal(`${path}:${index + 1}: the line must be NAME=VALUE.`);
      return [[key, Buffer.from(value)]];
    });
}

async function entriesOf(flags: DataFlags, around: Surroundings): Promise<Entry[]> {
  const files = await Promise.all([
    ...(flags.fromFile ?? []).map((text) => fileEntries(text, around)),
    ...(flags.fromEnvFile ?? []).map((path) => envEntries(path, around)),
  ]);
  const entries = [...(flags.fromLiteral ?? []).map(literal), ...files.flat()];
  const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) < index);
  if (twice) throw refusal(`The key ${twice[0]} is given twice.`);
  return entries;
}

const encoded = (entries: readonly Entry[], encoding: BufferEncoding): object | undefined =>
  entries.length > 0 ? Object.fromEntries(entries.map(([key, value]) => [key, value.toString(encoding)])) : undefined;

export async function generateConfigMap(name: string, flags: DataFlags, around: Surroundings): Promise<Manifest> {
  const entries = await entriesOf(flags, around);
  const [text, binary] = [entries.filter(([, value]) => isUtf8(value)), entries.filter(([, value]) => !isUtf8(value))];
  const values = { data: encoded(text, "utf8"), binaryData: encoded(binary, "base64") };
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, ...values };
}

export async function generateSecret(
  name: string,
  flags: DataFlags & { readonly type?: string },
  around: Surroundings,
): Promise<Manifest> {
  const values = { type: flags.type, data: encoded(await entriesOf(flags, around), "base64") };
  return { apiVersion: "v1", kind: "Secret", metadata: { name }, ...values };
}
