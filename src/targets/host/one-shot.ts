import { inspectContainer } from "#docker/containers";
import { availableLogLines } from "#docker/logs";
import type { Outcome, ReplicaFailure } from "#model/events";
import { revisionOf } from "#model/identity";
import type { ReplicaRef } from "#model/plan";
import { isLive } from "#model/replica";
import { containerTemplate } from "#model/workload";
import { namerFor } from "#plan/names";
import { allDone } from "#util/data";
import { formatDuration, parseDuration } from "#util/duration";
import { failure, messageOf, Problem } from "#util/errors";
import { Arrivals, type PinnedGoal } from "./containers/driver.ts";
import { type ServiceRun, say } from "./context.ts";
import { removeReplica, setRestartPolicy, stopReplica } from "./replicas/lifecycle.ts";
import { listReplicas } from "./replicas/list.ts";
import { renumber } from "./replicas/tidy.ts";

const INFERRED_LIMIT_MS = 30 * 60_000;
const NOT_A_ONE_SHOT = "If it is meant to keep running, set x-one-shot: false";

/** Runs a one-shot to its end. Its container stays, as under Compose, until the next run. */
export async function runOneShot(job: ServiceRun, goal: PinnedGoal): Promise<Outcome> {
  const { host } = job;
  const { workload, count } = goal;
  const inferred = workload.oneShot === "inferred";
  const limitMs = parseDuration(host.cli.env.ORCHESTRATE_ONE_SHOT_TIMEOUT ?? "") ?? INFERRED_LIMIT_MS;
  const signal = inferred ? AbortSignal.any([host.signal, AbortSignal.timeout(limitMs)]) : host.signal;
  const failures: ReplicaFailure[] = [];
  const blame = (replica: string, reason: string): void =>
    void failures.push({ replica, reason, logs: [], probes: [] });
  const finish = async (replica: ReplicaRef, since?: number): Promise<number> => {
    say(job, `waiting for ${replica.name} to finish${inferred ? `, as it has restart: "no". ${NOT_A_ONE_SHOT}` : ""}`);
    return follow(job, replica, since, signal).catch((error) => {
      host.signal.throwIfAborted();
      throw signal.aborted
        ? failure(`did not finish in ${formatDuration(limitMs)}, and was left running. ${NOT_A_ONE_SHOT}`)
        : error;
    });
  };

  try {
    const earlier = (await listReplicas(host, workload.name)).sort(
      (a, b) => Number(a.state === "created") - Number(b.state === "created"),
    );
    for (const replica of earlier.filter(isLive)) {
      const was = revisionOf(replica, job.link.before)?.workload;
      if (was && !was.oneShot) await stopReplica(host, replica, { workload: was });
      // Two migrations at once could do harm, and so could stopping one.
      else await finish(replica, host.engine.now() / 1000);
    }
    const arrivals = new Arrivals(job, goal);
    const { reuses } = job.plan;
    const create = (number: number): Promise<ReplicaRef> =>
      arrivals.create(
        number,
        earlier.find((old) => old.number === number),
        earlier,
        count,
      );
    const replicas = reuses ? earlier : await allDone(Array.from({ length: count }, (_, index) => create(index + 1)));
    if (!reuses) await allDone(earlier.map((replica) => removeReplica(host, replica)));
    const nameOf = namerFor(host.project, workload, goal.nameTemplate);
    await renumber(job, nameOf, []);
    host.signal.throwIfAborted();
    await allDone(
      replicas.map(async ({ id }, index) => {
        const replica = { id, name: nameOf(index + 1) };
        const endless = /always|unless-stopped/.test(containerTemplate(goal.pinned).HostConfig.RestartPolicy.Name);
        if (endless) await setRestartPolicy(host, replica, { Name: "no" });
        const since = reuses ? await afterLastOutput(job, id) : undefined;
        await arrivals.start(replica);
        const status = await finish(replica, since);
        if (status !== 0) blame(replica.name, `exited with status ${status}`);
      }),
    );
  } catch (error) {
    if (!(error instanceof Problem) || error.kind === "locked") throw error;
    if (error.kind === "interrupted") return { state: "interrupted", failures };
    blame(workload.name, messageOf(error));
  }
  return { state: failures.length > 0 ? "failed" : "complete", failures };
}

/** The engine stamps a line when it reads it, which can be after the exit, so the exit's time cannot tell runs apart. */
async function afterLastOutput({ host }: ServiceRun, id: string): Promise<number | undefined> {
  const container = await inspectContainer(host.engine, id);
  for await (const line of container ? availableLogLines(host.engine, container, { tail: 1, timestamps: true }) : [])
    return (Date.parse(line.slice(0, line.indexOf(" "))) + 1) / 1000;
}

/** Shows a container's output until it has exited for good, which under `on-failure` may take several tries. */
async function follow(
  job: ServiceRun,
  replica: ReplicaRef,
  from: number | undefined,
  signal: AbortSignal,
): Promise<number> {
  const { host, watch, plan } = job;
  let shown: string | undefined;
  for (;;) {
    const seen = watch.seen(replica.id);
    const container = await inspectContainer(host.engine, replica.id);
    if (!container) throw failure("was removed before it finished");
    const { Running, StartedAt, ExitCode } = container.State;
    if (shown !== StartedAt) {
      // Output can be stamped a moment before the start, so that of a first try is not cut.
      const since = shown ? Date.parse(StartedAt) / 1000 : from;
      shown = StartedAt;
      for await (const text of availableLogLines(host.engine, container, { follow: true, since }, signal))
        host.emit({ type: "output", service: plan.service, text });
    } else if (Running) await watch.after(replica.id, seen, Infinity, signal);
    else return ExitCode;
  }
}
