// Makes the edge follow the gateways that the engine has. Projects take turns at this, by the edge's own lock.

import { type Engine, listContainers, toForeign } from "#docker";
import { Lock, type Self } from "#history/lock";
import { networkRecords } from "#history/record-store";
import { type Emit, type ForeignContainer, LABEL, type Objects } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import { unique } from "#util";
import { awaitCertificates } from "./certificates.ts";
import {
  createEdge,
  drain,
  eraseTables,
  joinNetworks,
  leaveNetworks,
  readTable,
  removeEdge,
  switchTable,
} from "./container.ts";
import { readCredentials } from "./credentials.ts";
import { EDGE_CONTAINER, EDGE_PROJECT } from "./layout.ts";
import { forgetIngresses, readIngressSites } from "./namespaces.ts";
import { edgeIn, portHolders, takenText } from "./plan.ts";
import {
  addressOf,
  type Owner,
  type Route,
  routingOf,
  sameDomain,
  sameOwner,
  sitesIn,
  withoutPremature,
} from "./sites.ts";
import { networkOf, type Table, type TableSummary, tableOf } from "./table.ts";

const LOCK_WAIT_MS = 10 * 60_000;

export interface EdgeContext {
  readonly project: string;
  readonly engine: Engine;
  readonly self: Self;
  readonly emit: Emit;
  readonly signal: AbortSignal;
}

export interface SyncRequest {
  /** The image for an edge that has to be created. With none, only one that runs is changed. */
  readonly image?: string;
  /** Whether the edge that runs is to make way for a new one. */
  isOutdated(edge: ForeignContainer): boolean;
  /** The project's hosts whose certificates are waited for. */
  readonly awaited: readonly string[];
  /** The project's gateways that are about to be removed, and so get no more requests. */
  readonly leaving: readonly string[];
  /** The project's objects, where the command changes them. */
  readonly objects?: Objects;
}

export interface SyncResult {
  /** The hosts that were waited for. */
  readonly tried: readonly string[];
  readonly uncertified: readonly string[];
  /** What else is wrong with the project's sites. */
  readonly faults: readonly string[];
  /** The addresses that lead to the project now. */
  readonly addresses: readonly string[];
  /** The rules of its Ingresses that are not followed until their Services have a pod. */
  readonly waiting: readonly Route[];
}

/** Ctrl-C does not end the wait: a port that has been given up must not be left unanswered. */
async function withEdgeLock<T>({ engine, self, emit }: EdgeContext, work: (engine: Engine) => Promise<T>): Promise<T> {
  const lock = await Lock.acquire(
    { records: networkRecords(engine, EDGE_PROJECT), self, now: () => engine.now() },
    {
      limitMs: LOCK_WAIT_MS,
      signal: new AbortController().signal,
      onWait: () => emit({ type: "progress", text: "waiting for another project's turn at the edge" }),
    },
  );
  return work(engine.guardedBy(() => lock.check())).finally(() => lock.release().catch(() => {}));
}

interface Survey extends Pick<SyncResult, "faults" | "waiting"> {
  readonly edge?: ForeignContainer;
  readonly before?: TableSummary;
  readonly table: Table;
  readonly networks: readonly string[];
  /** The networks of the Services that had requests until now, and stay. */
  readonly held: readonly string[];
  /** There is no site. */
  readonly unneeded: boolean;
  /** Another container has the edge's ports. */
  readonly blocked: boolean;
}

async function survey(engine: Engine, project: string, { leaving, objects }: SyncRequest): Promise<Survey> {
  const containers = (await listContainers(engine)).map(toForeign);
  const edge = edgeIn(containers);
  const before = edge && (await readTable(engine, edge));
  const leaves = (owner: Owner, gateway: string): boolean => owner.project === project && leaving.includes(gateway);
  const membersOf = (owner: Owner): ForeignContainer[] =>
    containers.filter((one) => one !== edge && one.networks[networkOf(owner)] && !leaves(owner, owner.service));
  const serves = (owner: Owner): boolean =>
    membersOf(owner).some(({ live, labels }) => live && !labels[LABEL.gatewayFor]);
  const sites = sitesIn(containers);
  const rules = (await readIngressSites(engine, { project, objects })).map((site) =>
    membersOf(site).some(({ labels }) => labels[LABEL.gatewayFor]) ? site : { ...site, port: 0 },
  );
  const staying = sites.filter((site) => !leaves(site, site.gateway));
  const { routes: claimed, lost } = routingOf([...staying, ...rules], before?.routes);
  const routes = before ? withoutPremature(claimed, before.routes, serves) : claimed;
  // Within a project, that is a domain on its way from one service to another.
  const taken = lost.filter(({ route, holder }) => route.site.project === project && holder.project !== project);
  const faults = taken.map(({ route, holder }) => takenText(route, holder));
  const credentials = await readCredentials(engine, routes, before?.ownCertificates ?? [], (site, reason) => {
    if (site.project === project) faults.push(reason);
  });
  const isFollowed = (route: Route): boolean =>
    routes.some((one) => sameDomain(one, route) && sameOwner(one.site, route.site));
  return {
    ...{ edge, before, faults },
    networks: unique([...sites, ...routes.flatMap(({ site }) => (site.port ? site : []))].map(networkOf)),
    held: (before?.routes ?? []).filter((route) => route.port && serves(route)).map(networkOf),
    unneeded: sites.length + rules.length === 0,
    waiting: claimed.filter((route) => route.site.ingress && route.site.project === project && !isFollowed(route)),
    table: tableOf(routes, credentials),
    blocked: portHolders(containers).length > 0,
  };
}

async function apply(engine: Engine, emit: Emit, found: Survey, { image, isOutdated }: SyncRequest): Promise<boolean> {
  const { edge, before, table, networks, blocked } = found;
  if (found.unneeded) {
    if (edge?.live) await eraseTables(engine);
    if (edge) await removeEdge(engine);
    if (edge) emit({ type: "progress", text: `removed ${EDGE_CONTAINER}` });
    return false;
  }
  if (!edge?.live || isOutdated(edge)) {
    if (blocked || !image) return false;
    // One that is stopped may list a network that is gone, and then cannot be started.
    if (edge) await removeEdge(engine);
    emit({ type: "progress", text: `starting ${EDGE_CONTAINER}` });
    await createEdge(engine, image, table, networks);
    return true;
  }
  const joined = Object.keys(edge.networks).filter((name) => isAdmissionNetwork(name.split(".")[0], name));
  await joinNetworks(
    engine,
    networks.filter((name) => !joined.includes(name)),
  );
  if (table.summary.id !== before?.id) await switchTable(engine, table, before);
  const left = joined.filter((name) => !networks.includes(name));
  // A Service that no rule names any more goes on running, and can finish what it has begun.
  await drain(
    engine,
    left.flatMap((name) => (found.held.includes(name) && edge.networks[name]?.address) || []),
  );
  await leaveNetworks(engine, left);
  return true;
}

/** Removes the edge ahead of the project's last site, unless another project has come to it since the plan. */
export const releasePorts = (context: EdgeContext): Promise<void> =>
  withEdgeLock(context, async (engine) => {
    const sites = sitesIn((await listContainers(engine)).map(toForeign));
    const alone = sites.every(({ project }) => project === context.project);
    if (alone && (await readIngressSites(engine)).length === 0) await removeEdge(engine);
  });

/** The lock is held until the certificates have come, since the next project's change would begin their orders anew. */
export const syncEdge = (context: EdgeContext, request: SyncRequest): Promise<SyncResult> =>
  withEdgeLock(context, async (engine) => {
    const { project, emit, signal } = context;
    const found = await survey(engine, project, request);
    const runs = await apply(engine, emit, found, request);
    // Under the lock, or the next project's turn would bring the routes back.
    if (request.objects) await forgetIngresses(engine, project, request.objects);
    const hosts = found.table.issuers.flatMap(({ host }) => (runs && request.awaited.includes(host) ? host : []));
    const onWait = (lacking: readonly string[]): void =>
      emit({ type: "progress", text: `getting a certificate for ${lacking.join(", ")}` });
    const uncertified = hosts.length > 0 ? await awaitCertificates(engine, { hosts, signal, onWait }) : [];
    const addresses = found.table.summary.routes.filter((route) => runs && route.project === project).map(addressOf);
    return { tried: hosts, uncertified, faults: found.faults, addresses, waiting: found.waiting };
  });
