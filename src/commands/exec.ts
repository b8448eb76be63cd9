import { spawn } from "node:child_process";
import { once } from "node:events";
import { type ContainerSelector, type Context, findContainer, withProject } from "#session";

/** The Docker CLI runs the command, since it knows how to handle a terminal. Resolves with the exit status. */
export async function execIn(
  context: Context<{ readonly stdin?: boolean; readonly tty?: boolean }>,
  selector: ContainerSelector,
  command: readonly string[],
): Promise<number> {
  const id = await withProject(context, "reads", (session) => findContainer(session, selector));
  const { program, flags: before, env } = context.cli;
  const modes = [...(context.flags.stdin ? ["-i"] : []), ...(context.flags.tty ? ["-t"] : [])];
  const child = spawn(program, [...before, "exec", ...modes, id, ...command], {
    env,
    stdio: "inherit",
    signal: context.signal,
  });
  return (await once(child, "exit"))[0] ?? 1;
}
