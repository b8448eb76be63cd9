import { spawn } from "node:child_process";
import { once } from "node:events";
import type { ChangeFlags, Context } from "#session/context";
import { type ContainerSelector, findContainer } from "#session/find-container";
import { withProject } from "#session/find-project";

/** The Docker CLI runs the command, since it knows how to handle a terminal. Resolves with the exit status. */
export async function execIn(
  context: Context,
  selector: ContainerSelector,
  command: readonly string[],
  flags: ChangeFlags & { readonly stdin?: boolean; readonly tty?: boolean },
): Promise<number> {
  const { id } = await withProject(context, flags, "reads", (session) => findContainer(session, selector));
  const { program, flags: before, env } = context.cli;
  const modes = [...(flags.stdin ? ["-i"] : []), ...(flags.tty ? ["-t"] : [])];
  const child = spawn(program, [...before, "exec", ...modes, id, ...command], {
    env,
    stdio: "inherit",
    signal: context.signal,
  });
  return (await once(child, "exit"))[0] ?? 1;
}
