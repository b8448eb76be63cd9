import { inspectContainer } from "#docker/containers";
import { logLines } from "#docker/logs";
import type { ChangeFlags, Context } from "#session/context";
import { type ContainerSelector, containerSecrets, findContainer } from "#session/find-container";
import { withProject } from "#session/find-project";
import { refusal } from "#util/errors";

export interface LogFlags extends ChangeFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly since?: number;
  readonly timestamps?: boolean;
}

export function logs(
  context: Context,
  selector: ContainerSelector,
  flags: LogFlags,
  print: (line: string) => void,
): Promise<void> {
  return withProject(context, flags, "reads", async (session) => {
    const { engine, signal } = session;
    const { id, service } = await findContainer(session, selector);
    const container = await inspectContainer(engine, id);
    if (!container) throw refusal(`The container of ${selector.name} is not on this engine.`);
    session.emit({ type: "mask", values: await containerSecrets(session, service, container) });
    const { follow, tail, timestamps, since } = flags;
    const query = { follow, tail, timestamps, since: since && Math.floor((engine.now() - since) / 1000) };
    for await (const line of logLines(engine, container, query, signal)) print(line);
  });
}
