import { isLive } from "#model/replica";
import type { Workload } from "#model/workload";
import { failure, messageOf, Problem } from "#util/errors";
import { goalOf, type ServiceRun, say } from "./context.ts";
import { listReplicas } from "./replicas/list.ts";
import { awaitReady } from "./replicas/readiness.ts";

/** A dependency that this run left alone may still be starting, or be unhealthy. Compose would wait, or refuse. */
export async function awaitDependencies(job: ServiceRun, { definition }: Workload): Promise<void> {
  const { host, watch, plan } = job;
  const expected = { keepsData: true, fast: false, mayRestart: false, mayFinish: false, startedEarlier: true };
  for (const [service, { condition, required }] of Object.entries(definition.depends_on ?? {})) {
    if (condition !== "service_healthy" || !plan.after.includes(service)) continue;
    const replicas = (await listReplicas(host, service)).filter(isLive);
    const wanted = goalOf(job, service);
    if (replicas.length === 0 && required !== false && wanted?.count && !wanted.workload.oneShot)
      throw failure(`It depends on ${service}, which is not running.`);
    for (const replica of replicas.filter(({ health }) => health && health !== "healthy")) {
      say(job, `waiting for ${replica.name} to be healthy`);
      await awaitReady(host, watch, replica.id, expected, host.signal).catch((error) => {
        if (!(error instanceof Problem && error.kind === "failed")) throw error;
        if (required !== false) throw failure(`It depends on ${replica.name}, which ${messageOf(error)}.`);
      });
    }
  }
}
