// Names the project for commands that work from history, whose files may be broken or gone.

import { type Engine, listContainers, listServices, tolerate } from "#docker";
import { COMPOSE_LABEL, type Labels, type Origin, STACK_LABEL } from "#model";
import { variables } from "#sources/compose/environment";
import { locateFiles } from "#sources/compose/project";
import { isProblem, Problem, refusal, unique } from "#util";
import type { Context } from "./context.ts";
import { type FoundProject, loadFiles, type Session, withSession } from "./session.ts";

const NAME_THE_PROJECT = "Run the command in the project's folder, or name the project with -p NAME.";

/** Nothing names a project: no flag, no variable and no file. */
export class NoProject extends Problem {
  constructor() {
    super("refused", "There is no Compose file here.", NAME_THE_PROJECT);
  }
}

/** `peeks` reads the files as a change would, and takes no lock. */
type Use = "reads" | "peeks" | "writes" | "destroys";

/** The files are used if they can be read. A command that `destroys` needs them, or a name: it infers nothing. */
export function withProject<R>(context: Context, use: Use, work: (session: Session) => Promise<R>): Promise<R> {
  const writes = use === "writes" || use === "destroys";
  return withSession(context, { writes, open: (engine) => findProject(context, use, engine) }, work);
}

async function findProject(context: Context, use: Use, engine: Promise<Engine>): Promise<FoundProject> {
  const { flags } = context;
  const given = flags.projectName ?? context.cli.env.COMPOSE_PROJECT_NAME;
  if (given && !/^[a-z0-9][a-z0-9_-]*$/.test(given)) {
    throw refusal(
      `"${given}" is not a project name.`,
      "A name has lowercase letters, digits, - and _, and begins with a letter or digit.",
    );
  }
  if (given && (use === "reads" || flags.namespace)) return { project: given };
  const origin = await locateFiles(context.cli, flags);
  let complaint: string | undefined;
  try {
    const files = origin.files.length > 0 ? await loadFiles(context) : undefined;
    if (files) return { project: files.model.name, files };
  } catch (error) {
    if (!isProblem(error, "refused")) throw error;
    complaint = error.message;
  }
  // An env file can name the project, so with one that cannot be read any name would be a guess.
  const named = given ?? (await variables(context.cli, flags, ["COMPOSE_PROJECT_NAME"])).COMPOSE_PROJECT_NAME;
  const inferred = named || use === "destroys" ? undefined : await deployedFrom(await engine, origin);
  const project = named || inferred || (complaint ? undefined : flags.fallbackProject);
  if (!project) throw complaint ? refusal(complaint, NAME_THE_PROJECT) : new NoProject();
  if (complaint)
    context.emit({
      type: "warning",
      text: `The project's files cannot be read, so this works from history alone. ${complaint}`,
    });
  return { project };
}

/** The project that was deployed from these very files or, if there are none now, from this folder. */
async function deployedFrom(engine: Engine, { directory, files, envFiles }: Origin): Promise<string | undefined> {
  const label = `${COMPOSE_LABEL.directory}=${directory}`;
  const [containers, services = []] = await Promise.all([
    listContainers(engine, label),
    listServices(engine, { label: [label] }).catch(tolerate()),
  ]);
  const fits = (labels: Labels): boolean =>
    (files.length === 0 || labels[COMPOSE_LABEL.files] === files.join(",")) &&
    (envFiles.length === 0 || labels[COMPOSE_LABEL.envFiles] === envFiles.join(","));
  const [only, ...more] = unique(
    [...containers, ...services.map(({ Spec }) => Spec)]
      .filter(({ Labels }) => fits(Labels))
      .flatMap(({ Labels }) => Labels[STACK_LABEL.namespace] ?? Labels[COMPOSE_LABEL.project] ?? []),
  );
  if (more.length === 0) return only;
  throw refusal(`Several projects were deployed from this folder: ${[only, ...more].join(", ")}.`, NAME_THE_PROJECT);
}
