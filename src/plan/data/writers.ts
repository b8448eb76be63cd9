// Who writes to which volume or folder, and whether one more may. The same rules hold on one host and on a Swarm.
import type {
  DeclaredMount,
  Findings,
  ForeignContainer,
  Goal,
  History,
  Mount,
  Places,
  Program,
  Replica,
  Workload,
} from "#model";
import {
  bySlot,
  COMPOSE_LABEL,
  currentWorkload,
  declaredMounts,
  hasWorked,
  holdsDatabase,
  isAnonymous,
  isData,
  isGlobal,
  isLive,
  isOneOff,
  locate,
  mountsOf,
  ofService,
  overlap,
  programOf,
  repositoryOf,
  samePlace,
  servesDatabase,
} from "#model";
import { refusal, same, unique } from "#util";

export interface Writers {
  readonly goals: readonly Goal[];
  readonly removals: Readonly<Record<string, string>>;
  readonly history: History;
  readonly replicas: readonly Replica[];
  readonly foreignContainers: readonly ForeignContainer[];
  /** The volumes that are declared for many writers. */
  readonly sharable?: readonly string[];
  readonly places?: Places;
}

/** Another service or container that has a volume or folder. */
interface Neighbour {
  /** How history remembers it. */
  readonly key: string;
  readonly title: string;
  readonly program: Program;
  readonly mount: Mount;
  /** How many of its containers have it already. */
  readonly slots: number;
  /** This command deploys it too. */
  readonly wanted: boolean;
  /** It is a container of `run`. */
  readonly oneOff?: boolean;
}

export const dataTitle = ({ type, source }: Mount): string => (type === "volume" ? `volume ${source}` : source);
const on = <T extends Mount>(
  mounts: readonly T[],
  source: string,
  { places }: Pick<Writers, "places">,
): T | undefined => mounts.find((mount) => mount.writable && samePlace(places, mount.source, source));

/** The named volumes and folders that the workload's containers write to, those of `volumes_from` included. */
export function writtenBy(workload: Workload, replicas: readonly Replica[]): DeclaredMount[] {
  const lenders = (workload.definition.volumes_from ?? []).filter((entry) => !entry.endsWith(":ro"));
  const borrowed = lenders.flatMap((entry) =>
    (replicas.find(({ service }) => service === entry.split(":")[0])?.mounts ?? []).map((mount) => ({
      ...mount,
      title: dataTitle(mount),
    })),
  );
  return isGlobal(workload) ? [] : [...declaredMounts(workload), ...borrowed].filter(isData);
}

const writtenByAll = (goal: Goal, { replicas }: Writers): DeclaredMount[] =>
  bySlot(goal).flatMap(({ workload }) => writtenBy(workload, replicas));

type Observed = Pick<Writers, "replicas" | "history" | "places">;

const writersOf = (source: string, world: Observed): Replica[] =>
  world.replicas.filter((replica) => on(mountsOf(replica, world.history.services[replica.service]), source, world));

/** A replica and its successor have one number, and count once. */
const slotsAmong = (replicas: readonly Replica[]): number => unique(replicas.map(({ number }) => number)).length;

/** How many replicas of the service have had the data. With no container left, history knows. */
function slotsHad(service: string, source: string, world: Writers): number {
  if (world.replicas.some((replica) => replica.service === service))
    return slotsAmong(ofService(writersOf(source, world), service));
  const record = world.history.services[service];
  const ran = record?.revisions.findLast(hasWorked);
  return record && ran && on(declaredMounts(ran.workload), source, world) ? Math.max(1, record.count) : 0;
}

/** All others that will write to the source once the command is done. */
function neighboursOn(source: string, self: Goal, world: Writers): Neighbour[] {
  const isSelf = ({ workload }: Goal): boolean => workload.name === self.workload.name;
  const replaced = world.goals.filter((goal) => !goal.scaleOnly || goal.count === 0 || isSelf(goal));
  const wanted = world.goals.flatMap((goal): Neighbour[] => {
    const { name, oneShot } = goal.workload;
    const mount = !isSelf(goal) && goal.count > 0 && !oneShot && on(writtenByAll(goal, world), source, world);
    if (!mount) return [];
    const slots = slotsHad(name, source, world);
    return [
      {
        key: name,
        title: `service ${name}`,
        program: programOf(goal.workload, goal.imageDefaults),
        mount,
        slots,
        wanted: true,
      },
    ];
  });
  const counted = [
    ...Object.keys(world.removals),
    ...replaced.map(({ workload }) => workload.name),
    ...wanted.map(({ key }) => key),
  ];
  const live = writersOf(source, world).filter((replica) => isLive(replica) && !counted.includes(replica.service));
  const staying = [...new Map(live.map((replica) => [replica.service, replica])).values()].flatMap(
    (replica): Neighbour[] => {
      const { service } = replica;
      const record = world.history.services[service];
      const workload = currentWorkload(record);
      const mount =
        (workload && on(declaredMounts(workload), source, world)) ?? on(mountsOf(replica, record), source, world);
      const slots = slotsAmong(ofService(live, service));
      const program = workload && !workload.reconstructed ? programOf(workload, { command: replica.command }) : replica;
      return mount ? [{ key: service, title: `service ${service}`, program, mount, slots, wanted: false }] : [];
    },
  );
  const foreign = world.foreignContainers.flatMap((foreign): Neighbour[] => {
    const { name, project, labels, live, mounts } = foreign;
    const mount = live && on(mounts, source, world);
    const oneOff = isOneOff(foreign);
    const key = project && !oneOff ? `${project}/${labels[COMPOSE_LABEL.service] ?? name}` : `/${name}`;
    const title = `${name}${project ? ` of project ${project}` : ""}`;
    return mount ? [{ key, title, program: foreign, mount, slots: 1, wanted: false, oneOff }] : [];
  });
  return [...wanted, ...staying, ...foreign];
}

function sameProgram(own: Replica, { image, definition }: Workload, peer: Replica, other?: Workload): boolean {
  const recipe = (build: unknown): unknown =>
    ["context", "dockerfile", "dockerfile_inline", "target"].map((key) => Object(build)[key]);
  return (
    own.imageId === peer.imageId ||
    repositoryOf(image) === repositoryOf(other?.image ?? peer.image) ||
    Boolean(definition.build && same(recipe(definition.build), recipe(other?.definition.build)))
  );
}

/** What the service's program already writes to from two containers at once, and so may while it is replaced. */
export function sharedSources({ workload }: Pick<Goal, "workload">, world: Observed): string[] {
  return declaredMounts(workload).flatMap(({ source, target }) => {
    const live = writersOf(source, world).filter(isLive);
    const own = live.find(({ service }) => service === workload.name);
    if (!own || holdsDatabase(programOf(workload), target)) return [];
    const shares = live.some((peer) => {
      const other = currentWorkload(world.history.services[peer.service]);
      return peer.service !== own.service && !other?.oneShot && sameProgram(own, workload, peer, other);
    });
    return shares ? source : [];
  });
}

function checkReplicas(goal: Goal, mount: DeclaredMount, world: Writers): string[] {
  const { workload, count, shared } = goal;
  const { name } = workload;
  const { source, target } = mount;
  const running = slotsAmong(writersOf(source, world).filter((one) => one.service === name && isLive(one)));
  if (count <= Math.max(1, running)) return [];
  if (holdsDatabase(programOf(workload, goal.imageDefaults), target)) {
    throw refusal(
      `Service ${name} cannot have ${count} replicas: two databases on ${dataTitle(mount)} would corrupt it. Nothing was changed.`,
      "Keep it at one. A standby is a service of its own, with a volume of its own.",
    );
  }
  const known = world.history.services[name]?.shares?.[source]?.includes(name) || shared?.includes(source);
  if (known || slotsHad(name, source, world) !== 1 || world.sharable?.includes(source)) return [];
  return [
    `Service ${name} has had ${dataTitle(mount)} to itself, and ${count} replicas would all write to it. That is fine for shared files such as uploads, and corrupts a database.`,
  ];
}

/** Another server whose database is in the very folder that this one's would be in, through whichever mount. */
function rivalOf(goal: Goal, mount: Mount, world: Writers): Neighbour | undefined {
  const program = programOf(goal.workload, goal.imageDefaults);
  if (!servesDatabase(program, mount.target)) return undefined;
  const { places = {} } = world;
  const files = locate(places, mount, program.dataFolder);
  const around = Object.entries(places).flatMap(([source, { path }]) => (overlap(path, files) ? source : []));
  return unique([mount.source, ...around])
    .flatMap((source) => neighboursOn(source, goal, world))
    .find((other) => {
      // Where the other's image has not told, it may be like this one, or use the top of its mount.
      const usual = other.mount.target === mount.target ? goal.imageDefaults?.dataFolder : undefined;
      return (
        servesDatabase(other.program, other.mount.target) &&
        [usual, undefined].some((folder) => locate(places, other.mount, other.program.dataFolder ?? folder) === files)
      );
    });
}

function checkNeighbours(goal: Goal, mount: DeclaredMount, world: Writers): string[] {
  const { name, oneShot } = goal.workload;
  const { source } = mount;
  if (writersOf(source, world).some((one) => one.service === name && isLive(one))) return [];
  const neighbours = neighboursOn(source, goal, world).filter((other) =>
    overlap(locate(world.places, mount), locate(world.places, other.mount)),
  );
  const cure = "If it replaces that one, remove that: with --remove-orphans, or with delete.";
  const rival = rivalOf(goal, mount, world);
  if (rival) {
    throw refusal(
      `Service ${name} would be a second database on ${dataTitle(mount)}, beside ${rival.title}, and they would corrupt it. Nothing was changed.`,
      `Give it a volume of its own, or stop the other first. ${cure}`,
    );
  }
  const had = slotsHad(name, source, world) > 0;
  const known = world.history.services[name]?.shares?.[source] ?? [];
  const holders = neighbours.filter(({ slots }) => slots > 0);
  // A one-off container does not show that data is meant to be shared.
  const alone = holders.reduce((sum, { slots, oneOff }) => sum + (oneOff ? 0 : slots), 0) <= 1;
  return holders
    .filter((other) => holdsDatabase(other.program, other.mount.target) || (alone && !world.sharable?.includes(source)))
    .filter((other) => !known.includes(other.key) && !(had && (other.wanted || (oneShot && !other.oneOff))))
    .map(
      (other) =>
        `${name} would write to ${source} while ${other.title} still does. That is fine for shared files such as uploads, and corrupts a database.${other.wanted || other.oneOff ? "" : ` ${cure}`}`,
    );
}

/** For a goal that starts containers. Refuses a second database, and returns the questions where it cannot tell. */
export const checkWriters = (goal: Goal, world: Writers): string[] =>
  bySlot(goal).flatMap((slot) =>
    writtenBy(slot.workload, world.replicas).flatMap((mount) => [
      ...(goal.workload.oneShot || mount.perReplica ? [] : checkReplicas(slot, mount, world)),
      ...checkNeighbours(slot, mount, world),
    ]),
  );

/** A database on an anonymous volume would not be corrupted, but split in two. */
export function checkSplit({ workload, count }: Goal, replicas: readonly Replica[]): string[] {
  const mount = replicas
    .flatMap(({ mounts }) => mounts)
    .find((one) => isAnonymous(one) && holdsDatabase(programOf(workload), one.target));
  if (!mount || count < 2 || slotsAmong(replicas) !== 1 || isGlobal(workload)) return [];
  return [
    `Each further replica of ${workload.name} would have an empty database of its own at ${mount.target}, and answer to the same name.`,
  ];
}

/** Who the service runs beside once the plan is accepted, so that the same question is never asked twice. */
export function sharesOf(goal: Goal, world: Writers): Findings["shares"] {
  const { name } = goal.workload;
  const before = world.history.services[name]?.shares ?? {};
  const entries = writtenByAll(goal, world).flatMap(({ source, perReplica }): [string, string[]][] => {
    const own = !perReplica && Math.max(goal.count, slotsHad(name, source, world)) > 1 ? [name] : [];
    const others =
      goal.count > 0 ? neighboursOn(source, goal, world).flatMap(({ key, oneOff }) => (oneOff ? [] : key)) : [];
    const all = unique([...(before[source] ?? []), ...own, ...others]).slice(-20);
    return all.length > 0 ? [[source, all]] : [];
  });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
