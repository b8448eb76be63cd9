// The rules that a gateway needs while two versions run. They do nothing until the map of routes has keys.
import { OWN_PORT, ROUTES_PATH, TIER } from "../layout.ts";
import type { ProxySection } from "../sections.ts";

/** The keys of that map. Those that are numbers are percentage points, and name the canary's server for that point. */
export const ROUTE = {
  /** A canary is there. */
  canary: "canary",
  /** The backend for a GET or HEAD of a static file, and for any other. */
  files: "files",
  reads: "reads",
  /** While `watch` is there, the gateway sets `seen` whenever a page goes out or a static file is asked for. */
  watch: "watch",
  seen: "seen",
  preview: (value: string): string => `${value}@preview`,
  /** The cookie of a replica that is to lose its sessions. */
  leaving: (cookie: string): string => `${cookie}@leaving`,
  /** The server that stands for a version. */
  version: (side: Side, backend: string): string => `${side}@${backend}`,
} as const;

export type Side = "old" | "new";

/** The backends that ask again, by what they ask again for. */
export const RETRY = { missing: "retry_missing", failed: "retry_failed", either: "retry_either" } as const;

export const PREVIEW = { header: "X-Canary", cookie: "canary" } as const;

const STATIC_ENDINGS = "js mjs css map wasm woff woff2 ttf otf eot png jpg jpeg gif svg webp avif ico";
const STATIC_FOLDERS = "/assets/ /static/ /_next/ /_nuxt/ /_app/ /_astro/";
const FAILURES = "500 502 503 504 empty-response";

const ADDRESS = { first: "127.0.0.1", old: "127.0.0.2", new: "127.0.0.3" };

const lookUp = (sample: string): string => `${sample},map(${ROUTES_PATH})`;
const has = (sample: string): string => `{ ${lookUp(sample)} -m found }`;
const key = (name: string): string => `str(${name})`;
const NOTE_SEEN = `set-map(${ROUTES_PATH}) ${ROUTE.seen} 1`;

/** A request that is asked again comes back in through one of these, whose name says which version is to answer. */
export const OWN_BINDS = (["old", "new"] as const).map(
  (side) => `bind ${ADDRESS[side]}:${OWN_PORT.successor} accept-proxy name ${side}`,
);

/** HAProxy cannot choose the server for a retry. But it avoids the last one, so with two it tries each. */
function retrying(name: string, on: string, sides: readonly Side[]): ProxySection {
  const server = (label: keyof typeof ADDRESS): string =>
    `server ${label} ${ADDRESS[label]}:${OWN_PORT.successor} send-proxy-v2`;
  return [
    `backend ${name} from base`,
    `retries ${sides.length}`,
    `retry-on ${on}`,
    sides.length > 1 && `http-request ${NOTE_SEEN}`,
    "use-server first if TRUE",
    `${server("first")} weight 0`,
    ...sides.map(server),
  ];
}

export const RETRY_BACKENDS: readonly ProxySection[] = [
  retrying(RETRY.missing, "404", ["old", "new"]),
  retrying(RETRY.either, `404 ${FAILURES}`, ["old", "new"]),
  retrying(RETRY.failed, FAILURES, ["old"]),
];

/** `condition` picks the requests that are HTTP, on a port that carries other things too. */
export const frontendRules = (condition: string = ""): string[] => [
  `acl static path_end -i ${STATIC_ENDINGS.replace(/\w+/g, ".$&")}`,
  `acl static path_beg ${STATIC_FOLDERS}`,
  `use_backend %[${lookUp(key(ROUTE.files))}] if ${has(key(ROUTE.files))}${condition} METH_GET static`,
  `use_backend ${RETRY.failed} if ${has(key(ROUTE.reads))}${condition} METH_GET !{ req.hdr(upgrade) -m found }`,
];

/** A server that is not up is passed over, so the others get the share of a canary that is sick or gone. */
export function backendRules(
  backend: string,
  http: boolean,
  sticky: string | undefined,
): (string | false | undefined)[] {
  const canary = has(key(ROUTE.canary));
  const byShare = `use-server %[${lookUp("rand(100)")}] if ${canary}`;
  if (!http) return [byShare];
  // A rule goes before a cookie, so it is for new sessions only.
  const newSession = sticky ? ` !{ req.cook(${sticky}) -m reg ^[0-9a-f] }` : "";
  const previews = [`req.hdr(${PREVIEW.header})`, `req.cook(${PREVIEW.cookie})`];
  return [
    "acl again so_name old new",
    ...previews.map((sample) => `acl preview ${lookUp(`${sample},concat(${ROUTE.preview("")})`)} -m found`),
    sticky && "ignore-persist if again || preview",
    sticky &&
      `http-request replace-header cookie (.*)${sticky}=(.*) \\1${sticky}=-\\2 if ${has(`req.cook(${sticky}),field(1,|),concat(${ROUTE.leaving("")})`)}`,
    `http-response ${NOTE_SEEN} if ${has(key(ROUTE.watch))} { res.hdr(content-type) -i -m beg text/html }`,
    `use-server %[${lookUp(`so_name,concat(@${backend})`)}] if again`,
    `use-server ${TIER.canary}1 if ${canary} preview`,
    byShare + newSession,
  ];
}

/** What a gateway with this configuration can do. */
export const abilitiesOf = (configuration: string): { http: boolean; splits: boolean } => ({
  http: /^frontend port_\d+ from http$|switch-mode http/m.test(configuration),
  splits: configuration.includes(ROUTES_PATH),
});
