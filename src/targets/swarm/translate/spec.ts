// The service that Swarm is given: a revision's template, with the count, the pace and the node. Pure.

import type { Goal, Pinned, ServiceSpec, Strategy, SwarmTemplate, UpdateSpec, Usage, Workload } from "#model";
import { COMPOSE_LABEL, DEFAULT_MONITOR_MS, isGlobal, podOf, privateData, SWARM_LABEL, swarmTemplate } from "#model";
import { type Choice, choosePolicy } from "#plan/policy";
import { digest, filterEntries, NS_PER_MS } from "#util";
import { isJob } from "../tasks.ts";

/** With no delay, Swarm takes the next task down before it has noticed that the last one failed. */
const SHORTEST_DELAY_MS = 1000;
/** Swarm has no pause. An update with this delay does one batch, and then waits. */
export const HOLD_NS = 10 * 365 * 86_400_000 * NS_PER_MS;

export type Release = Pick<Goal, "workload" | "origin" | "count" | "shared" | "goesBack"> & {
  readonly pinned: Pinned;
  /** The node that has its data. */
  readonly dataNode?: string;
};

type Paced = Usage & Pick<Goal, "goesBack">;

export function isChecked({ spec, image }: SwarmTemplate): boolean {
  const test = spec.TaskTemplate.ContainerSpec.Healthcheck?.Test?.[0];
  return test ? test !== "NONE" : image.hasCheck;
}

export function choiceFor(usage: Usage, { image }: SwarmTemplate, phase?: "rollback"): Choice {
  const { workload, count } = usage;
  const data = privateData({ ...usage, count: isGlobal(workload) && !podOf(workload) ? 1 : count }, image.volumes);
  return choosePolicy(workload, { count, data }, phase);
}

/** How long a new task must stay up before it counts. With a health check, passing it is enough. */
export const minUptimeMs = ({ strategy }: Workload, template: SwarmTemplate): number =>
  strategy.upForMs ?? (isChecked(template) ? 0 : (strategy.update.monitorMs ?? DEFAULT_MONITOR_MS));

/** An undo tolerates no failure, and puts back what was serving. */
export const toleranceOf = ({ workload, goesBack }: Paced): Pick<Strategy, "onFailure" | "maxFailureRatio"> =>
  goesBack ? { onFailure: "pause", maxFailureRatio: 0 } : workload.strategy;

export function paceOf(usage: Paced, template: SwarmTemplate, phase?: "rollback"): UpdateSpec {
  const { workload } = usage;
  const { strategy } = workload;
  const { order, policy } = choiceFor(usage, template, phase);
  const uptimeMs = phase ? 0 : minUptimeMs(workload, template);
  const monitorMs = Math.max(uptimeMs, strategy[phase ?? "update"].monitorMs ?? DEFAULT_MONITOR_MS);
  // Paused under stop-first, the slot would stay empty. Swarm must fill it even if we are gone by then.
  const asked = toleranceOf(usage).onFailure;
  const onFailure = asked === "pause" && order === "stop-first" ? "rollback" : asked;
  // Swarm has one order for a whole update, so only one of a Deployment's two limits can be used.
  const room = strategy.limits && (order === "start-first" ? policy.surge : policy.unavailable);
  return {
    Parallelism: room ?? strategy[phase ?? "update"].parallelism ?? 1,
    // Swarm moves on as soon as a task runs. The delay is what keeps one that soon crashes from replacing them all.
    Delay: Math.round(Math.max(policy.delayMs, uptimeMs, SHORTEST_DELAY_MS) * NS_PER_MS),
    Monitor: Math.round(monitorMs * NS_PER_MS),
    FailureAction: phase ? "pause" : onFailure,
    MaxFailureRatio: phase ? 0 : toleranceOf(usage).maxFailureRatio,
    Order: order,
  };
}

export const withCount = (spec: ServiceSpec, count: number): ServiceSpec => ({
  ...spec,
  Mode: spec.Mode.Replicated
    ? { Replicated: { Replicas: count } }
    : spec.Mode.ReplicatedJob
      ? { ReplicatedJob: { MaxConcurrent: count, TotalCompletions: count } }
      : spec.Mode,
});

/** A digest of what Swarm can change with no task replaced. */
export const settingsOf = (workload: Workload, { spec }: SwarmTemplate, dataNode: string | undefined): string =>
  digest([workload.strategy, spec.Labels, dataNode]).slice(0, 32);

export function specOf(release: Release, generation: number): ServiceSpec {
  const { workload, pinned, origin, count, dataNode } = release;
  const template = swarmTemplate(pinned);
  const { spec } = template;
  const { Placement } = spec.TaskTemplate;
  const pin = `node.id==${dataNode}`;
  const Constraints = [...(Placement?.Constraints ?? []).filter((other) => other !== pin), pin];
  const labels = {
    [COMPOSE_LABEL.directory]: origin.directory,
    [COMPOSE_LABEL.files]: origin.files.join(","),
    [SWARM_LABEL.settings]: settingsOf(workload, template, dataNode),
    [SWARM_LABEL.node]: dataNode ?? "",
  };
  const paced = !isJob(spec) && !workload.reconstructed;
  return {
    ...withCount(spec, count),
    Labels: { ...spec.Labels, ...filterEntries(labels, (_, value) => value !== "") },
    TaskTemplate: {
      ...spec.TaskTemplate,
      Placement: dataNode ? { ...Placement, Constraints } : Placement,
      ForceUpdate: generation,
    },
    ...(paced && { UpdateConfig: paceOf(release, template), RollbackConfig: paceOf(release, template, "rollback") }),
  };
}
