import type { ServicePlan } from "#model";

export interface Scheduling {
  readonly parallel: number;
  /** It runs with no other beside it. */
  alone(step: ServicePlan): boolean;
  /** No further step begins. */
  stopped(): boolean;
}

/** Runs each step once those that it waits for are done, in the plan's order. `run` must not reject. */
export async function schedule(
  steps: readonly ServicePlan[],
  rules: Scheduling,
  run: (step: ServicePlan) => Promise<void>,
): Promise<void> {
  const waiting = new Set(steps);
  const unfinished = new Set(steps.map((step) => step.service));
  const running = new Map<ServicePlan, Promise<void>>();
  for (;;) {
    for (const step of waiting) {
      if (rules.stopped() || running.size >= rules.parallel || [...running.keys()].some(rules.alone)) break;
      if (step.after.some((service) => unfinished.has(service))) continue;
      if (rules.alone(step) && running.size > 0) break;
      waiting.delete(step);
      const done = (): void => {
        running.delete(step);
        unfinished.delete(step.service);
      };
      running.set(step, run(step).finally(done));
    }
    if (running.size === 0) return;
    await Promise.race(running.values());
  }
}
