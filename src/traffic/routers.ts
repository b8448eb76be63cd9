// The routers that a service can be behind. Each takes part only in the steps that concern it.
import type { Engine } from "#docker";
import type { Container, Emit, History, PinnedGoal, Replica, ServicePlan, Workload } from "#model";
import type { Router } from "#rollout/seams";

export interface RouterContext {
  readonly project: string;
  readonly engine: Engine;
  readonly signal: AbortSignal;
  readonly emit: Emit;
  readonly plan: ServicePlan;
  readonly workload: Workload;
  /** None for a step that starts nothing. */
  readonly goal?: PinnedGoal;
  readonly history: History;
  listReplicas(service?: string): Promise<Replica[]>;
  /** The container that has a replica's address. */
  networkHolder(id: string): Promise<Container | undefined>;
}

export function combine(routers: readonly Partial<Router>[]): Router {
  const each = async (step: (router: Partial<Router>) => Promise<void> | undefined): Promise<void> => {
    for (const router of routers) await step(router);
  };
  return {
    open: () => each((router) => router.open?.()),
    admit: (replica, canary) => each((router) => router.admit?.(replica, canary)),
    readmit: (replica) => each((router) => router.readmit?.(replica)),
    expel: (replica) => each((router) => router.expel?.(replica)),
    drain: (replica) => each((router) => router.drain?.(replica)),
    refresh: () => each((router) => router.refresh?.()),
    noticeMs: (outgoing) => Math.max(...routers.map((router) => router.noticeMs?.(outgoing) ?? 0)),
    close: () => each((router) => router.close?.()),
  };
}
