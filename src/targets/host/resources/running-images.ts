// Holds the images that run, before a build or a prune can take them away.

import { once } from "node:events";
import { text } from "node:stream/consumers";
import { findImage, inspectContainer, runDocker, spawnDocker, tagImage } from "#docker";
import { heldImages, heldName, holdImages } from "#history/images";
import type { History, Replica, StandIns, Workload } from "#model";
import { copiedFiles, isLive, LABEL, revisionOf, sameImage } from "#model";
import type { ServiceFacts } from "#plan/service";
import { identityOf } from "#sources/compose/images";
import type { Hints, Host } from "#targets/shared/target";
import { listReplicas } from "../replicas/list.ts";

export async function holdRunning(host: Host, hints: Hints, history: History): Promise<StandIns> {
  const [all, held] = await Promise.all([listReplicas(host), heldImages(host)]);
  const imageOf = (replica: Replica): string =>
    revisionOf(replica, history.services[replica.service])?.pinned.imageId ?? replica.imageId;
  const live = all.filter((replica) => isLive(replica) && Object.hasOwn(hints, replica.service));
  const running = new Map(live.map((replica) => [imageOf(replica), replica]));
  const standIns: Record<string, string> = {};
  for (const gone of await holdImages(host, [...running.keys()], held)) {
    const replica = running.get(gone) as Replica;
    const id = await standInFor(host, gone, replica, hints[replica.service]);
    if (id) standIns[gone] = id;
  }
  return standIns;
}

/** A manual build has deleted the image that the replica runs. Resolves with the ID of one that has its files. */
async function standInFor(
  host: Host,
  gone: string,
  replica: Replica,
  workload: Workload | undefined,
): Promise<string | undefined> {
  const { engine, project, emit } = host;
  const name = heldName(project, gone);
  const [earlier, container] = await Promise.all([findImage(engine, name), inspectContainer(engine, replica.id)]);
  if (earlier || !container || workload?.oneShot) return earlier?.Id;
  const rebuilt = await findImage(engine, container.Config.Image);
  if (rebuilt && sameImage(identityOf(rebuilt, workload?.definition.platform), replica))
    return (await tagImage(engine, rebuilt.Id, name)) ? rebuilt.Id : undefined;

  const { service } = replica;
  const secret =
    workload && (workload.definition.use_api_socket || copiedFiles(workload).some(({ kind }) => kind === "secret"));
  emit({ type: "progress", service, text: `the image of ${replica.name} is gone, so its files are saved as one` });
  const reason = secret ? "Its files hold a secret, which no image may." : await exportAs(host, replica.id, name);
  emit({ type: "finished", service });
  if (!reason) return (await findImage(engine, name))?.Id;
  const warning = `The image of ${replica.name} is gone, so an undo cannot come back to it. ${reason}`;
  emit({ type: "warning", service, text: warning });
}

/** A commit would need the image's layers, which went with it. Resolves with the reason if it fails. */
async function exportAs({ cli, signal }: Host, container: string, name: string): Promise<string | undefined> {
  const [source, sink] = [
    spawnDocker(cli, ["export", container], { signal }),
    spawnDocker(cli, ["import", `--change=LABEL ${LABEL.standIn}=true`, "-", name], { signal }),
  ];
  source.stdout.pipe(sink.stdin.on("error", () => source.kill()));
  sink.stdout.resume();
  const reasons = await Promise.all(
    [source, sink].map(async (child) => {
      const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, "close")]);
      return status === 0 ? undefined : stderr.trim() || "It could not be saved.";
    }),
  ).finally(() => signal.throwIfAborted());
  // An export that broke off can still be imported.
  if (reasons[0]) await runDocker(cli, ["rmi", name]);
  return reasons.find(Boolean);
}

/** A build that changed nothing gives its tag back to the image that runs, since Compose before 5.4 compares IDs. */
export async function keepUnchangedImages({ engine }: Host, facts: readonly ServiceFacts[]): Promise<boolean> {
  let moved = false;
  for (const { goal, identity, replicas } of facts) {
    const { image, definition } = goal.workload;
    const running = replicas.find((replica) => isLive(replica) && sameImage(replica, identity));
    if (!definition.build || goal.pinned || !running || running.imageId === identity.imageId) continue;
    if (await tagImage(engine, running.imageId, image)) moved = true;
  }
  return moved;
}
