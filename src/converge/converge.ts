// The one way through: every command that changes a project says what it wants, and this gets it there.

import { readFile, stat } from "node:fs/promises";
import { runHostCommand } from "#hooks/host-command";
import type { Summary } from "#model/events";
import type { Goal, HostCommand } from "#model/goal";
import { currentRevision } from "#model/history";
import { emptyPlan, type ProjectPlan } from "#model/plan";
import { backendsOf } from "#model/workload";
import { withFailedRevisionNotes } from "#plan/comebacks";
import { sensitiveValues } from "#secrets/sensitive";
import type { Session } from "#session/session";
import type { Assessment } from "#targets/target";
import { unique } from "#util/data";
import { messageOf, Problem, refusal } from "#util/errors";
import { Execution } from "./execution.ts";
import { tagServing, tagUndone } from "./image-tags.ts";
import { holdPaused } from "./paused.ts";
import type { ChangeRequest } from "./request.ts";

const LARGEST_SECRET_BYTES = 64 * 1024;

export async function converge(session: Session, asked: ChangeRequest): Promise<Summary> {
  const { target, store, emit, project, flags } = session;
  const fronted = Object.values(store.history.services).some((record) => backendsOf(currentRevision(record)?.workload));
  const request = fronted ? (await import("#commands/kube-services")).withServices(session, asked) : asked;
  emit({ type: "mask", values: [...request.goals.flatMap(sensitiveValues), ...(await secretFiles(request.goals))] });
  const withSkipped = (plan: ProjectPlan): ProjectPlan => ({
    ...plan,
    services: [
      ...plan.services,
      ...Object.entries(request.skipped ?? {}).map(([service, cause]) => ({
        ...emptyPlan(service, "skip"),
        causes: [cause],
      })),
    ],
  });

  let wanted: Assessment = await target.assess(request, store.history);
  const foreseen = withFailedRevisionNotes(await holdPaused(session, request, wanted), store.history);
  request.check?.(foreseen);
  if (flags.dryRun) {
    emit({ type: "plan", plan: withSkipped(foreseen) });
    return { project, result: "dry-run", plan: withSkipped(foreseen), services: [] };
  }
  await confirm(session, [...(request.questions ?? []), ...foreseen.questions]);
  if (request.hooks?.preDeploy) {
    await runProjectHook(session, request.hooks.preDeploy);
    wanted = await target.assess(request, store.history);
  }
  const built = new Set<string>();
  const build = (names: readonly string[]): Promise<void> | undefined => {
    for (const { workload } of request.goals) if (names.includes(workload.name)) built.add(workload.image);
    return request.build?.(names);
  };
  let final: Assessment;
  try {
    wanted = await target.prepare(
      { ...request, build: request.build && (async (names) => build(names)) },
      store.history,
      wanted,
    );
    final = await holdPaused(session, request, wanted);
    request.check?.(final.plan);
    await confirm(
      session,
      final.plan.questions.filter((question) => !foreseen.questions.includes(question)),
    );
  } catch (error) {
    const rebuilt = request.goals.flatMap(({ workload }) => (built.has(workload.image) ? workload.name : []));
    await tagServing(session, request.goals, rebuilt, built).catch(() => {});
    throw error;
  }
  const plan = withSkipped(withFailedRevisionNotes(final, store.history));
  emit({ type: "plan", plan });

  await request.commit?.();
  await tagUndone(session, final.goals);
  const services = await new Execution(session, request, wanted, final).run();
  const behind = services.filter(({ state }) => !["complete", "unchanged", "paused"].includes(state));
  await tagServing(
    session,
    final.goals,
    behind.map(({ service }) => service),
    built,
  );
  const states = services.map(({ state }) => state);
  const failed = states.includes("failed") || states.includes("rolled-back");
  const interrupted = states.includes("interrupted") || (!failed && states.includes("not-started"));
  const summary: Summary = { project, plan, services, result: interrupted ? "interrupted" : failed ? "failed" : "ok" };
  if (summary.result !== "ok" || !request.hooks?.postDeploy) return summary;
  return runProjectHook(session, request.hooks.postDeploy).then(
    () => summary,
    (error) => ({
      ...summary,
      result: error instanceof Problem && error.kind === "interrupted" ? "interrupted" : "failed",
      error: messageOf(error),
    }),
  );
}

/** The text of the secrets that are files, where they are on this machine, so that output can hide them. */
async function secretFiles(goals: readonly Goal[]): Promise<string[]> {
  const paths = unique(
    goals.flatMap(({ workload }) => Object.values(workload.resources.secrets ?? {}).flatMap(({ file }) => file ?? [])),
  );
  const read = async (path: string): Promise<string> => {
    const found = await stat(path);
    return found.isFile() && found.size <= LARGEST_SECRET_BYTES ? readFile(path, "utf8") : "";
  };
  return Promise.all(paths.map((path) => read(path).catch(() => "")));
}

async function confirm({ context, flags }: Session, questions: readonly string[]): Promise<void> {
  if (questions.length === 0 || flags.yes) return;
  const risks = questions.join("\n");
  if (!context.confirm) throw refusal(`${risks}\nNothing was changed.`, "Add --yes if that is what you want.");
  if (!(await context.confirm(risks))) throw refusal("Nothing was changed.");
}

function runProjectHook({ project, hooks, emit, signal }: Session, hook: HostCommand): Promise<void> {
  emit({ type: "progress", text: `running ${hook.key}` });
  return runHostCommand(hook, { ProjectName: project }, hooks, (text) => emit({ type: "output", text }), signal);
}
