// Every command that changes replicas states what it wants. This plans the change, confirms it and carries it out.

import { withFollowingObjects } from "#kinds/all";
import { type Assessment, emptyPlan, type Goal, type ProjectPlan, type ServiceResult, type Summary } from "#model";
import { withFailedRevisionNotes } from "#plan/failed-revisions";
import { sensitiveValues } from "#secrets/sensitive";
import type { ChangeRequest, Session } from "#session";
import { plainText } from "#sources/compose/environment";
import type { Proposal } from "#targets/shared/target";
import { isProblem, messageOf, refusal, unique } from "#util";
import { withAnalysis } from "./analysis.ts";
import { execute } from "./execution.ts";
import { tagServing, tagUndone } from "./image-tags.ts";
import { holdPaused } from "./paused.ts";
import { runDeployHook } from "./step.ts";

const LARGEST_SECRET_BYTES = 64 * 1024;
const REACHED_GOAL: readonly ServiceResult["state"][] = ["complete", "unchanged", "paused"];

export async function converge(session: Session, asked: ChangeRequest): Promise<Summary> {
  const { target, store, emit, project, flags } = session;
  const request = await target.adapt(withAnalysis(session, withFollowingObjects(session, asked)));
  emit({ type: "mask", values: [...request.goals.flatMap(sensitiveValues), ...(await secretFiles(request.goals))] });
  const show = (assessment: Assessment): ProjectPlan => {
    const plan = withFailedRevisionNotes(assessment, store.history);
    const skipped = Object.entries(request.skipped ?? {}).map(([name, cause]) => ({
      ...emptyPlan(name, "skip"),
      causes: [cause],
    }));
    const shown = { ...plan, services: [...plan.services, ...skipped] };
    emit({ type: "plan", plan: shown });
    return shown;
  };

  let first = await target.assess(request, store.history);
  const preview = await holdPaused(session, request, first);
  request.check?.(preview.plan);
  if (flags.dryRun) return { project, result: "dry-run", plan: show(preview), services: [] };
  await confirm(session, [...(request.questions ?? []), ...preview.plan.questions]);
  if (request.hooks?.preDeploy) {
    await runDeployHook(session, request.hooks.preDeploy);
    first = await target.assess(request, store.history);
  }

  const { wanted, final, built } = await prepare(session, request, first, preview.plan.questions);
  const plan = show(final);
  await request.commit?.();
  await tagUndone(session, final.goals);
  const services = await execute(session, request, wanted, final);
  const behind = services.flatMap(({ service, state }) => (REACHED_GOAL.includes(state) ? [] : service));
  await tagServing(session, final.goals, behind, built);

  const repair = withFollowingObjects(session, { goals: [], removals: {}, failed: behind, undoes: true });
  if (!request.failed && repair.goals.length > 0 && !session.signal.aborted) await converge(session, repair);

  const summary = { project, plan, services, result: resultOfAll(services) };
  try {
    const sites = await final.conclude?.();
    if (summary.result === "ok") await runDeployHook(session, request.hooks?.postDeploy);
    return { ...summary, sites };
  } catch (error) {
    return { ...summary, result: isProblem(error, "interrupted") ? "interrupted" : "failed", error: messageOf(error) };
  }
}

/** Gets images and makes the final plan. If that fails, the tags of the images that it `built` go back. */
async function prepare(
  session: Session,
  request: ChangeRequest,
  first: Proposal,
  accepted: readonly string[],
): Promise<{ wanted: Proposal; final: Proposal; built: ReadonlySet<string> }> {
  const built = new Set<string>();
  const build = async (names: readonly string[]): Promise<void> => {
    for (const { workload } of request.goals) if (names.includes(workload.name)) built.add(workload.image);
    await request.build?.(names);
  };
  try {
    const wanted = await first.prepare({ ...request, build: request.build && build }, session.store.history);
    const final = await holdPaused(session, request, wanted);
    request.check?.(final.plan);
    const newQuestions = final.plan.questions.filter((question) => !accepted.includes(question));
    await confirm(session, newQuestions);
    return { wanted, final, built };
  } catch (error) {
    const rebuilt = request.goals.flatMap(({ workload }) => (built.has(workload.image) ? workload.name : []));
    await tagServing(session, request.goals, rebuilt, built).catch(() => {});
    throw error;
  }
}

function resultOfAll(services: readonly ServiceResult[]): Summary["result"] {
  const any = (...states: ServiceResult["state"][]): boolean => services.some(({ state }) => states.includes(state));
  if (any("interrupted")) return "interrupted";
  return any("failed", "rolled-back") ? "failed" : any("not-started") ? "interrupted" : "ok";
}

/** The text of the secrets that are files, where they are on this machine, so that output can hide them. */
async function secretFiles(goals: readonly Goal[]): Promise<string[]> {
  const paths = unique(
    goals.flatMap(({ workload }) => Object.values(workload.resources.secrets ?? {}).flatMap(({ file }) => file ?? [])),
  );
  return Promise.all(paths.map((path) => plainText(path, LARGEST_SECRET_BYTES)));
}

export async function confirm({ context, flags }: Session, questions: readonly string[]): Promise<void> {
  if (questions.length === 0 || flags.yes) return;
  const risks = questions.join("\n");
  if (!context.confirm) throw refusal(`${risks}\nNothing was changed.`, "Add --yes if that is what you want.");
  if (!(await context.confirm(risks))) throw refusal("Nothing was changed.");
}
