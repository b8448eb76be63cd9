// A gateway and the replicas that have passed share a network of their own, and it looks them up only there.

import { backendsOf, gatewayFor, type History, liveWorkloads, networkNames, type Workload } from "#model";
import { digest } from "#util";

const LONGEST_DNS_LABEL = 63;

/** The key of the network in a Compose file. HAProxy asks for names in lower case. */
export function admissionKey(service: string): string {
  const key = `${service}-gateway`.toLowerCase();
  return key.length > LONGEST_DNS_LABEL ? `${key.slice(0, 40)}-${digest(service).slice(0, 8)}-gateway` : key;
}

/** A project's name has no dot, so no two projects and services give the same name. But Swarm allows none. */
export const admissionNetwork = (project: string, service: string, swarm?: boolean): string =>
  `${project}${swarm ? "_" : "."}${admissionKey(service)}`;

export const isAdmissionNetwork = (project: string | undefined, name: string): boolean =>
  name.startsWith(`${project}.`) && name.endsWith("-gateway");

/** Those that the workload's own definition names. */
export const ownAdmissionNetworks = (project: string, workload: Workload): string[] =>
  networkNames(workload).filter((name) => name === admissionNetwork(project, gatewayFor(workload) ?? workload.name));

/** The services whose replicas a gateway sends requests to. None for any other workload. */
export const servicesBehind = (workload: Workload): readonly string[] =>
  backendsOf(workload) ?? [gatewayFor(workload) ?? []].flat();

/** The gateways that history has in front of a service. */
export const storedGateways = (service: string, history: History): Workload[] =>
  liveWorkloads(history).filter((other) => servicesBehind(other).includes(service));

/** The networks that a replica of the workload joins once it has passed. */
export function admissionNetworks(project: string, workload: Workload, history: History): string[] {
  if (gatewayFor(workload)) return [];
  const gateways = storedGateways(workload.name, history);
  return [...new Set([workload, ...gateways].flatMap((one) => ownAdmissionNetworks(project, one)))];
}

/** A gateway of the first release, which has no such network and cannot be steered. */
export const isOutdatedGateway = (project: string, workload: Workload): boolean =>
  Boolean(gatewayFor(workload)) && ownAdmissionNetworks(project, workload).length === 0;

export const outdatedGateway = (gateway: string): string =>
  `The gateway ${gateway} is of an earlier release. It still serves, but a rollout cannot steer it.`;

export const upgradeStep = (service: string): string =>
  `Run \`docker orchestrate expose ${service}\`, which brings its files up to date, and deploy.`;
