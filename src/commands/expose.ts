import { workloadKind } from "#kinds/all";
import type { ExposeFlags, ExposeResult } from "#kinds/kind";
import { liveWorkload, type Summary } from "#model";
import { type Context, withProject } from "#session";
import { locateFiles } from "#sources/compose/project";
import { applyObjects } from "./manifests/apply.ts";

export async function expose(context: Context<ExposeFlags>, name: string): Promise<Summary | ExposeResult> {
  // Beside a Compose file, and with no project named, it is that file's service.
  const inFiles = !context.flags.projectName && (await locateFiles(context.cli, context.flags)).files.length > 0;
  const workload = inFiles
    ? undefined
    : await withProject(context, "reads", async ({ store }) => liveWorkload(store.history, name));
  return workloadKind(workload).expose(context, name, applyObjects);
}
