// What the edge's configuration and the code that feeds it must agree on.

export const EDGE_PROJECT = "orchestrate-edge";
export const EDGE_SERVICE = "caddy";
export const EDGE_CONTAINER = `${EDGE_PROJECT}-${EDGE_SERVICE}-1`;
export const EDGE_NETWORK = `${EDGE_PROJECT}_default`;
export const EDGE_VOLUME = `${EDGE_PROJECT}_data`;

/** The tag of a line, so that a pull brings its fixes. */
export const DEFAULT_EDGE_IMAGE = "caddy:2.11-alpine";

export const EDGE_PORTS: readonly number[] = [80, 443];

/** On the edge's own loopback interface. */
export const INNER_PORT = { certificates: 2020, challenges: 2080 } as const;

export const DATA_PATH = "/data";
/** A link to the present table, so that one rename changes all of it. */
export const SITES_PATH = `${DATA_PATH}/sites`;
export const TABLES_PATH = `${DATA_PATH}/tables`;
/** Each authority has a storage of its own here, so that a site can change to another. */
export const ISSUERS_PATH = `${DATA_PATH}/issuers`;
export const ISSUER_LOG = "/tmp/issuer.log";

/** The files of a table, beside a folder for each host. No host has a name with an underscore. */
export const TABLE_FILE = { summary: "_table.json", issuer: "_issuer.json", id: "_id" } as const;

/** The host of the rules that name none. */
export const ANY_HOST = "*";

/** A star in a file's name would be taken for a pattern. */
export const folderOf = (host: string): string => host.replace("*", "_");

/**
 * A route is an empty file, `@GATEWAY`. That of an Ingress goes on with some of these words, each after a comma.
 * `service` is on all of them, and `absent` says that there is no gateway.
 */
export type RouteFlag = "service" | "absent" | "plain" | "strip" | "root";

export const MOST_HOST_LABELS = 9;
export const MOST_PATH_SEGMENTS = 4;
