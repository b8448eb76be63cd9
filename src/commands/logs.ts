import { inspectContainer, type LogQuery, logLines } from "#docker";
import { type ContainerSelector, type Context, containerSecrets, findContainer, withProject } from "#session";
import { refusal } from "#util";

/** `--since` is an age, in milliseconds. */
export function logs(
  context: Context<LogQuery>,
  selector: ContainerSelector,
  print: (line: string) => void,
): Promise<void> {
  return withProject(context, "reads", async (session) => {
    const { engine, signal } = session;
    const { id, service } = await findContainer(session, selector);
    const container = await inspectContainer(engine, id);
    if (!container) throw refusal(`The container of ${selector.name} is not on this engine.`);
    session.emit({ type: "mask", values: await containerSecrets(session, service, container) });
    const { follow, tail, timestamps, since } = context.flags;
    const query = { follow, tail, timestamps, since: since && Math.floor((engine.now() - since) / 1000) };
    for await (const line of logLines(engine, container, query, signal)) print(line);
  });
}
