import { text } from "node:stream/consumers";
import { inspectContainer, streamEvents } from "#docker/containers";
import type { Replica } from "#model/replica";
import type { Host } from "#targets/shared/target";

/** The engine remembers only its last events. One that ran for longer than this was more likely stopped. */
const LONGEST_JOB_MS = 10 * 60_000;

/** Marks a container that has done its work: it ended by itself with status 0, and has none of a server's traits. */
export async function withFinished({ engine }: Host, replica: Replica): Promise<Replica> {
  const container =
    replica.status.startsWith("Exited (0)") && !replica.members && (await inspectContainer(engine, replica.id));
  if (!container) return replica;
  const { HostConfig, State } = container;
  const [startedAt, finishedAt] = [Date.parse(State.StartedAt), Date.parse(State.FinishedAt)];
  const server =
    /always|unless-stopped/.test(HostConfig.RestartPolicy.Name) ||
    State.Health ||
    Object.keys(HostConfig.PortBindings ?? {}).length > 0;
  if (server || finishedAt - startedAt > LONGEST_JOB_MS) return replica;
  // An app that is told to stop may exit with status 0 too, and only the events tell that apart.
  const filters = { container: [replica.id], event: ["kill"] };
  const kills = await streamEvents(engine, { since: startedAt / 1000, until: finishedAt / 1000 + 0.001, filters }).then(
    text,
    () => "",
  );
  return kills === "" ? { ...replica, finished: true } : replica;
}
