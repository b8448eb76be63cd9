// Each version of a sent file or folder is a volume of its own, which is written once and mounted read-only. History
// names a volume only after it has been filled, so one that history does not name is never trusted.

import { packTar } from "modern-tar/fs";
import { createVolume, listVolumes, removeVolume, SUBPATH_API, tolerate, uploadTar } from "#docker";
import type { DesiredState, Goal, History, ResourceStep, SentPath, Workload } from "#model";
import { currentWorkload, fileDigest, fileMode, LABEL, sentVolumeName } from "#model";
import type { Host } from "#targets/shared/target";
import { canonical, omit, refusal } from "#util";
import { VOLUME_ROOT, withVolume } from "../pods/storage/volume-files.ts";
import { type HostPath, hostPaths, isSendable, writtenPaths } from "./host-paths.ts";
import { type LocalTree, readLocalTree } from "./local-files.ts";
import { SINGLE_FILE, sentIn, withKeptFiles } from "./sent-volumes.ts";
import { transfer } from "./transfer.ts";

interface Ownership {
  readonly uid: number;
  readonly gid: number;
  readonly mode: number;
}

/** A volume that is still to be filled. */
export interface FileTask extends ResourceStep {
  readonly service: string;
  readonly sent: SentPath;
  readonly tree: LocalTree;
  readonly ownership: Ownership;
}

/** A mount keeps its mode, as under `COPY`. Any user may read a config or a secret, unless the service says otherwise. */
function ownershipOf({ reference }: HostPath, { stats }: LocalTree): Ownership {
  const runs = stats.mode & 0o100 ? 0o111 : 0;
  const mode = reference ? fileMode({ mode: 0o444 | runs, ...reference }) : stats.mode & 0o777;
  return { uid: Number(reference?.uid ?? 0), gid: Number(reference?.gid ?? 0), mode };
}

async function readPath(
  host: Host,
  goal: Goal,
  path: HostPath,
  history: History,
  kept: readonly SentPath[],
  secrets: readonly string[],
): Promise<FileTask> {
  const { kind, source, target } = path;
  const service = goal.workload.name;
  const tree = await readLocalTree(source, secrets);
  const folder = tree.stats.isDirectory();
  if (!folder && host.engine.api < SUBPATH_API)
    throw refusal(
      `Service ${service}: sending the single file ${source} needs Docker Engine 26 or later on the server. Nothing was changed.`,
      "Upgrade the engine, or mount the file's folder.",
    );
  const ownership = ownershipOf(path, tree);
  if (!Number.isInteger(ownership.uid + ownership.gid))
    throw refusal(`Service ${service}: the uid and gid of ${kind} ${path.reference?.source} must be numbers.`);
  const digest = fileDigest(history.key, canonical([tree.digest, ownership]));
  const fresh = sentVolumeName(host.project, digest, history.changes + 1);
  const volume = kept.find((other) => other.digest === digest)?.volume ?? fresh;
  const sent = { kind, source, target, folder, digest, volume };
  return {
    kind: folder ? "folder" : "file",
    name: source,
    action: "send",
    cause: `${service} mounts it`,
    service,
    sent,
    tree,
    ownership,
  };
}

/** `before` is the service's present revision. */
function notesOn({ sent: { source, folder }, tree }: FileTask, before: Workload | undefined): string[] {
  const wasSent = before?.sent?.some((one) => one.source === source);
  const hides = folder && before && hostPaths(before, []).some((path) => path.source === source);
  return [
    ...(hides ? [`This machine's ${source} takes the place of the server's, whose files it will no longer see.`] : []),
    ...(wasSent ? [] : tree.leftOut.map((secret) => `${secret} is a secret, and so is left out of its folder.`)),
  ];
}

/** The goals with the volumes that they mount in place of paths, and the volumes that the server lacks. It reads only. */
export async function withSentFiles(
  host: Host,
  desired: DesiredState,
  history: History,
): Promise<{ readonly desired: DesiredState; readonly fileTasks: readonly FileTask[] }> {
  if (!desired.send && !desired.goals.some(({ workload }) => workload.sent)) return { desired, fileTasks: [] };
  const volumes = await listVolumes(host.engine, { label: [`${LABEL.sent}=${host.project}`] });
  const present = volumes.map(({ Name }) => Name);
  const kept = sentIn(history).filter(({ volume }) => present.includes(volume));
  const written = writtenPaths(desired.goals, history);
  // Every version of a folder is kept, which no secret may be.
  const secrets = [
    ...desired.goals.map(({ workload }) => workload),
    ...Object.values(history.services).map(currentWorkload),
  ]
    .flatMap((workload) => Object.values(workload?.resources.secrets ?? {}))
    .flatMap(({ file }) => file ?? []);
  const tasks = new Map<string, FileTask>();
  const goals: Goal[] = [];
  for (const goal of desired.goals) {
    if (goal.pinned || !desired.send) {
      goals.push(withKeptFiles(goal, history, present));
      continue;
    }
    const workload = omit(goal.workload, "sent");
    const before = currentWorkload(history.services[workload.name]);
    const sent: SentPath[] = [];
    const notes = [...(goal.notes ?? [])];
    for (const path of hostPaths(workload, written)) {
      if (!(await isSendable(goal, path))) continue;
      const task = await readPath(host, goal, path, history, kept, secrets);
      sent.push(task.sent);
      notes.push(...notesOn(task, before));
      if (!kept.some(({ volume }) => volume === task.sent.volume)) tasks.set(task.sent.volume, task);
    }
    goals.push({ ...goal, notes, workload: sent.length > 0 ? { ...workload, sent } : workload });
  }
  return { desired: { ...desired, goals }, fileTasks: [...tasks.values()] };
}

/** `image` is any that the engine has. */
export async function sendFiles(host: Host, tasks: readonly FileTask[], image: string): Promise<void> {
  const { engine, project } = host;
  for (const { sent, tree, ownership } of tasks) {
    const { volume, folder, source } = sent;
    // A killed run may have left it half filled.
    await removeVolume(engine, volume).catch(tolerate(404));
    await createVolume(engine, { Name: volume, Labels: { [LABEL.sent]: project } });
    const { uid, gid, mode } = ownership;
    const target = folder ? `${VOLUME_ROOT}/` : `${VOLUME_ROOT}/${SINGLE_FILE}`;
    const payload = {
      title: source,
      bytes: tree.bytes,
      pack: () =>
        packTar([{ type: folder ? "directory" : "file", source: tree.path, target, uid, gid }], {
          filter: (path) => !tree.leftOut.includes(path),
          map: (header) => (header.name === target ? { ...header, mode } : header),
        }),
    };
    await withVolume(host, volume, image, (helper) => transfer(host, payload, (tar) => uploadTar(engine, helper, tar)));
    if ((await readLocalTree(source, tree.leftOut)).digest !== tree.digest)
      throw refusal(`${source} changed while it was sent. Nothing was changed.`, "Deploy again.");
  }
}
