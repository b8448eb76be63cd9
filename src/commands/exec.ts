import { handTerminalTo } from "#docker";
import { type ContainerSelector, type Context, findContainer, withProject } from "#session";

/** Resolves with the exit status. */
export async function execIn(
  context: Context<{ readonly stdin?: boolean; readonly tty?: boolean }>,
  selector: ContainerSelector,
  command: readonly string[],
): Promise<number> {
  const id = await withProject(context, "reads", (session) => findContainer(session, selector));
  const modes = [...(context.flags.stdin ? ["-i"] : []), ...(context.flags.tty ? ["-t"] : [])];
  return handTerminalTo(context.cli, ["exec", ...modes, id, ...command], context.signal);
}
