// One service's part of a run: its hooks, its step on the target, and what history says of that.

import { withoutForgotten, withResult } from "#history/recording";
import { withEvents } from "#history/revisions";
import { runHostCommand } from "#hooks/host-command";
import type {
  Goal,
  History,
  HostCommand,
  Outcome,
  RolloutResult,
  ServiceEvent,
  ServiceHistory,
  ServicePlan,
  ServiceRecord,
} from "#model";
import { goalOf, ofService, outcomeOf } from "#model";
import { forcedReplicas } from "#plan/changes";
import type { Session } from "#session";
import type { StepRunner } from "#targets/shared/target";
import { failedOutput, failureRecord, undoneOutput } from "./last-output.ts";
import { type Author, type RunPlan, revisionsInUse, withStepBegun } from "./record-step.ts";

export const authorOf = ({ context, run, flags }: Session): Author => ({
  time: new Date().toISOString(),
  user: context.self.user,
  run,
  message: flags.message,
});

/** Runs a pre-deploy or post-deploy command, of a service or of the project. */
export async function runDeployHook(
  { project, hooks, emit, signal }: Session,
  hook: HostCommand | undefined,
  service?: string,
): Promise<void> {
  if (!hook) return;
  emit({ type: "progress", service, text: `running ${hook.key}` });
  const values = { ProjectName: project, ServiceName: service ?? "" };
  await runHostCommand(hook, values, hooks, (text) => emit({ type: "output", service, text }), signal);
}

export class ServiceTurn implements ServiceHistory {
  readonly before?: ServiceRecord;
  private readonly goal?: Goal;
  /** They are stored with the next write to the service's record. */
  private readonly events: ServiceEvent[] = [];

  constructor(
    private readonly session: Session,
    private readonly run: RunPlan,
    private readonly step: ServicePlan,
    private readonly onOutcome: (outcome: Outcome) => void,
  ) {
    this.before = run.before.services[step.service];
    this.goal = goalOf(run.final, step.service);
  }

  current(): History {
    return this.session.store.history;
  }

  async paused(): Promise<boolean> {
    return Boolean((await this.session.store.read()).services[this.step.service]?.paused);
  }

  addEvent(event: Omit<ServiceEvent, "time">): void {
    const text = this.session.context.concealer.own(event.text);
    this.events.push({ ...event, time: new Date().toISOString(), text });
  }

  amend(service: string, change: (record: ServiceRecord) => ServiceRecord): Promise<void> {
    const events = service === this.step.service ? this.events.splice(0) : [];
    return this.session.store.amend(service, (record) => withEvents(change(record), events));
  }

  /** `later` is set if the outcome is still open, while the next services may begin. */
  async start(runStep: StepRunner): Promise<{ readonly later?: Promise<void> }> {
    const { session, step, goal } = this;
    try {
      await runDeployHook(session, goal?.hooks.preDeploy, step.service);
    } catch (error) {
      this.onOutcome(outcomeOf(error));
      return {};
    }
    await this.begin();
    const result: RolloutResult = await runStep(step, goal, this).catch(outcomeOf);
    const later = result.state === "complete" ? result.later : undefined;
    // A post-deploy command must know of success, and goes before the next service.
    if (later && !goal?.hooks.postDeploy) return { later: later.then((outcome) => this.conclude(outcome)) };
    await this.conclude(later ? await later : result);
    return {};
  }

  /** Records the step as begun, and with it what an undo is about to take away. */
  private async begin(): Promise<void> {
    const { session, step, goal, before, run } = this;
    const undoes = goal ? goal.goesBack : run.request.undoes;
    const previous =
      undoes && before && (await undoneOutput(session, step.service, before, goal?.pinned, run.final.replicas));
    await Promise.all([
      session.store.update((history) => withStepBegun(history, step, run, authorOf(session))),
      previous && this.amend(step.service, (record) => ({ ...record, previous })),
    ]);
  }

  private async conclude(outcome: Outcome): Promise<void> {
    const { session, goal, before } = this;
    const { service, restarts } = this.step;
    const complete = outcome.state === "complete";
    this.onOutcome(outcome);
    const replicas = complete && !goal?.scaleOnly ? [] : ofService(await session.target.replicas(), service);
    const { failures } = outcome;
    const failure = failures[0] && failureRecord(session, failures[0]);
    const revision = this.current().services[service]?.current;
    const previous = failure && revision && (await failedOutput(session, revision, failures, replicas));
    await Promise.all([
      previous && this.amend(service, (record) => ({ ...record, previous })),
      this.amend(service, (record) =>
        goal
          ? withResult(record, goal, outcome, revisionsInUse(record, replicas), before, failure)
          : { ...record, state: outcome.state },
      ),
      ...(complete ? restarts : []).map((name) => {
        const forced = forcedReplicas(ofService(this.run.final.replicas, name), undefined, `${service} was replaced`);
        return this.amend(name, (record) => ({ ...record, forced: { ...forced, ...record.forced } }));
      }),
      session.store.update(withoutForgotten),
    ]);
    if (!complete) return;
    await runDeployHook(session, goal?.hooks.postDeploy, service).catch((error) => {
      this.onOutcome(outcomeOf(error));
      return this.amend(service, (record) => ({ ...record, state: "failed" }));
    });
  }
}
