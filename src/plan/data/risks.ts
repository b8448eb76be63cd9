// The ways in which a change could leave a service without its data. The same on one host and on a Swarm.
import type {
  DeclaredMount,
  Goal,
  Identity,
  Mount,
  Places,
  Replica,
  RolloutPlan,
  ServiceRecord,
  Workload,
} from "#model";
import {
  anonymousPaths,
  COMPOSE_LABEL,
  carriedPaths,
  currentRevision,
  currentWorkload,
  declaredMounts,
  gatewayFor,
  hasClaimTemplates,
  holdsDatabase,
  isAnonymous,
  isData,
  isHeld,
  isLive,
  isPassive,
  lastRun,
  locate,
  mountsOf,
  ofService,
  pathWithin,
  podOf,
  privateData,
  programOf,
  repositoryOf,
  sameIdentity,
  sameImage,
  samePlace,
} from "#model";
import { unique } from "#util";
import { checkSplit, checkWriters, type Writers } from "./writers.ts";

export interface DataFacts {
  readonly goal: Goal;
  readonly identity: Identity;
  /** The paths that its image declares as volumes. Unknown until it is pulled or built. */
  readonly imageVolumes?: readonly string[];
  /** `PGDATA` in the image that last ran. */
  readonly formerImageFolder?: string;
  /** Whether the volume is known to be yet to be made, and so empty. */
  isNew(volume: string): boolean;
}

const placeOf = ({ type, source }: Mount): string =>
  type === "volume" ? `volume ${source.replace("{{.Task.Slot}}", "1")}` : source;

/** What the service has had. After `compose down`, or with no replicas, only history knows. */
function pastMounts(replicas: readonly Replica[], record: ServiceRecord | undefined): Mount[] {
  const live = replicas.filter(isLive);
  if (replicas.length > 0) return (live.length > 0 ? live : replicas).flatMap((replica) => mountsOf(replica, record));
  const ran = lastRun(record);
  return [...(ran ? declaredMounts(ran.workload) : []), ...Object.values(record?.detached ?? {}).flat()];
}

function howToCopy({ workload }: Goal, had: Mount, target: string): string {
  const { name, clustered, kind } = workload;
  if (clustered || kind !== "Compose") return "To bring it along, stop the service and copy it over, then accept this.";
  const copy = `docker compose run --rm --no-deps --user 0 --volume ${had.source}:/from:ro --entrypoint cp ${name} -a /from/. ${target}`;
  return `To bring it along, run \`docker compose stop ${name}\` and \`${copy}\`, then accept this.`;
}

/** Data that stays behind, where the service would go on with something else in its place. */
function leftBehind(
  facts: DataFacts,
  replicas: readonly Replica[],
  record: ServiceRecord | undefined,
  places: Places | undefined,
): string[] {
  const { goal, imageVolumes } = facts;
  const { workload, origin } = goal;
  const { name, definition } = workload;
  if (gatewayFor(workload) || goal.goesBack || goal.scaleOnly || goal.follower) return [];
  const declared = declaredMounts(workload);
  const carried = carriedPaths(workload, imageVolumes ?? []);
  const directories =
    replicas.length > 0 ? replicas.map(({ labels }) => labels[COMPOSE_LABEL.directory]) : [record?.origin.directory];
  const elsewhere = directories.some((directory) => directory !== undefined && directory !== origin.directory);
  // A pod's anonymous volumes, and those that are another container's, are not its data.
  const past = pastMounts(replicas, record).filter(
    (had) => isData(had) && !(isAnonymous(had) && (podOf(workload) || definition.volumes_from)),
  );
  const program = programOf(workload, goal.imageDefaults);
  const formerFolder = lastRun(record)?.workload.definition.environment?.PGDATA ?? facts.formerImageFolder;
  return past.flatMap((had) => {
    const keeps = `Service ${name} keeps ${had.target} in ${placeOf(had)}.`;
    const database = holdsDatabase(program, had.target);
    const next = declared.find(({ target }) => target === had.target);
    // Docker Desktop puts a folder of its own before a path of the host.
    if (next && (samePlace(places, next.source, had.source) || had.source === `/host_mnt${next.source}`)) return [];
    const sameFiles = next && locate(places, had, formerFolder) === locate(places, next, program.dataFolder);
    if (database && sameFiles) return [];
    if (next?.type === "bind" && had.type === "bind" && elsewhere)
      return `${keeps} From this folder it would use ${next.source}, without that data.`;
    if (next) {
      // If the old folder is not here either, the engine is on another machine, or the folder was moved.
      const unmade = places?.[next.source]?.absent && places[had.source]?.absent === false;
      const empty = next.type === "volume" ? facts.isNew(next.source) : had.type === "volume" || unmade;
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

/** The volume stays, but the database would look for its files in another part of it. */
function filesMoved({ goal, imageVolumes, formerImageFolder }: DataFacts, record: ServiceRecord | undefined): string[] {
  const { workload, imageDefaults } = goal;
  const ran = lastRun(record)?.workload;
  if (!ran || !imageVolumes || goal.scaleOnly || goal.follower) return [];
  const program = programOf(ran, { ...imageDefaults, dataFolder: formerImageFolder });
  const folder = programOf(workload, imageDefaults).dataFolder;
  const all = (of: Workload): DeclaredMount[] => [
    ...declaredMounts(of),
    ...anonymousPaths(of.definition, podOf(of) ? [] : imageVolumes).map((target) => ({
      type: "volume",
      source: target,
      target,
      writable: true,
      title: `the anonymous volume at ${target}`,
    })),
  ];
  return all(ran).flatMap((had) => {
    const before = pathWithin(had, program.dataFolder);
    if (!had.writable || !holdsDatabase(program, had.target) || before.startsWith("..")) return [];
    const next = all(workload).filter(({ source }) => source === had.source);
    const now = next.map((mount) => pathWithin(mount, folder ?? had.target));
    if (now.length === 0 || now.includes(before)) return [];
    const where = (path: string = "."): string =>
      path === "." ? "at its top" : path.startsWith("..") ? "outside it" : `under ${path}`;
    return `Service ${ran.name} keeps its database in ${had.title}, ${where(before)}. ${ran.name === workload.name ? "It" : workload.name} would now look for it ${where(now[0])}, and start without it unless you move it there.`;
  });
}

/** A pod does not get its predecessor's volumes. An emptyDir says that this is meant, and an image's VOLUME does not. */
function unclaimed(
  { goal: { workload }, imageVolumes = [] }: DataFacts,
  replicas: readonly Replica[],
  record: ServiceRecord | undefined,
): string[] {
  const ran = lastRun(record)?.workload;
  if (!podOf(workload) || !ran) return [];
  const implied = anonymousPaths(ran.definition, imageVolumes).filter(
    (path) => !ran.definition.volumes?.some(({ target }) => target === path),
  );
  return (
    replicas
      .flatMap(({ mounts }) => mounts)
      // Redis without a claim is a cache.
      .filter(({ target }) => implied.includes(target) && holdsDatabase({ image: "", command: "" }, target))
      .map(
        (had) =>
          `A pod of ${workload.name} keeps its database in ${placeOf(had)}, which a new pod does not get. A claim at ${had.target} would keep it, and an emptyDir there would say that it may go.`,
      )
  );
}

/** A named volume follows its service through a rename, unless it is renamed too. An anonymous one belongs to the old name. */
function renamedAway({ goal, imageVolumes = [] }: DataFacts, world: Writers): string[] {
  const { name, definition, image, oneShot } = goal.workload;
  if (podOf(goal.workload) || oneShot || goal.goesBack || world.replicas.some(({ service }) => service === name))
    return [];
  const paths = anonymousPaths(definition, imageVolumes);
  return world.replicas
    .filter(({ service }) => Object.hasOwn(world.removals, service))
    .flatMap((old) => {
      const before = currentWorkload(world.history.services[old.service]);
      const alike =
        repositoryOf(before?.image ?? old.image) === repositoryOf(image) ||
        Boolean(before?.definition.build && definition.build);
      const targets = [...paths, ...declaredMounts(goal.workload).map(({ target }) => target)];
      return old.mounts
        .filter(
          (had) =>
            alike &&
            targets.includes(had.target) &&
            (isAnonymous(had) || (isData(had) && holdsDatabase(old, had.target))),
        )
        .filter(
          (had) => !declaredMounts(goal.workload).some(({ source }) => samePlace(world.places, source, had.source)),
        )
        .map(
          (had) =>
            `Service ${old.service}, which is to be removed, keeps ${had.target} in ${placeOf(had)}. If ${name} takes its place, it starts without that data. To bring it along, mount that in ${name}${had.type === "volume" ? " as an external volume" : ""}.`,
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

/** The change is recorded as done, although no replica, or not every one, takes it up now. Later nothing could tell. */
export function isStaged({ goal, identity }: DataFacts, record: ServiceRecord | undefined): boolean {
  const { workload, count } = goal;
  const last = lastRun(record)?.pinned;
  if (!last || isPassive(goal) || workload.oneShot || sameIdentity(last, identity)) return false;
  return count === 0 || isHeld(workload, 1);
}

/** The risks that the goal's configuration has for the service's data, whenever replicas take it up. */
export function changeQuestions(facts: DataFacts, world: Writers): string[] {
  const { workload } = facts.goal;
  const replicas = ofService(world.replicas, workload.name);
  const record = world.history.services[workload.name];
  const removed = Object.keys(world.removals).map((service) => world.history.services[service]);
  // The workload names the first pod's claims, and what holds for those holds for all.
  const first = replicas.filter(({ number }) => number === 1 || !hasClaimTemplates(workload));
  return unique([
    ...leftBehind(facts, first, record, world.places),
    ...(replicas.length > 0 ? [record] : [record, ...removed]).flatMap((former) => filesMoved(facts, former)),
    ...downgrade(facts, replicas, record),
  ]);
}

/** For a goal that starts containers: the risks that the user must accept. Refuses what is sure to corrupt data. */
export function dataQuestions(facts: DataFacts, world: Writers, { batches }: RolloutPlan): string[] {
  const { workload } = facts.goal;
  const replicas = ofService(world.replicas, workload.name);
  const replaced = batches.flat().flatMap(({ incoming, outgoing }) => (incoming && outgoing?.id) || []);
  // A Swarm's plan has no batches.
  const leaving = replicas.filter(({ id }) => batches.length === 0 || replaced.includes(id));
  return unique([
    ...checkWriters(facts.goal, world),
    ...(workload.strategy.ordinals ? [] : checkSplit(facts.goal, replicas)),
    ...changeQuestions(facts, world),
    ...unclaimed(facts, workload.oneShot ? [] : leaving, world.history.services[workload.name]),
    ...renamedAway(facts, world),
  ]);
}
