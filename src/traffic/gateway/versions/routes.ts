// What the map of routes should hold for the replicas that run, and the commands that make it so. Pure.

import type { CanaryState } from "#model";
import { unique } from "#util";
import { ROUTES_PATH, TIER } from "../layout.ts";
import type { Server } from "../runtime/statistics.ts";
import { toWorkers } from "../runtime/steering.ts";
import { RETRY, ROUTE, type Side } from "./rules.ts";

export type Routes = ReadonlyMap<string, string>;

/** A replica that a gateway has, or is about to have. */
export interface Presence {
  /** `new` is the version that is wanted. */
  readonly side: Side;
  readonly canary: boolean;
  /**
   * One that `lingers` answers only for the static files that the other version lacks. One that `leaves` is to answer
   * nothing, but the gateway has yet to be told.
   */
  readonly state: "serves" | "lingers" | "leaves";
  readonly servers: readonly Server[];
}

export interface Situation {
  readonly replicas: readonly Presence[];
  /** All the gateway's servers. */
  readonly servers: readonly Server[];
  /** The routes that it has now. */
  readonly had?: Routes;
  readonly canary?: Pick<CanaryState, "share" | "preview">;
  readonly sharesFiles: boolean;
  readonly retryOnOld: boolean;
}

/** DNS gives a newcomer the first slot that is free. It may answer a request before we have seen it there. */
function nextSlot(servers: readonly Server[], backend: string, canary: boolean): string {
  const tier = canary ? TIER.canary : TIER.ready;
  let number = 1;
  while (servers.some(({ name }) => name === `${backend}/${tier}${number}`)) number++;
  return `${tier}${number}`;
}

/** The slot that answers for a version: of the best of its replicas, and of a canary if it can, since those keep theirs. */
function slotFor(own: readonly Presence[], servers: readonly Server[], backend: string): string {
  const rank = ({ state, tier }: Server): number =>
    (state === "up" ? 0 : state === "lingers" ? 2 : 4) + Number(tier !== TIER.canary);
  const [best] = own
    .filter(({ state }) => state !== "leaves")
    .flatMap((replica) => replica.servers)
    .filter((server) => server.backend === backend && server.tier !== TIER.fallback)
    .sort((a, b) => rank(a) - rank(b));
  return (
    best?.slot ??
    nextSlot(
      servers,
      backend,
      own.every(({ canary }) => canary),
    )
  );
}

/** Whether the public can reach the replica. */
export const isPublic = ({ canary }: Pick<Presence, "canary">, share: number = 0): boolean => !canary || share > 0;

export function routesFor({ replicas, servers, had, canary, sharesFiles, retryOnOld }: Situation): Routes {
  const routes = new Map<string, string>();
  const canaries = replicas.filter((one) => one.canary && one.state === "serves").length;
  if (canary && canaries > 0) {
    routes.set(ROUTE.canary, "1");
    if (canary.preview) routes.set(ROUTE.preview(canary.preview), "1");
    for (let point = 0; point < canary.share; point++)
      routes.set(String(point), `${TIER.canary}${(point % canaries) + 1}`);
  }
  const of = (side: Side): Presence[] => replicas.filter((one) => one.side === side && isPublic(one, canary?.share));
  const retries = retryOnOld && of("old").some((one) => one.state === "serves" && !one.canary);
  if (of("old").length === 0 || of("new").length === 0 || !(retries || sharesFiles)) return routes;
  if (retries) routes.set(ROUTE.reads, "1");
  if (sharesFiles) routes.set(ROUTE.files, retries ? RETRY.either : RETRY.missing).set(ROUTE.watch, "1");
  for (const backend of unique(servers.flatMap(({ backend, http }) => (http ? backend : [])))) {
    const answersFor = (key: Side, side: Side): boolean =>
      of(side).some((one) =>
        one.servers.some(({ name }) => name === `${backend}/${had?.get(ROUTE.version(key, backend))}`),
      );
    // An undo makes the old version the new one. If the keys changed places, a request could meet one version under both.
    const crossed = !retries && (answersFor("old", "new") || answersFor("new", "old"));
    routes.set(ROUTE.version(crossed ? "new" : "old", backend), slotFor(of("old"), servers, backend));
    routes.set(ROUTE.version(crossed ? "old" : "new", backend), slotFor(of("new"), servers, backend));
  }
  for (const { cookie, tier } of replicas.flatMap(({ state, servers }) => (state === "lingers" ? servers : [])))
    if (tier !== TIER.fallback && /^\w+$/.test(cookie)) routes.set(ROUTE.leaving(cookie), "1");
  return routes;
}

export const shareIn = (routes: Routes): number => [...routes.keys()].filter((key) => /^\d+$/.test(key)).length / 100;

/** A line that is not of our making would reach the gateway's shell, and so is dropped. */
export const parseRoutes = (text: string): Routes =>
  new Map([...text.matchAll(/^([\w@]+) (\w+)$/gm)].map(([, key = "", value = ""]) => [key, value]));

/** Changes the map in memory, and its file for the next start. What is to go goes last. */
export function routeCommands(had: Routes, wanted: Routes): string[] {
  const gone = [...had.keys()].filter((key) => !wanted.has(key) && /^[\w@]+$/.test(key));
  const changed = [...wanted].filter(([key, value]) => had.get(key) !== value).reverse();
  const calls = toWorkers([
    ...changed.map(([key, value]) => `${had.has(key) ? "set" : "add"} map ${ROUTES_PATH} ${key} ${value}`),
    ...gone.map((key) => `del map ${ROUTES_PATH} ${key}`),
  ]);
  if (changed.length === 0 && gone.every((key) => key === ROUTE.seen)) return calls;
  // Only a canary's share must outlast a power cut.
  const flush = wanted.has(ROUTE.canary) ? ` && sync ${ROUTES_PATH}` : "";
  const lines = [...wanted].map(([key, value]) => `${key} ${value}\\n`).join("");
  return [`printf '${lines}' >${ROUTES_PATH}.new && mv ${ROUTES_PATH}.new ${ROUTES_PATH}${flush}`, ...calls];
}
