import { plural } from "../model/data.ts";
import { refusal } from "../model/errors.ts";
import type { Policy } from "../model/plan.ts";
import { gatewayFor, publishedPorts, serviceIn } from "../model/traits.ts";
import type { Limits, Order, Workload } from "../model/workload.ts";

export interface Circumstances {
  readonly count: number;
  /** The data that one container has to itself. */
  readonly data?: string;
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

function obstacleOf(workload: Workload, count: number): Obstacle | undefined {
  const { definition, name } = workload;
  if (workload.clustered && definition.network_mode !== "host") {
    const port = definition.ports?.find(({ mode, published }) => mode === "host" && published)?.published;
    return port ? { reason: `port ${port} can have one holder on each node`, holders: Infinity } : undefined;
  }
  const port = publishedPorts(definition)
    .sort((a, b) => a.holders - b.holders)
    .find(({ holders }) => holders <= Math.max(count, 1));
  if (port) {
    const ports = port.holders > 1 ? `ports ${port.port}-${port.port + port.holders - 1}` : `port ${port.port}`;
    const cure = workload.pod
      ? "Publish it with a Service instead of hostPort, and updates then have no gap."
      : `\`docker orchestrate expose ${name}\` moves the port to a gateway, and updates then have no gap.`;
    return {
      reason: `${ports} can have ${port.holders > 1 ? plural(port.holders, "holder") : "one holder"}`,
      cure: gatewayFor(workload) || port.protocol !== "tcp" ? undefined : cure,
      holders: port.holders,
    };
  }
  const attachments = Object.values(definition.networks ?? {});
  const address = [
    definition.mac_address,
    ...attachments.flatMap((network) => [network?.ipv4_address, network?.ipv6_address, network?.mac_address]),
  ].find(Boolean);
  if (address) return { reason: `the address ${address} can have one holder`, holders: 1 };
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

function limitedPolicy(name: string, limits: Limits, { count, data }: Circumstances, obstacle?: Obstacle): Choice {
  const { surge, unavailable } = resolveLimits(limits, count);
  const choice = (room: Pick<Policy, "surge" | "unavailable">, ...notes: string[]): Choice => ({
    order: room.surge > 0 ? "start-first" : "stop-first",
    notes,
    policy: { ...room, delayMs: 0, keepOld: false },
  });
  if (surge === 0 || !(obstacle || data)) return choice({ surge, unavailable });
  if (obstacle && limits.stated && unavailable === 0) {
    throw refusal(
      `Deployment ${name}: spec.strategy lets no pod be missing, but ${obstacle.reason}.`,
      ["Raise maxUnavailable, or use the type Recreate.", obstacle.cure ?? []].flat().join(" Or: "),
    );
  }
  if (!obstacle && limits.stated)
    return choice({ surge, unavailable }, `As the manifest asks, two pods will have ${data} at once.`);
  const reason = obstacle?.reason ?? `two pods at once could corrupt ${data}`;
  return choice(
    { surge: 0, unavailable: Math.max(1, unavailable) },
    `stop-first, because ${reason}. ${obstacle?.cure ?? ""}`.trim(),
  );
}

/** Translates `update_config`, `rollback_config` or a Deployment's limits into a policy. Refuses what cannot work. */
export function choosePolicy(
  workload: Workload,
  facts: Circumstances,
  phase: "update" | "rollback" = "update",
): Choice {
  const { name, strategy, definition } = workload;
  const { count, data, conflictingLabel } = facts;
  const pace = strategy[phase];
  const stated = pace.order ?? strategy.update.order;
  const obstacle = obstacleOf(workload, count);
  if (count > capacityOf(workload, count)) {
    const reason = definition.container_name ? "container_name names one container" : obstacle?.reason;
    throw refusal(`Service ${name} cannot have ${count} replicas: ${reason}.`, obstacle?.cure);
  }
  if (strategy.limits) return limitedPolicy(name, strategy.limits, facts, obstacle);
  if (obstacle && stated === "start-first") {
    const key = `deploy.${pace.order ? phase : "update"}_config.order`;
    throw refusal(
      `Service ${name}: ${key} cannot be start-first, because ${obstacle.reason}.`,
      ["Remove the order, or make it stop-first.", obstacle.cure ?? []].flat().join(" Or: "),
    );
  }

  const order = stated ?? (obstacle || data ? "stop-first" : "start-first");
  const notes: string[] = [];
  if (obstacle) notes.push([`stop-first, because ${obstacle.reason}.`, obstacle.cure ?? []].flat().join(" "));
  else if (data && !stated) notes.push(`stop-first, because two containers at once could corrupt ${data}.`);
  else if (data && order === "start-first") notes.push(`As the file asks, two containers will have ${data} at once.`);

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
    },
  };
}
