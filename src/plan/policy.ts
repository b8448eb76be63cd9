import type { Limits, Order, Policy, PortDefinition, PrivateData, ServiceDefinition, Workload } from "#model";
import { gatewayFor, podOf, publishedPorts, schedulerSign, serviceIn } from "#model";
import { plural, refusal } from "#util";

export interface PolicyFacts {
  readonly count: number;
  /** The data that one container has to itself. */
  readonly data?: PrivateData;
  /** An address that it was given by hand, on a network that its file does not name. */
  readonly address?: string;
  /** Traefik would drop the route while old and new replicas disagree on this label. */
  readonly conflictingLabel?: string;
  /** An undo that fails always puts back what was serving. */
  readonly goesBack?: boolean;
}

export interface Choice {
  readonly policy: Policy;
  readonly order: Order;
  readonly notes: readonly string[];
}

/** Something that two of the service's containers cannot have at once. */
interface Obstacle {
  readonly reason: string;
  readonly cure?: string;
  /** How many containers can run at all. */
  readonly holders: number;
}

function obstacleOf(workload: Workload, count: number, given?: string): Obstacle | undefined {
  const { definition, name } = workload;
  if (workload.clustered && definition.network_mode !== "host") {
    const port = definition.ports?.find(({ mode, published }) => mode === "host" && published)?.published;
    return port ? { reason: `port ${port} can have one holder on each node`, holders: Infinity } : undefined;
  }
  const exposable = !gatewayFor(workload) && !whyUnexposable(definition);
  const port = publishedPorts(definition)
    .sort((a, b) => a.holders - b.holders)
    .find(({ holders }) => holders <= Math.max(count, 1));
  if (port) {
    const ports = port.holders > 1 ? `ports ${port.port}-${port.port + port.holders - 1}` : `port ${port.port}`;
    const cure = podOf(workload)
      ? "Publish it with a Service instead of hostPort, and updates then have no gap."
      : `\`docker orchestrate expose ${name}\` moves the port to a gateway, and updates then have no gap.`;
    return {
      reason: `${ports} can have ${port.holders > 1 ? plural(port.holders, "holder") : "one holder"}`,
      cure: exposable ? cure : undefined,
      holders: port.holders,
    };
  }
  const attachments = Object.values(definition.networks ?? {});
  const address = [
    definition.mac_address,
    ...attachments.flatMap((network) => [network?.ipv4_address, network?.ipv6_address, network?.mac_address]),
  ].find(Boolean);
  if (address) return { reason: `the address ${address} can have one holder`, holders: 1 };
  if (given) return { reason: `the address ${given} can have one holder`, holders: Infinity };
  const mode = definition.network_mode;
  if (mode !== "host" && !/^(service|container):/.test(mode ?? "")) return undefined;
  const owner = mode === "host" ? "the host" : (serviceIn(mode) ?? mode);
  return { reason: `two containers would compete for ports on the network of ${owner}`, holders: Infinity };
}

/** How many replicas the service can have at all. */
export const capacityOf = (workload: Workload, count: number): number =>
  workload.definition.container_name ? 1 : (obstacleOf(workload, count)?.holders ?? Infinity);

/** A percentage is rounded up for the surge and down for the rest. If that leaves no room, one pod may be missing. */
export function resolveLimits(
  { maxSurge, maxUnavailable }: Limits,
  count: number,
): Pick<Policy, "surge" | "unavailable"> {
  const pods = (limit: number | string, round: (pods: number) => number): number =>
    typeof limit === "number" ? limit : round((Number.parseInt(limit, 10) * count) / 100);
  const [surge, unavailable] = [pods(maxSurge, Math.ceil), Math.min(pods(maxUnavailable, Math.floor), count)];
  return { surge, unavailable: surge + unavailable === 0 ? 1 : unavailable };
}

/** Why two of the service's containers could run at once, and yet should not. */
interface Hazard {
  readonly reason: string;
  /** What happens if the user insists. A database has none: it is never run twice. */
  readonly outcome?: string;
}

function hazardOf(workload: Workload, { data, count }: PolicyFacts): Hazard | undefined {
  const two = `two ${podOf(workload) ? "pods" : "containers"}`;
  if (data?.database) return { reason: `two databases at once would corrupt ${data.title}` };
  if (data)
    return { reason: `${two} at once could corrupt ${data.title}`, outcome: `${two} will have ${data.title} at once` };
  const sign = count <= 1 && !gatewayFor(workload) && schedulerSign(workload);
  if (!sign) return undefined;
  return {
    reason: `its ${sign} shows it to be a scheduler, and ${two} at once would each fire every job`,
    outcome: "two schedulers will run at once",
  };
}

const hasFixedNames = (workload: Workload): boolean => (podOf(workload)?.naming?.suffix ?? "random") !== "random";

/** Why no further replica can run beside the service's count. */
export function whyCrowded(workload: Workload, facts: PolicyFacts): string | undefined {
  const hazard = hazardOf(workload, facts);
  const insists = hazard?.outcome && workload.strategy.update.order === "start-first";
  if (workload.definition.container_name) return "container_name names one container";
  if (hasFixedNames(workload)) return "each of its pods has a name that only one can have";
  return (obstacleOf(workload, facts.count + 1, facts.address) ?? (insists ? undefined : hazard))?.reason;
}

/** `override` is the setting that would make it start-first. */
function whyStopFirst(obstacle: Obstacle | undefined, hazard: Hazard | undefined, override: string): string[] {
  if (obstacle) return [[`stop-first, because ${obstacle.reason}.`, obstacle.cure ?? []].flat().join(" ")];
  if (!hazard) return [];
  return [`stop-first, because ${hazard.reason}. ${hazard.outcome ? override : "No setting"} overrides that.`];
}

function limitedPolicy(
  workload: Workload,
  limits: Limits,
  count: number,
  obstacle?: Obstacle,
  hazard?: Hazard,
): Choice {
  const { kind, name, strategy } = workload;
  const exclusive = Boolean(hazard) || hasFixedNames(workload);
  const { surge, unavailable } = resolveLimits(limits, count);
  const choice = (room: Pick<Policy, "surge" | "unavailable">, notes: string[] = []): Choice => ({
    order: room.surge > 0 ? "start-first" : "stop-first",
    notes,
    policy: {
      ...room,
      delayMs: 0,
      keepOld: false,
      exclusive: exclusive && room.surge === 0,
      ordinals: strategy.ordinals,
    },
  });
  if (surge === 0 || !(obstacle || hazard)) return choice({ surge, unavailable });
  if (obstacle && limits.stated && unavailable === 0) {
    throw refusal(
      `${kind} ${name}: its strategy lets no pod be missing, but ${obstacle.reason}.`,
      ["Raise maxUnavailable, or use the type Recreate.", obstacle.cure ?? []].flat().join(" Or: "),
    );
  }
  if (!obstacle && limits.stated && hazard?.outcome)
    return choice({ surge, unavailable }, [`As the manifest asks, ${hazard.outcome}.`]);
  return choice(
    { surge: 0, unavailable: Math.max(1, unavailable) },
    whyStopFirst(obstacle, hazard, "`spec.strategy.rollingUpdate.maxSurge: 1`"),
  );
}

/** Translates `update_config`, `rollback_config` or a Deployment's limits into a policy. Refuses what cannot work. */
export function choosePolicy(workload: Workload, facts: PolicyFacts, phase: "update" | "rollback" = "update"): Choice {
  const { name, strategy, definition } = workload;
  const { count, conflictingLabel } = facts;
  const pace = strategy[phase];
  const stated = pace.order ?? strategy.update.order;
  const obstacle = obstacleOf(workload, count, facts.address);
  const hazard = hazardOf(workload, facts);
  if (count > capacityOf(workload, count)) {
    const reason = definition.container_name ? "container_name names one container" : obstacle?.reason;
    throw refusal(`Service ${name} cannot have ${count} replicas: ${reason}.`, obstacle?.cure);
  }
  if (strategy.limits) return limitedPolicy(workload, strategy.limits, count, obstacle, hazard);
  if (obstacle && stated === "start-first") {
    const key = `deploy.${pace.order ? phase : "update"}_config.order`;
    throw refusal(
      `Service ${name}: ${key} cannot be start-first, because ${obstacle.reason}.`,
      ["Remove the order, or make it stop-first.", obstacle.cure ?? []].flat().join(" Or: "),
    );
  }

  const insists = stated === "start-first" && hazard?.outcome;
  const order = obstacle || (hazard && !insists) ? "stop-first" : (stated ?? "start-first");
  const notes = insists
    ? [`As the file asks, ${hazard.outcome}.`]
    : whyStopFirst(obstacle, hazard, "`deploy.update_config.order: start-first`");
  if (order === "stop-first" && notes.length === 0) notes.push("stop-first, as `deploy.update_config.order` asks.");

  let parallelism = pace.parallelism ?? 1;
  if (conflictingLabel && (order === "start-first" || count > 1)) {
    const conflict = `Traefik drops the route while old and new containers disagree on ${conflictingLabel}`;
    if (pace.parallelism === undefined) parallelism = 0;
    notes.push(parallelism === 0 ? `${conflict}, so all are replaced in one batch.` : `${conflict}.`);
  }
  const size = Math.max(1, parallelism === 0 ? count : Math.min(parallelism, count));
  const spare = workload.clustered
    ? size
    : Math.min(...publishedPorts(definition).map(({ holders }) => holders - count));
  return {
    order,
    notes,
    policy: {
      surge: order === "start-first" ? Math.min(size, spare) : 0,
      unavailable: order === "stop-first" ? size : 0,
      delayMs: pace.delayMs,
      keepOld: strategy.onFailure === "rollback" || Boolean(facts.goesBack),
      exclusive: Boolean(hazard) && order === "stop-first",
    },
  };
}

/** Why no gateway can stand in front of the service, if none can. */
export function whyUnexposable({
  network_mode,
  ports = [],
}: ServiceDefinition): "network_mode" | PortDefinition | undefined {
  return network_mode ? "network_mode" : ports.find(({ protocol = "tcp" }) => protocol !== "tcp");
}
