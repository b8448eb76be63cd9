// The ways in which a change could leave a service without its data. The same on one host and on a Swarm.
import { unique } from "../model/data.ts";
import type { Goal } from "../model/goal.ts";
import { currentRevision, type ServiceRecord } from "../model/history.ts";
import { mountsOf } from "../model/identity.ts";
import { repositoryOf, sameImage } from "../model/images.ts";
import { COMPOSE_LABEL } from "../model/labels.ts";
import { holdsDatabase, programOf } from "../model/programs.ts";
import { isAnonymous, isLive, type Mount, type Replica } from "../model/replica.ts";
import { anonymousPaths, declaredMounts, isData, privateData } from "../model/storage.ts";
import { gatewayFor } from "../model/traits.ts";
import type { Identity } from "../model/workload.ts";
import { checkSplit, checkWriters, type Writers } from "./writers.ts";

export interface DataFacts {
  readonly goal: Goal;
  readonly identity: Identity;
  /** The paths that its image declares as volumes. Unknown until it is pulled or built. */
  readonly imageVolumes?: readonly string[];
  /** Whether the volume is known to be yet to be made, and so empty. */
  isNew(volume: string): boolean;
}

const placeOf = ({ type, source }: Mount): string =>
  type === "volume" ? `volume ${source.replace("{{.Task.Slot}}", "1")}` : source;

/** What the service has had. After `compose down`, or with no replicas, only history knows. */
function pastMounts(replicas: readonly Replica[], record: ServiceRecord | undefined): Mount[] {
  const live = replicas.filter(isLive);
  if (replicas.length > 0) return (live.length > 0 ? live : replicas).flatMap((replica) => mountsOf(replica, record));
  const ran = record?.revisions.findLast(({ outcome }) => outcome === "complete");
  return [...(ran ? declaredMounts(ran.workload) : []), ...Object.values(record?.detached ?? {}).flat()];
}

function howToCopy({ workload }: Goal, had: Mount, target: string): string {
  const { name, clustered, manifest } = workload;
  if (clustered || manifest) return "To bring it along, stop the service and copy it over first.";
  const copy = `docker compose run --rm --no-deps --user 0 --volume ${had.source}:/from:ro --entrypoint cp ${name} -a /from/. ${target}`;
  return `To bring it along, run \`docker compose stop ${name}\` and \`${copy}\` first.`;
}

/** Data that stays behind, where the service would go on with something else in its place. */
function leftBehind(facts: DataFacts, replicas: readonly Replica[], record: ServiceRecord | undefined): string[] {
  const { goal, imageVolumes } = facts;
  const { workload, origin } = goal;
  const { name, definition, pod } = workload;
  if (gatewayFor(workload) || goal.goesBack || goal.scaleOnly || goal.follower) return [];
  const declared = declaredMounts(workload);
  const carried = pod ? [] : anonymousPaths(definition, imageVolumes ?? []);
  const directories =
    replicas.length > 0 ? replicas.map(({ labels }) => labels[COMPOSE_LABEL.directory]) : [record?.origin.directory];
  const elsewhere = directories.some((directory) => directory !== undefined && directory !== origin.directory);
  // A pod's anonymous volumes, and those that are another container's, are not its data.
  const past = pastMounts(replicas, record).filter(
    (had) => isData(had) && !(isAnonymous(had) && (pod || definition.volumes_from)),
  );
  return past.flatMap((had) => {
    const keeps = `Service ${name} keeps ${had.target} in ${placeOf(had)}.`;
    const database = holdsDatabase(programOf(workload), had.target);
    const next = declared.find(({ target }) => target === had.target);
    // Docker Desktop puts a folder of its own before a path of the host.
    if (next && (next.source === had.source || had.source === `/host_mnt${next.source}`)) return [];
    if (next?.type === "bind" && had.type === "bind" && elsewhere)
      return `${keeps} From this folder it would use ${next.source}, without that data.`;
    if (next) {
      const empty = next.type === "volume" ? facts.isNew(next.source) : had.type === "volume";
      if (!isAnonymous(had) && !database && !empty) return [];
      return `${keeps} It would now use ${placeOf(next)}, without that data. ${howToCopy(goal, had, had.target)}`;
    }
    if (!database || !imageVolumes || definition.volumes_from) return [];
    // On one host, whatever was mounted at the path of an anonymous volume stays.
    const stays = carried.includes(had.target) && !goal.renewsVolumes && (isAnonymous(had) || !workload.clustered);
    const moved = !carried.includes(had.target) && declared.some(({ source }) => source === had.source);
    return stays || moved
      ? []
      : `${keeps} Its new container would not mount that, and would start without the database.`;
  });
}

/** A named volume follows its service through a rename. An anonymous one belongs to the old name. */
function renamedAway({ goal, imageVolumes = [] }: DataFacts, world: Writers): string[] {
  const { name, definition, image, pod, oneShot } = goal.workload;
  if (pod || oneShot || goal.goesBack || world.replicas.some(({ service }) => service === name)) return [];
  const paths = anonymousPaths(definition, imageVolumes);
  return world.replicas
    .filter(({ service }) => Object.hasOwn(world.removals, service))
    .flatMap((old) => {
      const before = currentRevision(world.history.services[old.service])?.workload;
      const alike =
        repositoryOf(before?.image ?? old.image) === repositoryOf(image) ||
        Boolean(before?.definition.build && definition.build);
      const targets = [...paths, ...declaredMounts(goal.workload).map(({ target }) => target)];
      return old.mounts
        .filter((had) => alike && isAnonymous(had) && targets.includes(had.target))
        .map(
          (had) =>
            `Service ${old.service}, which is to be removed, keeps ${had.target} in ${placeOf(had)}. If ${name} takes its place, it starts without that data. To bring it along, mount that volume in ${name} as an external one.`,
        )
        .filter(
          () =>
            !declaredMounts(goal.workload).some(({ source }) =>
              old.mounts.some((had) => isAnonymous(had) && had.source === source),
            ),
        );
    });
}

function downgrade(
  { goal, identity, imageVolumes = [] }: DataFacts,
  replicas: readonly Replica[],
  record: ServiceRecord | undefined,
): string[] {
  const data = goal.goesBack && privateData(goal, imageVolumes);
  const last = replicas.length > 0 ? replicas : [currentRevision(record)?.pinned ?? identity];
  if (!data || last.every((had) => sameImage(had, identity))) return [];
  const { name, image } = goal.workload;
  return [
    `Service ${name} would go back to an older image of ${image}, which may not read what the newer one wrote to ${data.title}.`,
  ];
}

/** For a goal that starts containers: the risks that the user must accept. Refuses what is sure to corrupt data. */
export function dataQuestions(facts: DataFacts, world: Writers): string[] {
  const { name } = facts.goal.workload;
  const replicas = world.replicas.filter(({ service }) => service === name);
  const record = world.history.services[name];
  return unique([
    ...checkWriters(facts.goal, world),
    ...checkSplit(facts.goal, replicas),
    ...leftBehind(facts, replicas, record),
    ...renamedAway(facts, world),
    ...downgrade(facts, replicas, record),
  ]);
}
