import { Engine } from "#docker";
import { liveHolderAmong } from "#history/lock";
import { decode } from "#history/store";
import type { History } from "#model";
import { type Context, learnHistory, localInputs, NoProject, withProject } from "#session";
import { skipCause } from "#sources/compose/workloads";
import { listProjects } from "#targets/all-projects";
import { messageOf, refusal } from "#util";
import { type ProjectOverview, projectOverview } from "#views/overview/project";
import { servicesOf, survey } from "#views/survey";

/** A commit's subject is the only text of the user's in an overview. */
const concealed = ({ concealer }: Context, overview: ProjectOverview): ProjectOverview => ({
  ...overview,
  services: overview.services.map(({ commit, ...service }) => ({
    ...service,
    commit: commit && { ...commit, subject: concealer.own(commit.subject) },
  })),
});

/** Nothing if the command is outside any project. */
export function projectStatus(context: Context): Promise<ProjectOverview | undefined> {
  return withProject(context, "reads", async (session) => {
    const [{ services }, oneOffs, local] = await Promise.all([
      survey(session),
      session.target.oneOffs(),
      localInputs(session),
    ]);
    const declared = [...local.declared.values()].flatMap(({ workload }) =>
      skipCause(workload, false) ? [] : workload,
    );
    if (services.length + oneOffs.length + declared.length === 0)
      throw refusal(
        `Project ${session.project} has no container and no history.`,
        "`docker orchestrate status --all` lists the projects on this engine.",
      );
    return concealed(context, projectOverview(session.project, services, oneOffs, declared));
  }).catch((error): undefined => {
    if (!(error instanceof NoProject)) throw error;
  });
}

export async function engineStatus(context: Context): Promise<ProjectOverview[]> {
  const engine = await Engine.connect(context.cli);
  const projects = await listProjects(engine).finally(() => engine.close());
  return projects.map(({ project, replicas, oneOffs, history: data, locks }) => {
    let history: History | undefined;
    let error: string | undefined;
    try {
      history = data === undefined ? undefined : decode(data, project);
    } catch (thrown) {
      // One project's history must not hide the others.
      error = messageOf(thrown);
    }
    if (history) learnHistory(context.concealer, project, history);
    const holder = liveHolderAmong(locks, { self: context.self, now: () => engine.now() });
    const services = servicesOf(history?.services ?? {}, replicas, holder);
    return { ...concealed(context, projectOverview(project, services, oneOffs)), error };
  });
}
