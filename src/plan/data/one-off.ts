// Whether a one-off container may write to its service's data.

import type { ForeignContainer, History, Mount, Places, Program } from "#model";
import {
  COMPOSE_LABEL,
  currentWorkload,
  holdsDatabase,
  isData,
  isOneOff,
  locate,
  overlap,
  servesDatabase,
} from "#model";
import { refusal, unique } from "#util";
import { dataTitle } from "./writers.ts";

export interface OneOffFacts {
  readonly project: string;
  readonly service: string;
  /** What the one-off container would run, and the named volumes and folders that it would have. */
  readonly program: Program;
  readonly mounts: readonly Mount[];
  /** All on the engine. */
  readonly containers: readonly ForeignContainer[];
  readonly history: History;
  readonly places?: Places;
}

/** A replica and its successor count once. */
const slotOf = ({ id, project, labels }: ForeignContainer): string =>
  labels[COMPOSE_LABEL.number] ? [project, labels[COMPOSE_LABEL.service], labels[COMPOSE_LABEL.number]].join("/") : id;

/** A stopped replica counts too: a reboot, a deploy or `docker compose start` may start it at any time. */
function holdersOf(mount: Mount, { project, containers, history, places }: OneOffFacts): ForeignContainer[] {
  const isReplica = (one: ForeignContainer): boolean =>
    one.project === project &&
    one.labels[COMPOSE_LABEL.oneOff] === "False" &&
    !currentWorkload(history.services[one.labels[COMPOSE_LABEL.service] ?? ""])?.oneShot;
  const isSame = (other: Mount): boolean => isData(other) && overlap(locate(places, other), locate(places, mount));
  return containers
    .filter((one) => (one.live || isReplica(one)) && one.mounts.some(isSame))
    .sort((a, b) => Number(b.live) - Number(a.live));
}

/** Refuses a second database server, and returns a question for any other data that one container has to itself. */
export function oneOffQuestions(facts: OneOffFacts): string[] {
  const { service, program } = facts;
  return facts.mounts.filter(isData).flatMap((mount) => {
    const holders = holdersOf(mount, facts);
    const [first] = holders;
    if (!first) return [];
    if (first.live && servesDatabase(program, mount.target))
      throw refusal(
        `This would be a second database on ${dataTitle(mount)}, beside ${first.name}, and they would corrupt it. Nothing was changed.`,
        `To run a client, use \`docker orchestrate exec -it ${service} -- COMMAND\`.`,
      );
    const database =
      holdsDatabase(program, mount.target) ||
      holders.some((one) =>
        one.mounts.some(({ source, target }) => source === mount.source && holdsDatabase(one, target)),
      );
    const lasting = holders.filter((one) => !isOneOff(one) && one.labels[COMPOSE_LABEL.oneOff] !== "True");
    if (!database && unique(lasting.map(slotOf)).length > 1) return [];
    const holder = first.live ? first.name : `${first.name}, which is stopped and may be started,`;
    return `${holder} has ${dataTitle(mount)} to itself, and this would be a second writer. That is fine for shared files such as uploads, and corrupts a database. With --read-only-data it could only read.`;
  });
}
