// Which program a container runs, as far as its name, image, command and folders give that away.

import { repositoryOf } from "./images.ts";
import type { Workload } from "./workload.ts";

/** What a container runs. */
export interface Program {
  readonly image: string;
  /** Empty for the image's own. */
  readonly command: string;
  /** The folder that `PGDATA` names. */
  readonly dataFolder?: string;
}

/** What an image runs, and where it keeps a database, unless a service says otherwise. */
export type ImageDefaults = Partial<Omit<Program, "image">>;

export function programOf({ image, definition }: Workload, defaults: ImageDefaults = {}): Program {
  const stated = [definition.entrypoint ?? [], definition.command ?? []].flat().join(" ");
  // Another default command adds nothing to what the image's name tells.
  const inherits = DEFAULT_COMMAND.test(stated) && SERVER_COMMAND.test(defaults.command ?? "");
  return {
    image,
    command: (inherits && defaults.command) || stated,
    dataFolder: definition.environment?.PGDATA ?? defaults.dataFolder,
  };
}

export const dataFolderIn = (variables: readonly string[] | null | undefined): string | undefined =>
  variables?.find((entry) => entry.startsWith("PGDATA="))?.replace("PGDATA=", "");

const oneOf = (...patterns: string[]): RegExp => new RegExp(`^(${patterns.join("|")})$`);

/** Only a database keeps its files here, whatever its image is called. */
const DATABASE_FOLDER = oneOf(
  "/var/lib/postgresql(/data(/pgdata)?|/\\d+(/\\w+)?)?",
  "/var/lib/(mysql|mongodb|redis|clickhouse|cassandra|scylla|rabbitmq|influxdb2?|etcd|kafka/data)",
  "/bitnami/(postgresql|mysql|mariadb|mongodb|redis|valkey|kafka|etcd)(/data)?",
  "/usr/share/(elastic|open)search/data",
  "/home/postgres/pgdata(/data)?",
  "/data/db",
  "/opt/couchdb/data",
  "/cockroach/cockroach-data",
  "/var/opt/mssql(/data)?",
  "/meili_data",
  "/qdrant/storage",
);
/** These keep theirs in /data. */
const DATA_IMAGE = /(^|\/)(redis(-stack(-server)?)?|valkey|keydb|dragonfly|mongo|neo4j|rethinkdb|typesense|minio)$/;
const SERVER_IMAGE = /postgres|postgis|timescaledb|pgvector|mysql|mariadb|percona|mongo|redis|valkey/;
const SERVER_COMMAND =
  /(^|sh -\w*c '?|\bexec |&& |[;\n] ?)(\S*entrypoint\S* )?(\S*\/)?(postgres|mysqld|mariadbd|mongod|redis-server|valkey-server)([ ']|$)/;
/** None, or only flags for the image's own. */
const DEFAULT_COMMAND = /^$|^-/;

/** Whether what is mounted at `target` holds a database's own files. */
export function holdsDatabase({ image, command, dataFolder }: Program, target: string): boolean {
  if (DATABASE_FOLDER.test(target)) return true;
  // An app may have PGDATA too, from an env file that it shares with the database.
  if (
    `${dataFolder}/`.startsWith(`${target}/`) &&
    (SERVER_IMAGE.test(repositoryOf(image)) || SERVER_COMMAND.test(command))
  )
    return true;
  return target === "/data" && DATA_IMAGE.test(repositoryOf(image));
}

/** A backup job may well have a database's image and its folder, so the command counts too. */
export const servesDatabase = (program: Program, target: string): boolean =>
  holdsDatabase(program, target) &&
  (SERVER_COMMAND.test(program.command) ||
    (SERVER_IMAGE.test(repositoryOf(program.image)) && DEFAULT_COMMAND.test(program.command)));

const SCHEDULER_NAME =
  /(^|[-_./])(cron|crond|crontab|cron(jobs?|worker)|scheduler|schedule$|beat|celerybeat|clock|ofelia|supercronic)($|[-_.])/i;
const SCHEDULER_COMMAND = new RegExp(
  [
    "\\bcelery\\b.*\\s(beat|-B|--beat)(\\s|$)",
    "\\bschedule:(work|run)\\b",
    "--with-scheduler\\b|\\bstart-celerybeat\\b|\\bmanage\\.py (qcluster|run_huey)\\b",
    "(^|[\\s/'\"])(cron|crond|supercronic|go-crond|yacron|ofelia|clockwork|scheduler|rqscheduler|runapscheduler|celerybeat)(\\.(sh|py|js|rb))?($|[\\s;'\"])",
  ].join("|"),
);

/** What shows the service to be a scheduler, two of which would each fire every job. */
export function schedulerSign(workload: Workload): "name" | "image" | "command" | undefined {
  const { image, command } = programOf(workload);
  if (SCHEDULER_COMMAND.test(command)) return "command";
  if (SCHEDULER_NAME.test(workload.name)) return "name";
  // The name of an image that Compose builds has the project's in it.
  return workload.definition.image && SCHEDULER_NAME.test(repositoryOf(image).replace(/.*\//, ""))
    ? "image"
    : undefined;
}
