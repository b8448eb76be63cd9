import { type ParsedTarEntryWithData, packTar, type TarEntry, unpackTar } from "modern-tar";
import { type Engine, tolerate, type Upload } from "./engine.ts";

export interface ContainerFile {
  readonly path: string;
  readonly content: Uint8Array;
  readonly mode: number;
  readonly uid?: number;
  readonly gid?: number;
}

export async function writeTar(engine: Engine, id: string, entries: TarEntry[], copyUIDGID?: boolean): Promise<void> {
  const query = { path: "/", copyUIDGID };
  await engine.bytes("PUT", `/containers/${id}/archive`, { query, body: await packTar(entries) });
}

export const uploadTar = (engine: Engine, id: string, archive: Upload): Promise<unknown> =>
  engine.upload("PUT", `/containers/${id}/archive`, { path: "/" }, archive);

/** Copies files into a container, running or not, the way Compose copies inline configs and secrets. */
export async function writeContainerFiles(
  engine: Engine,
  container: string,
  files: readonly ContainerFile[],
): Promise<void> {
  for (const { path, content, mode, uid, gid } of files) {
    const header = { name: path.replace(/^\/+/, ""), size: content.length, mode, uid: uid ?? 0, gid: gid ?? 0 };
    await writeTar(engine, container, [{ header, body: content }], uid !== undefined || gid !== undefined);
  }
}

export const pathExists = async (engine: Engine, container: string, path: string): Promise<boolean> =>
  Boolean(await engine.head(`/containers/${container}/archive`, { path }).catch(tolerate(404)));

export const readTar = async (engine: Engine, container: string, path: string): Promise<ParsedTarEntryWithData[]> =>
  unpackTar(await engine.bytes("GET", `/containers/${container}/archive`, { query: { path } }));

export async function readContainerFile(engine: Engine, container: string, path: string): Promise<Buffer | undefined> {
  const [entry] = (await readTar(engine, container, path).catch(tolerate(404))) ?? [];
  return entry?.header.type === "file" ? Buffer.from(entry.data ?? []) : undefined;
}

export interface PathStat {
  readonly kind: "file" | "folder" | "other";
  readonly size: number;
  readonly changedAt: number;
}

/** Go's bits for a folder, and for links, pipes, sockets and devices. */
const [FOLDER_BIT, SPECIAL_BITS] = [0x80000000, 0x0f280000];

/** The engine mounts a bind's source anew for this, so it shows what the host has now, not what the container sees. */
export async function statPath(engine: Engine, container: string, path: string): Promise<PathStat | undefined> {
  const headers = await engine.head(`/containers/${container}/archive`, { path }).catch(tolerate(400, 404, 409, 500));
  if (!headers) return undefined;
  const { size, mode, mtime } = JSON.parse(
    Buffer.from(String(headers["x-docker-container-path-stat"]), "base64").toString(),
  );
  return {
    kind: mode & FOLDER_BIT ? "folder" : mode & SPECIAL_BITS ? "other" : "file",
    size,
    changedAt: Date.parse(mtime),
  };
}

/** A file, or all that is in a folder. Nothing if that is more than `limitBytes`. */
export async function readTree(
  engine: Engine,
  container: string,
  path: string,
  limitBytes: number,
): Promise<ParsedTarEntryWithData[] | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of await engine.stream(`/containers/${container}/archive`, { path })) {
    size += chunk.length;
    if (size > limitBytes) return undefined;
    chunks.push(chunk);
  }
  return unpackTar(Buffer.concat(chunks));
}
