import { type Engine, tolerate } from "./engine.ts";

export interface ContainerFile {
  readonly path: string;
  readonly content: Uint8Array;
  readonly mode: number;
  readonly uid?: number;
  readonly gid?: number;
}

/** Copies files into a container, running or not, the way Compose copies inline configs and secrets. */
export async function writeFiles(engine: Engine, container: string, files: readonly ContainerFile[]): Promise<void> {
  for (const { path, content, mode, uid, gid } of files) {
    const { packTar } = await import("modern-tar");
    const header = { name: path.replace(/^\/+/, ""), size: content.length, mode, uid: uid ?? 0, gid: gid ?? 0 };
    await engine.bytes("PUT", `/containers/${container}/archive`, {
      query: { path: "/", copyUIDGID: uid !== undefined || gid !== undefined },
      body: await packTar([{ header, body: content }]),
    });
  }
}

export async function readFile(engine: Engine, container: string, path: string): Promise<Buffer | undefined> {
  const archive = await engine
    .bytes("GET", `/containers/${container}/archive`, { query: { path } })
    .catch(tolerate(404));
  if (!archive) return undefined;
  const { unpackTar } = await import("modern-tar");
  const [entry] = await unpackTar(archive);
  return entry?.header.type === "file" ? Buffer.from(entry.data ?? []) : undefined;
}
