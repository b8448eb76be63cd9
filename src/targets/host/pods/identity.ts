// A pod's name, and its names in DNS.

import { randomInt } from "node:crypto";
import type { Pinned, PodWorkload } from "#model";
import { gatewayFor, goalOf, liveWorkload, serviceDnsNames, serviceWorkloadName, setName } from "#model";
import type { ServiceRun } from "../context.ts";

/** No vowels, so that a suffix spells no word. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH = 5;
/** The kernel's limit is one more, for a host name and for a domain. */
const LONGEST_NAME = 63;

export interface PodVersion {
  readonly workload: PodWorkload;
  readonly pinned: Pinned;
}

export interface PodIdentity {
  readonly name: string;
  /** Tells it from an earlier pod of its name, whose stopped containers stay until it has passed. */
  readonly instance: string;
  /** Its ordinal in a StatefulSet, or its completion index in a Job. */
  readonly index: string;
  readonly hostname: string;
  readonly domainname?: string;
  readonly aliases: readonly string[];
}

/** A Service with a gateway keeps its name for that. */
function hasGateway({ desired, history }: ServiceRun, service: string): boolean {
  const name = serviceWorkloadName(service);
  const workload = goalOf(desired, name)?.workload ?? liveWorkload(history.current(), name);
  return Boolean(workload && gatewayFor(workload));
}

export function podIdentity(run: ServiceRun, { workload, pinned }: PodVersion, number: number): PodIdentity {
  const { naming = { owner: setName(workload.name, pinned), suffix: "random" }, subdomain } = workload.pod;
  const random = Array.from({ length: SUFFIX_LENGTH }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]).join("");
  const index = String(number - 1);
  const stem = naming.suffix === "ordinal" ? `${naming.owner}-${index}` : naming.owner;
  const instance = `${stem}-${random}`;
  const name = naming.suffix === "random" ? instance : stem;
  const hostname = workload.definition.hostname ?? name.slice(-LONGEST_NAME).replace(/^\W+/, "");
  if (!subdomain) return { name, instance, index, hostname, aliases: [] };
  const domains = serviceDnsNames(subdomain, run.host.project);
  return {
    name,
    instance,
    index,
    hostname,
    domainname: domains.findLast(({ length }) => length <= LONGEST_NAME),
    aliases: [...domains.map((domain) => `${hostname}.${domain}`), ...(hasGateway(run, subdomain) ? [] : domains)],
  };
}
