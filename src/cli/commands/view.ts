import { type Command, Option } from "@commander-js/extra-typings";
import { ps } from "#commands/ps";
import { engineStatus, projectStatus } from "#commands/status";
import { processTable } from "#views/overview/processes";
import { engineText, projectText } from "#views/overview/text";
import { FORMAT, serviceNames } from "../options.ts";
import type { Define } from "../runner.ts";

export function addStatusCommands(program: Command, define: Define): void {
  define(
    program
      .command("status")
      .description("show the project at a glance, or outside one, every project on the engine")
      .option("-a, --all", "show every project on the engine")
      .addOption(FORMAT),
    "status -p shop",
    async (call) => {
      const overview = call.flags.all ? undefined : await projectStatus(call);
      if (overview) return call.show(overview, () => projectText(overview));
      const projects = await engineStatus(call);
      await call.show({ projects }, () => engineText(projects));
    },
  );
  define(
    program
      .command("ps [service...]")
      .description("list the project's replicas and one-off containers")
      .option("-q, --quiet", "only their IDs")
      // Stopped ones are listed anyway.
      .addOption(new Option("-a, --all").hideHelp())
      .addOption(FORMAT),
    "ps web",
    async (call) => {
      const items = await ps(call, serviceNames(call.words));
      await call.show({ items }, () =>
        call.flags.quiet ? items.map(({ id }) => id).join("\n") : processTable(items, { wide: true }),
      );
    },
  );
}
