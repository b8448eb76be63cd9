import { workloadKind } from "#kinds/all";
import type { ExposeFlags, ExposeResult } from "#kinds/kind";
import type { Summary } from "#model/events";
import type { Context } from "#session/context";
import { withProject } from "#session/find-project";
import { liveWorkload } from "#session/workloads";
import { locateFiles } from "#sources/compose/project";
import { applyObjects } from "./apply.ts";

export async function expose(context: Context, name: string, flags: ExposeFlags): Promise<Summary | ExposeResult> {
  // Beside a Compose file, and with no project named, it is that file's service.
  const inFiles = !flags.projectName && (await locateFiles(context.cli, flags)).files.length > 0;
  const workload = inFiles
    ? undefined
    : await withProject(context, flags, "reads", async ({ store }) => liveWorkload(store.history, name));
  return workloadKind(workload).expose(context, name, flags, applyObjects);
}
