// The edge's part in one command: in its plan, before anything changes, and between the services' steps.

import { findImage, listContainers, toForeign } from "#docker";
import type { DesiredState, ForeignContainer, Goal, ResourceStep, ServicePlan } from "#model";
import { COMPOSE_LABEL, fixedPorts } from "#model";
import { imageTask, taskSteps } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { isCurrent, readTable } from "#traffic/edge/container";
import { checkCredentials } from "#traffic/edge/credentials";
import { DEFAULT_EDGE_IMAGE } from "#traffic/edge/layout";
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
import { sitesIn } from "#traffic/edge/sites";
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

/** Undefined for a command that has nothing to do with the edge. */
export async function planEdge(host: Host, found: HostAssessment, desired: DesiredState): Promise<EdgeRun | undefined> {
  const { project, engine, cli } = host;
  const facts = edgeFacts({ ...found, project, removals: desired.removals });
  if (!concernsEdge(facts)) return undefined;
  const edge = edgeIn(facts.containers);
  const chosen = cli.env.ORCHESTRATE_EDGE_IMAGE || undefined;
  const gateway = facts.goals.find((goal) => siteOfGoal(project, goal));
  const reference = chosen ?? DEFAULT_EDGE_IMAGE;
  const [table, image] = await Promise.all([edge && readTable(engine, edge), gateway && findImage(engine, reference)]);
  const routes = plannedRoutes(facts, table);
  const steps = siteSteps(project, routes, table);
  // A command that deploys no site leaves the edge stopped, or as it is.
  if (!gateway)
    return new EdgeRun(host, facts, [...steps, ...(routes.length > 0 ? [] : edgeSteps(facts, routes, undefined))]);

  refuseHeldPorts(facts);
  const whyOutdated = (one: ForeignContainer): string | undefined => {
    if (chosen && one.imageId !== image?.Id) return `ORCHESTRATE_EDGE_IMAGE is ${chosen}`;
    return isCurrent(one) ? undefined : "another release made it";
  };
  const creation = edgeSteps(facts, routes, edge && whyOutdated(edge));
  const workload = { ...gateway.workload, image: reference, definition: { image: reference } };
  const pulling = { goals: [], removals: {}, pull: desired.pull, send: desired.send };
  const goal = { ...gateway, workload, pinned: undefined, keepsImage: true };
  const task = creation.length > 0 ? imageTask(goal, image, pulling, engine.now()) : undefined;
  const tasks = task ? await withSends(host, pulling, [goal], [task]) : [];
  return new EdgeRun(host, facts, [...taskSteps(tasks), ...creation, ...steps], {
    fetch: () => provideImages(host, tasks, pulling),
    creates: creation.length > 0,
    image: creation.length > 0 ? reference : edge?.imageId,
    isOutdated: ({ id }) => creation.length > 0 && id === edge?.id,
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
    private readonly provision: Provision = { isOutdated: () => false },
  ) {
    const deployed = facts.goals.filter(({ goesBack, scaleOnly }) => !goesBack && !scaleOnly);
    this.awaited = deployed.flatMap((goal) => siteOfGoal(host.project, goal)?.domains ?? []).map(({ host }) => host);
  }

  get questions(): string[] {
    return this.provision.creates && !edgeIn(this.facts.containers)?.live ? traefikQuestions(this.facts) : [];
  }

  async prepare(): Promise<void> {
    const { creates, fetch, image = "" } = this.provision;
    if (!creates) return;
    await fetch?.();
    await checkEdge(this.host, image, edgeIn(this.facts.containers));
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
    const moves =
      takesPorts || (goal && siteOfGoal(host.project, goal)) || [...sitesIn(own), ...portHolders(own)].length > 0;
    // What fails here is tried again, and reported, at the end.
    return run().finally(() => moves && this.sync().catch(() => {}));
  }

  /** Resolves with the planned changes of sites that have come about. Throws if a site of the project is not served. */
  async conclude(): Promise<ResourceStep[]> {
    const { faults, addresses } = await this.sync();
    if (faults.length + this.uncertified.length > 0)
      throw failure(unique([...faults, ...this.uncertified]).join("\n  "));
    return this.steps.filter(
      ({ kind, name, action }) => kind === "site" && addresses.includes(name) === (action === "create"),
    );
  }

  /** Before the first removal, the domains of the gateways that go pass to their successors, or end. */
  private async withdraw(): Promise<void> {
    const { project, containers, removals } = this.facts;
    const going = sitesIn(containers).filter(
      (site) => site.project === project && Object.hasOwn(removals, site.gateway),
    );
    if (going.length > this.leaving.length) {
      this.leaving = going.map(({ gateway }) => gateway);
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
