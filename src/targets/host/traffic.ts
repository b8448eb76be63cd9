// What the plan says of the requests for each service, and which proxies must learn its new addresses.

import { inspectContainer } from "#docker";
import type { ForeignContainer, ProjectPlan, Replica, ReplicaRef, ServiceDefinition, ServicePlan } from "#model";
import {
  currentWorkload,
  gatewayFor,
  goalOf,
  isLive,
  isOneOff,
  LABEL,
  networkNames,
  parseEnvironment,
  podOf,
  stepOf,
  toRef,
  traefikLabels,
} from "#model";
import {
  admissionNetwork,
  isOutdatedGateway,
  outdatedGateway,
  servicesBehind,
  storedGateways,
  upgradeStep,
} from "#plan/admission";
import type { GatewayFacts } from "#plan/canary";
import type { Writers } from "#plan/data/writers";
import { whyUnexposable } from "#plan/policy";
import type { ProjectFacts } from "#plan/project";
import type { ServiceFacts } from "#plan/service";
import type { Host } from "#targets/shared/target";
import { rawSettings, readSettings } from "#traffic/gateway/settings";
import { abilitiesOf } from "#traffic/gateway/versions/rules";
import { proxyIn } from "#traffic/proxies/all";
import { type Caller, callersOf, hostsOf, textOf } from "#traffic/proxies/calls";
import { discoveredBy } from "#traffic/proxies/discovery";
import { NGINX } from "#traffic/proxies/nginx";
import { refusal } from "#util";

type HostWorld = ProjectFacts<ServiceFacts>;
type Running = Replica | ForeignContainer;

const MOVES_REPLICAS: readonly ServicePlan["action"][] = ["create", "update", "scale", "tidy"];

const isNear = ({ networks }: Running, { goal, replicas }: ServiceFacts): boolean =>
  [...networkNames(goal.workload), ...replicas.flatMap(({ networks }) => Object.keys(networks))].some(
    (name) => networks[name],
  );

/** The engine also answers to NAME.NETWORK. */
const namesOf = ({ goal: { workload }, replicas, nameOf }: ServiceFacts, networks: readonly string[]): string[] =>
  [
    ...hostsOf(workload.name, workload.definition),
    nameOf(1),
    ...replicas.flatMap(({ name, joined = [] }) => [name, ...joined.flatMap(({ aliases }) => aliases)]),
  ].flatMap((name) => [name, ...networks.map((network) => `${name}.${network}`)]);

export async function withTraffic({ engine }: Host, plan: ProjectPlan, world: HostWorld): Promise<ProjectPlan> {
  const texts = new Map<string, Promise<string>>();
  const own = world.replicas.filter(isLive);
  const definitionOf = async ({ id, service }: Replica): Promise<ServiceDefinition> => {
    const known = goalOf(world, service)?.workload ?? currentWorkload(world.history.services[service]);
    if (known) return known.definition;
    // Compose started it, and no command of ours has taken it over.
    const container = await inspectContainer(engine, id);
    const links = Object.values(container?.NetworkSettings.Networks ?? {}).flatMap(({ Links }) => Links ?? []);
    return {
      environment: parseEnvironment(container?.Config.Env),
      command: container?.Config.Cmd,
      links: links.map((link) => link.replace(/[-_]\d+:/, ":")),
    };
  };
  const callerIn = async (container: Running, facts: ServiceFacts): Promise<FoundCaller[]> => {
    const proxy = proxyIn(container);
    const replica = own.find(({ id }) => id === container.id);
    const service = replica?.service;
    const definition = replica ? await definitionOf(replica) : {};
    if (proxy && !texts.has(container.id)) texts.set(container.id, proxy.configuration(engine, container));
    const text = `${textOf(definition)}\n${(await texts.get(container.id)) ?? ""}`;
    const neighbour = { name: service ?? container.name, text, proxy: proxy?.name, links: definition.links };
    const hosts = namesOf(facts, Object.keys(container.networks));
    return callersOf(hosts, [neighbour]).map((caller) => ({
      ...caller,
      foreign: service ? undefined : toRef(container),
    }));
  };
  const services = plan.services.map(async (step): Promise<ServicePlan> => {
    const facts = world.services.find(({ goal }) => goal.workload.name === step.service);
    // Pods are reached through a Service, whose address stays.
    if (!facts || podOf(facts.goal.workload) || !MOVES_REPLICAS.includes(step.action)) return step;
    const neighbours = own.filter(
      (one) => one.service !== step.service && !one.labels[LABEL.gatewayFor] && isNear(one, facts),
    );
    const foreign = world.foreignContainers.filter(
      (one) => one.live && !isOneOff(one) && proxyIn(one) && isNear(one, facts),
    );
    const samples = neighbours.filter((one) => one === neighbours.find(({ service }) => service === one.service));
    const callers = (await Promise.all([...samples, ...foreign].map((one) => callerIn(one, facts)))).flat();
    const reloads = samples.filter(NGINX.runs).map(({ service }) => service);
    const foreignReloads = callers.flatMap(({ foreign, proxy }) => (proxy === NGINX.name && foreign) || []);
    const traffic = { step, facts, callers, reloads, gateway: gatewayOf(step.service, world), project: world.project };
    return { ...step, reloads, foreignReloads, notes: [...step.notes, ...trafficNotes(traffic)] };
  });
  return { ...plan, services: await Promise.all(services) };
}

/** The name of the gateway that the service has once the plan is carried out. */
function gatewayOf(service: string, { goals, replicas, removals }: HostWorld): string | undefined {
  const name =
    goals.find(({ workload }) => gatewayFor(workload) === service)?.workload.name ??
    replicas.find((replica) => isLive(replica) && replica.labels[LABEL.gatewayFor] === service)?.service;
  return name && !Object.hasOwn(removals, name) ? name : undefined;
}

interface FoundCaller extends Caller {
  /** It is not of this project. */
  readonly foreign?: ReplicaRef;
}

interface Traffic {
  readonly project: string;
  readonly step: ServicePlan;
  readonly facts: ServiceFacts;
  readonly gateway?: string;
  readonly callers: readonly FoundCaller[];
  readonly reloads: readonly string[];
}

function trafficNotes(traffic: Traffic): string[] {
  const { step, facts, gateway, callers, reloads } = traffic;
  const foreign = callers.filter(({ foreign, proxy }) => foreign && proxy === NGINX.name).map(({ name }) => name);
  const routed = Object.keys(traefikLabels(facts.goal.workload.definition.labels)).length > 0;
  const notes = [
    ...(step.from > 0 || gateway ? safetyNotes(traffic) : []),
    reloads.length > 0 &&
      `nginx in ${reloads.join(", ")} is reloaded${gateway ? ` if it reaches ${step.service} directly` : ", so that it finds the new addresses"}.`,
    foreign.length > 0 && `nginx in ${foreign.join(", ")}, which is not of this project, names it, and is reloaded.`,
    routed &&
      step.action === "update" &&
      step.order === "start-first" &&
      "Traefik gets time to see each new container before the old one stops.",
  ];
  return notes.filter((note) => typeof note === "string");
}

/** A plan promises only what is wired. */
function safetyNotes({ project, step, facts, gateway, callers }: Traffic): string[] {
  const { workload } = facts.goal;
  const { service } = step;
  const carried = rawSettings(workload.definition) && readSettings(service, workload.definition).modes;
  const counts = ({ proxy, calls }: Caller): boolean =>
    Boolean(proxy) || calls.some(({ port, mode }) => (carried ? carried.has(port) : mode));
  const direct = callers.filter(counts);
  const names = [
    ...discoveredBy(service, workload.definition),
    ...direct.map(({ name, proxy }) => (proxy ? `${proxy} in ${name}` : name)),
    ...(gateway && workload.definition.ports?.length ? ["its own published port"] : []),
  ];
  if (gatewayFor(workload))
    return names.length > 0 && step.action === "update"
      ? ["Requests can fail while the gateway itself is replaced."]
      : [];
  if (names.length === 0)
    return gateway
      ? [`Traffic moves at ${gateway}: only to ready containers, and old ones finish their requests.`]
      : [];
  const risk = `Requests from ${names.join(", ")} can reach a container that is not ready, or be cut when an old one stops`;
  const foreign = direct.filter(({ foreign }) => foreign).map(({ name }) => name);
  const expose = `\`docker orchestrate expose ${service}\``;
  if (!gateway) return [`${risk}.${whyUnexposable(workload.definition) ? "" : ` ${expose} prevents both.`}`];
  const cures = [
    ...(names.length > foreign.length ? [`Run ${expose}.`] : []),
    ...foreign.map((name) => `Have ${name} call ${project}-${gateway}-1.`),
  ];
  return [`${risk}: they do not go through ${gateway}. ${cures.join(" ")}`];
}

/** A rollout cannot steer a gateway of the first release, so it would lose requests. */
export function refuseOutdatedGateways(plan: ProjectPlan, { project, goals, replicas, removals }: HostWorld): void {
  const outdated = new Map([
    ...replicas
      .filter((one) => isLive(one) && !goalOf({ goals }, one.service) && !Object.hasOwn(removals, one.service))
      .filter(({ labels, networks }) => !networks[admissionNetwork(project, labels[LABEL.gatewayFor] ?? "")])
      .map(({ service, labels }) => [service, labels[LABEL.gatewayFor]] as const),
    ...goals.flatMap(({ workload }) =>
      isOutdatedGateway(project, workload) ? [[workload.name, gatewayFor(workload)] as const] : [],
    ),
  ]);
  const works = (name: string): boolean => !["skip", "remove"].includes(stepOf(plan, name)?.action ?? "skip");
  for (const [gateway, service] of outdated) {
    if (service && goalOf({ goals }, gateway)?.goesBack)
      throw refusal(
        `That revision of ${gateway} is of an earlier release, and a rollout could not steer it. Nothing was changed.`,
      );
    if (service && (works(gateway) || works(service)))
      throw refusal(`${outdatedGateway(gateway)} Nothing was changed.`, upgradeStep(service));
  }
}

/** What stands in front of a service once the request is met. */
export function gatewayFacts(service: string, { goals, history, removals }: Writers): GatewayFacts | undefined {
  const gateways = [
    ...goals.map(({ workload }) => workload).filter((workload) => servicesBehind(workload).includes(service)),
    ...storedGateways(service, history).filter(({ name }) => !goalOf({ goals }, name)),
  ].filter(({ name }) => !Object.hasOwn(removals, name));
  if (gateways.length === 0) return undefined;
  const abilities = gateways.map(({ resources }) =>
    abilitiesOf(
      Object.values(resources.configs ?? {})
        .map(({ content }) => content)
        .join("\n"),
    ),
  );
  const shared = gateways.find((gateway) => servicesBehind(gateway).length > 1);
  const unable = gateways.find((_, index) => !abilities[index]?.splits);
  return {
    http: abilities.some(({ http }) => http),
    retries: !unable,
    obstacle: shared
      ? `${shared.name} picks other deployments too, so a share would be of all their requests`
      : unable && `the configuration of ${unable.name} is not one that a deploy has generated`,
  };
}
