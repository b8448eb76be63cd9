// Which images `--send` takes from the local engine. It reads only.

import { enginePlatform, findImage, findImageFor, withLocalEngine } from "#docker";
import type { DesiredState, Goal, Image, Workload } from "#model";
import { isBuilt, isPassive } from "#model";
import { type ImageTask, newTask, pullPolicyOf } from "#sources/compose/images";
import type { Host } from "#targets/shared/target";
import { sameContent, wasPulled } from "./image-content.ts";

/** Gives the platform on which a workload runs. */
export async function platformsOn({ engine }: Host): Promise<(workload: Workload) => string> {
  const own = await enginePlatform(engine);
  return ({ definition }) => definition.platform ?? own;
}

export interface Copies {
  readonly local?: Image;
  readonly server?: Image;
  /** A service of the project has a `build` section for it. */
  readonly ours: boolean;
}

/**
 * Why the local copy is sent, if it is. One from a registry only fills a gap: an older `postgres:17` on a laptop must not
 * take the place of the server's.
 */
export function sendCause({ local, server, ours }: Copies): string | undefined {
  if (!local) return undefined;
  if (!server) return "only the local engine has it";
  const replaces = ours || !(wasPulled(local) || wasPulled(server));
  if (!replaces || sameContent(local, server)) return undefined;
  const older = Date.parse(local.Created ?? "") < Date.parse(server.Created ?? "");
  return older ? "the local engine has another, which is older than the server's" : "the local engine has another";
}

/** The tasks, with a send in place of each pull or build that the local engine can spare. */
export async function withSends(
  host: Host,
  desired: DesiredState,
  goals: readonly Goal[],
  tasks: readonly ImageTask[],
): Promise<readonly ImageTask[]> {
  if (!desired.send || desired.fetched) return tasks;
  const platformOf = await platformsOn(host);
  const rebuilds = ({ goal, action }: ImageTask): boolean =>
    action === "build" && Boolean(desired.rebuild || goal.workload.definition.pull_policy === "build");
  const settled = (name: string, goal: Goal): boolean =>
    name.includes("@") ||
    tasks.some((task) => task.name === name && rebuilds(task)) ||
    Boolean(goal.pinned || goal.count === 0 || isPassive(goal));
  const wanted = [
    ...goals.map((goal) => ({ goal, name: goal.workload.image })),
    ...tasks.filter(({ name, goal }) => name !== goal.workload.image),
  ].filter(({ name, goal }) => !settled(name, goal));
  const sends = await withLocalEngine(host.cli, (engine) =>
    Promise.all(
      wanted.map(async ({ goal, name }) => {
        const platform = platformOf(goal.workload);
        const [local, server] = await Promise.all([findImageFor(engine, name, platform), findImage(host.engine, name)]);
        const ours = isBuilt(name, goals);
        const follows = !/^(missing|if_not_present|never|build)$/.test(pullPolicyOf(goal, desired));
        const cause = follows || (server && goal.keepsImage) ? undefined : sendCause({ local, server, ours });
        return cause ? [newTask(goal, "send", name, cause)] : [];
      }),
    ),
  ).then((found) => found.flat());
  const rest = tasks
    .filter(({ name }) => !sends.some((send) => send.name === name))
    .map((task) => (task.action === "build" ? { ...task, cause: `${task.cause}; it is built here and sent` } : task));
  return [...rest, ...sends];
}
