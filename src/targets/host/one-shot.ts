import { availableLogLines, inspectContainer } from "#docker";
import type { Outcome, PinnedGoal, ReplicaFailure, ReplicaRef } from "#model";
import { isLive, outcomeOf, revisionOf } from "#model";
import { namerFor } from "#plan/names";
import { startOrStop } from "#rollout/batch";
import { say } from "#rollout/progress";
import { NOT_A_ONE_SHOT, oneShotLimitMs, oneShotTimedOut } from "#targets/shared/one-shots";
import { allDone, failure, messageOf, timeLimit } from "#util";
import { containerDriver } from "./containers/driver.ts";
import { restartPolicyOf } from "./containers/template.ts";
import type { ServiceRun } from "./context.ts";
import { removeReplica, setRestartPolicy, stopReplica } from "./replicas/lifecycle.ts";
import { listReplicas } from "./replicas/list.ts";

/** Runs a one-shot to its end. Its container stays, as under Compose, until the next run. */
export async function runOneShot(run: ServiceRun, goal: PinnedGoal): Promise<Outcome> {
  const { host } = run;
  const { workload, count } = goal;
  const limitMs = oneShotLimitMs(host.cli, workload);
  const inferred = limitMs !== undefined;
  const signal = inferred ? timeLimit(limitMs, host.signal) : host.signal;
  const failures: ReplicaFailure[] = [];
  const fail = (replica: string, reason: string): void => void failures.push({ replica, reason, logs: [], probes: [] });
  const finish = async (replica: ReplicaRef, since?: number): Promise<number> => {
    say(run, `waiting for ${replica.name} to finish${inferred ? `, as it has restart: "no". ${NOT_A_ONE_SHOT}` : ""}`);
    return followOutput(run, replica, since, signal).catch((error) => {
      host.signal.throwIfAborted();
      throw inferred && signal.aborted ? oneShotTimedOut(limitMs) : error;
    });
  };

  try {
    const earlier = (await listReplicas(host, workload.name)).sort(
      (a, b) => Number(a.state === "created") - Number(b.state === "created"),
    );
    for (const replica of earlier.filter(isLive)) {
      const former = revisionOf(replica, run.history.before)?.workload;
      if (former && !former.oneShot) await stopReplica(host, replica, { workload: former });
      // Two migrations at once could do harm, and so could stopping one.
      else await finish(replica, host.engine.now() / 1000);
    }
    const driver = containerDriver(run, goal);
    const { reuses } = run.plan;
    const create = (number: number): Promise<ReplicaRef> =>
      driver.create({
        number,
        predecessor: earlier.find((old) => old.number === number),
        others: earlier,
        together: count,
      });
    const replicas = reuses ? earlier : await allDone(Array.from({ length: count }, (_, index) => create(index + 1)));
    if (!reuses) await allDone(earlier.map((replica) => removeReplica(host, replica)));
    await driver.rename([], true);
    host.signal.throwIfAborted();
    const nameOf = namerFor(host.project, workload, goal.nameTemplate);
    await allDone(
      replicas.map(async ({ id }, index) => {
        const replica = { id, name: nameOf(index + 1) };
        const endless = /always|unless-stopped/.test(restartPolicyOf(goal).Name);
        if (endless) await setRestartPolicy(host, replica, { Name: "no" });
        const since = reuses ? await afterLastOutput(run, id) : undefined;
        await startOrStop(driver, replica);
        const status = await finish(replica, since);
        if (status !== 0) fail(replica.name, `exited with status ${status}`);
      }),
    );
  } catch (error) {
    if (outcomeOf(error).state === "interrupted") return { state: "interrupted", failures };
    fail(workload.name, messageOf(error));
  }
  return { state: failures.length > 0 ? "failed" : "complete", failures };
}

/** The engine stamps a line when it reads it, which can be after the exit, so the exit's time cannot tell runs apart. */
export async function afterLastOutput({ host }: ServiceRun, id: string): Promise<number | undefined> {
  const container = await inspectContainer(host.engine, id);
  for await (const line of container ? availableLogLines(host.engine, container, { tail: 1, timestamps: true }) : [])
    return (Date.parse(line.slice(0, line.indexOf(" "))) + 1) / 1000;
}

/** Shows a container's output until it has exited for good, which under `on-failure` may take several tries. */
export async function followOutput(
  run: ServiceRun,
  replica: ReplicaRef,
  from: number | undefined,
  signal: AbortSignal,
): Promise<number> {
  const { host, events, plan } = run;
  let shown: string | undefined;
  for (;;) {
    const seen = events.seen(replica.id);
    const container = await inspectContainer(host.engine, replica.id);
    if (!container) throw failure("was removed before it finished");
    const { Running, StartedAt, ExitCode } = container.State;
    if (shown !== StartedAt) {
      // Output can be stamped a moment before the start, so that of a first try is not cut.
      const since = shown ? Date.parse(StartedAt) / 1000 : from;
      shown = StartedAt;
      for await (const text of availableLogLines(host.engine, container, { follow: true, since }, signal))
        host.emit({ type: "output", service: plan.service, text });
    } else if (Running) await events.after(replica.id, seen, Infinity, signal);
    else return ExitCode;
  }
}
