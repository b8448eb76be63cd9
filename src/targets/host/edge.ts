// The edge's part in one command: in its plan, before anything changes, and between the services' steps.

import { findImage, listContainers, toForeign } from "#docker";
import type { DesiredState, ForeignContainer, Goal, History, ResourceStep, ServicePlan, Workload } from "#model";
import {
  backendsOf,
  COMPOSE_LABEL,
  DEFAULT_STRATEGY,
  fixedPorts,
  goalOf,
  hasIngress,
  LABEL,
  liveWorkload,
  serviceNameOf,
} from "#model";
import { imageTask, taskSteps } from "#sources/compose/images";
import type { Host, Target } from "#targets/shared/target";
import { isCurrent, readTable } from "#traffic/edge/container";
import { checkCredentials } from "#traffic/edge/credentials";
import { appliedSites, checkIngresses, IGNORE_HINT, refuseIngressOnHeldPorts } from "#traffic/edge/ingress-checks";
import { DEFAULT_EDGE_IMAGE, EDGE_PROJECT } from "#traffic/edge/layout";
import { readIngressSites } from "#traffic/edge/namespaces";
import {
  concernsEdge,
  type EdgeFacts,
  edgeFacts,
  edgeIn,
  edgePortIn,
  edgeSteps,
  plannedRoutes,
  portHolders,
  refuseHeldPorts,
  siteOfGoal,
  siteSteps,
  traefikQuestions,
} from "#traffic/edge/plan";
import { addressOf, type Owner, sameOwner, sitesIn } from "#traffic/edge/sites";
import { releasePorts, type SyncRequest, type SyncResult, syncEdge } from "#traffic/edge/sync";
import { findTraefik, throughTraefik } from "#traffic/edge/traefik";
import { allDone, failure, unique } from "#util";
import type { HostAssessment } from "./assess.ts";
import { checkEdge } from "./containers/edge-check.ts";
import { withSends } from "./sending/image-tasks.ts";
import { provideImages } from "./sending/images.ts";

/** Checks the certificates of the sites in the files, and hands those sites to Traefik if that holds the ports. */
export async function adaptSites<T extends DesiredState>({ project, engine }: Host, desired: T): Promise<T> {
  const sites = new Map(desired.goals.map((goal) => [goal, goal.pinned ? undefined : siteOfGoal(project, goal)]));
  if (![...sites.values()].some(Boolean)) return desired;
  await allDone([...sites].map(async ([goal, site]) => site && checkCredentials(site, goal)));
  const facts = { ...desired, project, containers: (await listContainers(engine)).map(toForeign) };
  const traefik = await findTraefik(engine, facts);
  if (!traefik) return desired;
  const goals = [...sites].map(([goal, site]) => (site ? throughTraefik(goal, site, traefik, facts) : goal));
  return { ...desired, goals };
}

/** The ports of the edge and of other namespaces' Services. */
export async function sharedPorts({ engine, project: own }: Host): ReturnType<Required<Target>["sharedPorts"]> {
  const containers = (await listContainers(engine)).map(toForeign);
  return containers.flatMap((container) => {
    const { project = "", labels, ports } = container;
    const service = serviceNameOf(labels[LABEL.gatewayFor] ?? "");
    const shares = container === edgeIn(containers) || (service && project !== own);
    return shares ? ports.map(({ port }) => ({ port, project, service })) : [];
  });
}

/** The facts, if the command has to do with the edge. */
async function factsFor(
  { project, engine }: Host,
  found: HostAssessment,
  { removals, objects, applied }: DesiredState,
  history: History,
): Promise<EdgeFacts | undefined> {
  const known = edgeFacts({ ...found, project, removals, applied });
  const forServices = objects || found.goals.some(({ workload }) => backendsOf(workload));
  if (!concernsEdge(known) && !hasIngress(objects) && !(forServices && edgeIn(known.containers))) return undefined;
  const workloadOf = (name: string): Workload | undefined =>
    Object.hasOwn(removals, name) ? undefined : (goalOf(found, name)?.workload ?? liveWorkload(history, name));
  const facts = { ...known, ingresses: await readIngressSites(engine, { project, objects, workloadOf }) };
  checkIngresses(facts, workloadOf);
  const edge = edgeIn(facts.containers);
  const isOwn = (owner: Owner): boolean => owner.project === project;
  const concerned =
    concernsEdge(facts) || facts.ingresses.some(isOwn) || (edge && (await readTable(engine, edge))?.routes.some(isOwn));
  return concerned ? facts : undefined;
}

/** Only to get the image. */
const imageGoal = (image: string): Goal => ({
  workload: {
    ...{ kind: "Compose", name: EDGE_PROJECT, image, definition: { image }, resources: {} },
    ...{ strategy: DEFAULT_STRATEGY, historyLimit: 0, hostHookKeys: [] },
  },
  ...{ count: 1, origin: { directory: "", files: [], envFiles: [] }, secrets: {}, hooks: {}, keepsImage: true },
});

/** Undefined for a command that has nothing to do with the edge. */
export async function planEdge(
  host: Host,
  found: HostAssessment,
  desired: DesiredState,
  history: History,
): Promise<EdgeRun | undefined> {
  const { project, engine, cli } = host;
  const facts = await factsFor(host, found, desired, history);
  if (!facts) return undefined;
  const edge = edgeIn(facts.containers);
  const chosen = cli.env.ORCHESTRATE_EDGE_IMAGE || undefined;
  const deploys = facts.goals.some((goal) => siteOfGoal(project, goal)) || appliedSites(facts).length > 0;
  const reference = chosen ?? DEFAULT_EDGE_IMAGE;
  const [table, image] = await Promise.all([
    edge && readTable(engine, edge),
    deploys ? findImage(engine, reference) : undefined,
  ]);
  const routes = plannedRoutes(facts, table);
  const steps = siteSteps(project, routes, table);
  refuseIngressOnHeldPorts(facts);
  if (deploys || (edge?.live && routes.length > 0)) refuseHeldPorts(facts);
  // A command that deploys no site leaves the edge stopped, or as it is.
  if (!deploys) {
    const removal = routes.length > 0 ? [] : edgeSteps(facts, routes, undefined);
    return new EdgeRun(host, facts, [...steps, ...removal], { isOutdated: () => false, objects: desired.objects });
  }

  const whyOutdated = (one: ForeignContainer): string | undefined => {
    if (chosen && one.imageId !== image?.Id) return `ORCHESTRATE_EDGE_IMAGE is ${chosen}`;
    return isCurrent(one) ? undefined : "another release made it";
  };
  const creation = edgeSteps(facts, routes, edge && whyOutdated(edge));
  const pulling = { goals: [], removals: {}, pull: desired.pull, send: desired.send };
  const goal = imageGoal(reference);
  const task = creation.length > 0 ? imageTask(goal, image, pulling, engine.now()) : undefined;
  const tasks = task ? await withSends(host, pulling, [goal], [task]) : [];
  return new EdgeRun(host, facts, [...taskSteps(tasks), ...creation, ...steps], {
    fetch: () => provideImages(host, tasks, pulling),
    creates: creation.length > 0,
    image: creation.length > 0 ? reference : edge?.imageId,
    isOutdated: ({ id }) => creation.length > 0 && id === edge?.id,
    objects: desired.objects,
  });
}

interface Provision extends Omit<SyncRequest, "awaited" | "leaving"> {
  readonly creates?: boolean;
  fetch?(): Promise<void>;
}

export class EdgeRun {
  private queue: Promise<unknown> = Promise.resolve();
  /** The hosts from the files, whose certificates have yet to be waited for. An undo waits for none. */
  private awaited: readonly string[];
  private leaving: readonly string[] = [];
  private readonly uncertified: string[] = [];

  constructor(
    private readonly host: Host,
    private readonly facts: EdgeFacts,
    readonly steps: readonly ResourceStep[],
    private readonly provision: Provision,
  ) {
    const deployed = facts.goals.filter(({ goesBack, scaleOnly }) => !goesBack && !scaleOnly);
    const sites = [...deployed.flatMap((goal) => siteOfGoal(host.project, goal) ?? []), ...appliedSites(facts)];
    this.awaited = sites.flatMap(({ domains }) => domains).flatMap(({ host, httpOnly }) => (httpOnly ? [] : host));
  }

  get questions(): string[] {
    return this.provision.creates && !edgeIn(this.facts.containers)?.live ? traefikQuestions(this.facts) : [];
  }

  async prepare(): Promise<void> {
    const { creates, fetch, image = "" } = this.provision;
    if (!creates) return;
    await fetch?.();
    const hint = appliedSites(this.facts).length > 0 ? `Free the port. ${IGNORE_HINT}` : undefined;
    await checkEdge(this.host, image, edgeIn(this.facts.containers), hint);
  }

  /** Runs a service's step, and has the edge follow at once if that moved a site or one of its ports. */
  async around<T>(step: ServicePlan, goal: Goal | undefined, run: () => Promise<T>): Promise<T> {
    const { host, facts } = this;
    const takesPorts = goal && edgePortIn(fixedPorts(goal.workload.definition));
    if (takesPorts && this.steps.some(({ kind, action }) => kind === "project" && action === "remove"))
      await releasePorts(host);
    if (step.action === "remove") await this.withdraw();
    const own = facts.containers.filter(
      ({ project, labels }) => project === host.project && labels[COMPOSE_LABEL.service] === step.service,
    );
    // The port that a rule names may have got another number.
    const isBackend = own.length > 0 && facts.ingresses?.some((site) => sameOwner(site, { ...host, ...step }));
    const moves =
      takesPorts ||
      isBackend ||
      (goal && siteOfGoal(host.project, goal)) ||
      [...sitesIn(own), ...portHolders(own)].length > 0;
    // What fails here is tried again, and reported, at the end.
    return run().finally(() => moves && this.sync().catch(() => {}));
  }

  /** Resolves with the planned changes of sites that have come about. Throws if a site of the project is not served. */
  async conclude(): Promise<ResourceStep[]> {
    const { faults, addresses, waiting } = await this.sync();
    for (const route of waiting) {
      const text = `Service ${route.site.ingress?.service} has no pod, so ${addressOf(route)} leads where it did. Apply again once it has one.`;
      this.host.emit({ type: "warning", text });
    }
    const held = waiting.map(addressOf);
    if (faults.length + this.uncertified.length > 0)
      throw failure(unique([...faults, ...this.uncertified]).join("\n  "));
    return this.steps
      .filter(({ kind, name }) => kind === "site" && !held.includes(name))
      .map((step): ResourceStep => (step.action === "replace" ? { ...step, action: "create" } : step))
      .filter(({ name, action }) => addresses.includes(name) === (action === "create"));
  }

  /** Before the first removal, the domains of the gateways that go pass to their successors, or end. */
  private async withdraw(): Promise<void> {
    const going = Object.keys(this.facts.removals);
    if (going.length > this.leaving.length) {
      this.leaving = going;
      this.sync().catch(() => {});
    }
    await this.queue;
  }

  private sync(): Promise<SyncResult> {
    const done = this.queue.then(async () => {
      const result = await syncEdge(this.host, { ...this.provision, awaited: this.awaited, leaving: this.leaving });
      this.awaited = this.awaited.filter((host) => !result.tried.includes(host));
      this.uncertified.push(...result.uncertified);
      return result;
    });
    this.queue = done.catch(() => {});
    return done;
  }
}
