import { goalOf, isLive, type Workload } from "#model";
import { say } from "#rollout/progress";
import { failure, isProblem, messageOf } from "#util";
import type { ServiceRun } from "./context.ts";
import { listReplicas } from "./replicas/list.ts";
import { ALREADY_STARTED, awaitReady } from "./replicas/readiness.ts";

/** A dependency that this run left alone may still be starting, or be unhealthy. Compose would wait, or refuse. */
export async function awaitDependencies(run: ServiceRun, { definition }: Workload): Promise<void> {
  const { host, plan } = run;
  for (const [service, { condition, required }] of Object.entries(definition.depends_on ?? {})) {
    if (condition !== "service_healthy" || !plan.after.includes(service)) continue;
    const replicas = (await listReplicas(host, service)).filter(isLive);
    const wanted = goalOf(run.desired, service);
    if (replicas.length === 0 && required !== false && wanted?.count && !wanted.workload.oneShot)
      throw failure(`It depends on ${service}, which is not running.`);
    for (const replica of replicas.filter(({ health }) => health && health !== "healthy")) {
      say(run, `waiting for ${replica.name} to be healthy`);
      await awaitReady(run, replica.id, ALREADY_STARTED, host.signal).catch((error) => {
        if (!isProblem(error, "failed")) throw error;
        if (required !== false) throw failure(`It depends on ${replica.name}, which ${messageOf(error)}.`);
      });
    }
  }
}
