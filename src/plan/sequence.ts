import { backendsOf, jobOf, type ServicePlan, type Workload } from "#model";

export type Pair = readonly [first: string, second: string];

export interface Step {
  readonly service: string;
  /** Absent for a service that is being removed. */
  readonly workload?: Workload;
}

/**
 * What each service waits for: one-shots with no dependencies go first, then `web` if it has none, then the rest as
 * they depend on each other, and removals last. Each of `musts` (first, second) overrides the stages, unless it goes
 * against a dependency, which only `reversed` does. The map is in an order in which the services can run one by one.
 */
export function sequence(
  steps: readonly Step[],
  musts: readonly Pair[],
  reversed: readonly Pair[] = [],
): Map<string, string[]> {
  const after = new Map(steps.map((step): [string, string[]] => [step.service, []]));
  const dependencies = (step: Step): string[] => Object.keys(step.workload?.definition.depends_on ?? {});
  const waitsFor = (service: string, other: string, seen = new Set<string>()): boolean =>
    service === other ||
    (after.get(service) ?? []).some((next) => !seen.has(next) && waitsFor(next, other, seen.add(next)));
  const order = (first: string, second: string): void => {
    if (after.has(first) && !after.get(second)?.includes(first) && !waitsFor(first, second))
      after.get(second)?.push(first);
  };

  const overridden = new Set(reversed.map(String));
  for (const step of steps) {
    for (const dependency of dependencies(step))
      if (!overridden.has(String([step.service, dependency]))) order(dependency, step.service);
  }
  for (const [first, second] of [...musts, ...reversed]) order(first, second);

  // A Job has few tries, and should not spend one on a Service's name that is yet to exist.
  for (const job of steps.filter(({ workload }) => jobOf(workload)))
    for (const { service } of steps.filter(({ workload }) => backendsOf(workload))) order(service, job.service);

  // Manifests state no dependencies, so a pod may be waiting for any other.
  const independent = steps.filter((step) => step.workload?.kind === "Compose" && dependencies(step).length === 0);
  const early = [
    ...independent.filter((step) => step.workload?.oneShot),
    ...independent.filter((step) => !step.workload?.oneShot && step.service === "web"),
  ];
  const rest = steps.filter((step) => step.workload && !early.includes(step));
  const removals = steps.filter((step) => !step.workload);
  early.forEach((step, index) => {
    for (const later of [...early.slice(index + 1), ...rest]) order(step.service, later.service);
  });
  for (const removal of removals) after.get(removal.service)?.push(...[...early, ...rest].map((step) => step.service));

  const sorted = new Map<string, string[]>();
  const visit = (service: string): void => {
    if (sorted.has(service)) return;
    const waits = after.get(service) ?? [];
    waits.forEach(visit);
    sorted.set(service, waits);
  };
  for (const step of [...early, ...rest, ...removals]) visit(step.service);
  return sorted;
}

/** The pairs among `services` whose second a deploy of the workloads takes first, if only by way of others. */
export function reverseOrder(workloads: readonly Workload[], services: readonly string[]): Pair[] {
  const earlier = new Map<string, Set<string>>();
  for (const [service, waits] of sequence(
    workloads.map((workload) => ({ service: workload.name, workload })),
    [],
  ))
    earlier.set(service, new Set(waits.flatMap((other) => [other, ...(earlier.get(other) ?? [])])));
  return services.flatMap((first) =>
    services.filter((second) => earlier.get(first)?.has(second)).map((second): Pair => [first, second]),
  );
}

/** Only services that run can go back in reverse, and not one that must be replaced after its dependency anyway. */
export const reversals = (order: readonly Pair[] = [], plans: ReadonlyMap<string, ServicePlan>): Pair[] =>
  order.filter(
    ([first, second]) =>
      plans.get(second)?.action === "update" &&
      plans.get(first)?.action === "update" &&
      !plans.get(second)?.restarts.includes(first),
  );
