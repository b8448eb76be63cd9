// What a command does to the edge, and what it refuses. Pure.

import type { DesiredState, ForeignContainer, Goal, HostPort, ResourceStep, Spot } from "#model";
import { COMPOSE_LABEL, fixedPorts, goalOf, isLive, objectKey } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import type { Writers } from "#plan/data/writers";
import { refusal, same, unique } from "#util";
import { EDGE_CONTAINER, EDGE_PORTS, EDGE_PROJECT } from "./layout.ts";
import {
  addressOf,
  domainsIn,
  type Route,
  routingOf,
  SERVED_BY_LABEL,
  type Site,
  sameDomain,
  sameOwner,
  siteOf,
  sitesIn,
  widerRoute,
} from "./sites.ts";
import { heldRoute, networkOf, type TableSummary } from "./table.ts";

/** A project's desired state, among all of the engine's containers. */
export interface EdgeFacts extends Pick<DesiredState, "goals" | "removals" | "applied"> {
  readonly project: string;
  readonly containers: readonly ForeignContainer[];
  /** The rules of all namespaces' Ingresses, once the plan is carried out. */
  readonly ingresses?: readonly Site[];
}

export const edgeIn = (containers: readonly ForeignContainer[]): ForeignContainer | undefined =>
  containers.find(({ name, project }) => name === EDGE_CONTAINER && project === EDGE_PROJECT);

export const edgePortIn = (ports: readonly HostPort[]): number | undefined =>
  ports.find(({ port, protocol }) => protocol === "tcp" && EDGE_PORTS.includes(port))?.port;

export const portHolders = (containers: readonly ForeignContainer[]): ForeignContainer[] =>
  containers.filter((one) => one.live && edgePortIn(one.ports) && !edgeIn([one]));

export const siteOfGoal = (project: string, { workload, count }: Goal): Site | undefined =>
  count > 0 ? siteOf(project, workload.name, workload.definition.labels) : undefined;

/** Whether the plan replaces or removes the project's service of that name. */
const covers = (facts: EdgeFacts, service: string = ""): boolean =>
  Boolean(goalOf(facts, service)) || Object.hasOwn(facts.removals, service);

/** Where the site's Ingress stands, if the command applies that. */
export const spotOf = ({ project, applied }: EdgeFacts, site: Site): Spot | undefined =>
  site.ingress && site.project === project ? applied?.[objectKey("Ingress", site.ingress.name)] : undefined;

/** The sites of all projects, once the plan is carried out. */
export const sitesAfter = (facts: EdgeFacts): Site[] => [
  ...sitesIn(facts.containers).filter(({ project, gateway }) => project !== facts.project || !covers(facts, gateway)),
  ...(facts.ingresses ?? []).filter((site) => !spotOf(facts, site)),
  ...facts.goals.flatMap((goal) => siteOfGoal(facts.project, goal) ?? []),
  ...(facts.ingresses ?? []).filter((site) => spotOf(facts, site)),
];

/** The containers that hold port 80 or 443, and will go on to. */
export const lastingHolders = (facts: EdgeFacts): ForeignContainer[] =>
  portHolders(facts.containers).filter(({ project, labels }) => {
    const service = labels[COMPOSE_LABEL.service] ?? "";
    if (project !== facts.project || !covers(facts, service)) return true;
    return Boolean(edgePortIn(fixedPorts(goalOf(facts, service)?.workload.definition ?? {})));
  });

/** The plan covers a site, or the project has left the edge with the remains of one. */
export function concernsEdge(facts: EdgeFacts): boolean {
  const { project, containers } = facts;
  const own = [...sitesIn(containers), ...sitesAfter(facts)].filter((site) => site.project === project);
  const isLeftOver = (name: string): boolean => isAdmissionNetwork(project, name) && !own.map(networkOf).includes(name);
  return (
    own.some(({ gateway }) => covers(facts, gateway)) ||
    Object.keys(edgeIn(containers)?.networks ?? {}).some(isLeftOver)
  );
}

/** The engine's containers, less an edge that goes with the plan and so leaves its ports to others. */
export function withoutLeavingEdge(facts: EdgeFacts): readonly ForeignContainer[] {
  const edge = edgeIn(facts.containers);
  const leaves = edge && concernsEdge(facts) && sitesAfter(facts).length === 0;
  return facts.containers.filter((one) => !leaves || one !== edge);
}

/** The facts, from a project's replicas and all other containers. */
export const edgeFacts = (
  world: Omit<EdgeFacts, "containers"> & Pick<Writers, "replicas" | "foreignContainers">,
): EdgeFacts => ({
  ...world,
  containers: [
    ...world.replicas.map((replica) => ({ ...replica, project: world.project, live: isLive(replica) })),
    ...world.foreignContainers,
  ],
});

export const ownerText = ({ service, project, ingress }: Site): string =>
  ingress ? `Ingress ${ingress.name} of namespace ${project}` : `service ${service} of project ${project}`;

export const takenText = (route: Route, holder: Site): string =>
  `${route.site.ingress ? `Ingress ${route.site.ingress.name}` : `Service ${route.site.service}`} cannot have ${addressOf(route)}, which ${ownerText(holder)} has.`;

/** Within a namespace, either of the two may be the one that is applied. Two rules that say the same do not clash. */
function refuseTakenRule(facts: EdgeFacts, route: Route, holder: Site): void {
  if (sameOwner(route.site, holder) && route.site.port === holder.port) return;
  const [own, other] = spotOf(facts, route.site) ? [route.site, holder] : [holder, route.site];
  if (own === holder && other.project !== holder.project) return;
  const fieldOf = (site: Site): Spot | undefined => spotOf(facts, site)?.in(...(site.ingress?.field ?? []));
  const where = fieldOf(other)?.where;
  fieldOf(own)?.refuse(
    `cannot have ${addressOf(route)}, which ${ownerText(other)}${where ? ` (${where})` : ""} has. Nothing was changed.`,
    "Give one of them another host or path.",
  );
}

/** The project's routes, once the plan is carried out. Refuses one that it deploys and that another site has. */
export function plannedRoutes(facts: EdgeFacts, table: TableSummary | undefined): readonly Route[] {
  const { routes, lost } = routingOf(sitesAfter(facts), table?.routes);
  for (const { route, holder } of lost) refuseTakenRule(facts, route, holder);
  const [taken] = lost.filter(
    ({ route: { site } }) => !site.ingress && site.project === facts.project && covers(facts, site.gateway),
  );
  if (!taken) return routes;
  throw refusal(
    `${takenText(taken.route, taken.holder)} Nothing was changed.`,
    "Take the domain off that service and deploy it, or choose another.",
  );
}

export function refuseHeldPorts(facts: EdgeFacts): void {
  const [holder] = lastingHolders(facts);
  const rival = facts.goals.find(({ workload, count }) => count > 0 && edgePortIn(fixedPorts(workload.definition)));
  if (rival)
    throw refusal(
      `Service ${rival.workload.name} publishes port ${edgePortIn(fixedPorts(rival.workload.definition))}, which the edge needs for the domains on this engine. Nothing was changed.`,
      "Take that port off it, and give it a domain with `docker orchestrate expose SERVICE --domain NAME`.",
    );
  if (holder)
    throw portsRefusal(
      edgePortIn(holder.ports),
      `container ${holder.name}${holder.project ? ` of project ${holder.project}` : ""}`,
    );
}

export const portsRefusal = (port: number | undefined, holder: string, hint?: string): Error =>
  refusal(
    `A domain needs ports 80 and 443, and ${holder} holds port ${port}. Nothing was changed.`,
    hint ??
      "Free the port. Or leave the domain to that program, and have it pass requests on to a port of the gateway.",
  );

const backendText = ({ service, port, ingress }: Site): string =>
  ingress
    ? `port ${ingress.port} of Service ${ingress.service}${port ? "" : ", and answers 503 until that exists"}`
    : service;

/** The project's domains that come, move or go. */
export function siteSteps(project: string, routes: readonly Route[], table: TableSummary | undefined): ResourceStep[] {
  const had = table?.routes ?? [];
  const causeOf = (route: Route): string => {
    const wider = widerRoute(routes, route);
    const taken = wider && wider.site.project !== project ? `, and no longer to ${ownerText(wider.site)}` : "";
    return `it leads to ${backendText(route.site)}${taken}`;
  };
  const actionOf = (route: Route): ResourceStep["action"] =>
    route.site.ingress && had.some((one) => sameDomain(one, route)) ? "replace" : "create";
  const own = routes.filter(({ site }) => site.project === project);
  return [
    ...own
      .filter((route) => !had.some((one) => same(one, heldRoute(route))))
      .map(
        (route): ResourceStep => ({
          kind: "site",
          name: addressOf(route),
          action: actionOf(route),
          cause: causeOf(route),
        }),
      ),
    ...had
      .filter((one) => one.project === project && !own.some((route) => sameDomain(one, route)))
      .map(
        (one): ResourceStep => ({
          kind: "site",
          name: addressOf(one),
          action: "remove",
          cause: "no service has it any more",
        }),
      ),
  ];
}

/** `outdated` says why one that runs is to be replaced. */
export function edgeSteps(facts: EdgeFacts, routes: readonly Route[], outdated: string | undefined): ResourceStep[] {
  const edge = edgeIn(facts.containers);
  const step = (action: ResourceStep["action"], cause: string): ResourceStep[] => [
    { kind: "project", name: EDGE_PROJECT, action, cause },
  ];
  if (routes.length === 0)
    return edge ? step("remove", "it has no site left; its certificates stay in their volume") : [];
  if (edge?.live) return outdated ? step("replace", `${outdated}; every site on this engine has a short gap`) : [];
  const holders = unique(portHolders(facts.containers).map(({ name }) => name)).join(", ");
  const handover = holders && `, with a gap once ${holders} has stopped`;
  return step("create", `its Caddy takes ports 80 and 443 for the domains of all projects${handover}`);
}

export const swarmRefusal = (service: string): Error =>
  refusal(
    `Service ${service} cannot have a domain on a Swarm: the edge serves one engine. Nothing was changed.`,
    "Give its gateway a certificate with `expose --certificate FILE`, or run Traefik as a service of the Swarm.",
  );

/** Traefik may only be stopped, and could not start again once the edge has its ports. */
export function traefikQuestions({ containers }: EdgeFacts): string[] {
  const served = containers.filter(({ labels }) => labels[SERVED_BY_LABEL]).flatMap(({ labels }) => domainsIn(labels));
  if (served.length === 0) return [];
  return [
    `Traefik is to serve ${unique(served.map(addressOf)).join(", ")}, and does not run. The edge would take its ports, and serve each of those only once its project is deployed again.`,
  ];
}
