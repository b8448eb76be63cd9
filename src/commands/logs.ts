import { inspectContainer, logLines } from "#docker";
import type { ChangeFlags, ContainerSelector, Context } from "#session";
import { containerSecrets, findContainer, withProject } from "#session";
import { refusal } from "#util";

export interface LogFlags extends ChangeFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly since?: number;
  readonly timestamps?: boolean;
}

export function logs(
  context: Context<LogFlags>,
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
