import { type Command, Option } from "@commander-js/extra-typings";
import { deploy } from "#commands/deploy";
import { down } from "#commands/down";
import { edit } from "#commands/manifests/edit";
import { prune } from "#commands/prune";
import { scale } from "#commands/scale";
import { messageOf, refusal } from "#util";
import { FORMAT, group, MESSAGE, serviceNames, TARGET, wholeNumber } from "../options.ts";
import { changeDefiner, type Define } from "../runner.ts";
import { oneWorkload, workloadsOf } from "../workload-words.ts";

function countsIn(words: readonly string[], replicas: number | undefined): Map<string, number> {
  return new Map(
    words.map((word) => {
      const [service = "", text = replicas?.toString()] = word.split(/=(.*)/s);
      if (text === undefined)
        throw refusal(`How many replicas should ${service} have?`, `Write ${service}=3, or add --replicas 3.`);
      try {
        return [service, wholeNumber(0)(text)];
      } catch (error) {
        throw refusal(`Service ${service} cannot have "${text}" replicas. ${messageOf(error)}`);
      }
    }),
  );
}

export function addDeployCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  defineChange(
    program
      .command("deploy [service...]")
      .description("roll the project's files out, service by service")
      .option("--replicas <count>", "replicas of the named services, for this run", wholeNumber(0))
      .option("--force", "replace containers even if nothing has changed")
      .option("--build", "build images first")
      .option("--send", "bring images and the project's files from this machine, with no registry")
      .option("-V, --renew-anon-volumes", "give new containers new anonymous volumes; the old ones are kept")
      .addOption(new Option("--pull <policy>", "when to pull images").choices(["always", "missing", "never"]))
      .option("--no-deps", "leave out the one-shots that the named services wait for")
      .option("--remove-orphans", "also remove services that were deployed from other files")
      .option("--pause-after <count>", "replace this many replicas, then pause", wholeNumber(1))
      .option("--skip-databases", "leave services with a well-known database image alone")
      .option("--prune-images", "after a success, remove built images that nothing needs")
      .option("--container-name-template <template>", "Go template over .ProjectName, .ServiceName and .InstanceID")
      .addOption(MESSAGE)
      .addOption(TARGET)
      .addOption(
        new Option("--exit-code", "a dry run that exits with 3 if anything would change").implies({ dryRun: true }),
      ),
    'deploy web -m "faster search"',
    (call) => deploy(call, serviceNames(call.words)),
  );
  defineChange(
    program
      .command("scale [service...]")
      .description("set how many replicas services have")
      .option("--replicas <count>", "the count for every service named without one", wholeNumber(0)),
    "scale web=3 worker=2",
    async (call) => {
      const [context, names] = await workloadsOf(call);
      if (names.length === 0) throw refusal("Name the services to scale.");
      return scale(context, countsIn(names, call.flags.replicas));
    },
  );
  defineChange(
    program
      .command("edit <service...>")
      .usage("[options] <service>")
      .description("edit a service's live configuration in $EDITOR, and roll it out")
      .addOption(MESSAGE),
    "edit web",
    async (call) => edit(...(await oneWorkload(call))),
  );
}

export function addRemovalCommands(program: Command, define: Define): void {
  changeDefiner(define)(
    program
      .command("down")
      .description("remove the project's containers, networks and history, but none of your volumes"),
    "down -p shop",
    (call) => down(call),
  );
  define(
    group(program, "image", "manage the project's images", "image prune")
      .command("prune")
      .description("remove built images that no file, container or kept revision needs")
      .option("--dry-run", "only list them")
      .addOption(FORMAT),
    "image prune --dry-run",
    async (call) => call.show({ images: await prune(call) }, () => ""),
  );
  define(program.command("cron [argument...]", { hidden: true }).allowUnknownOption(), "deploy", async () => {
    throw refusal(
      "docker orchestrate has no cron command: it does not run schedules.",
      "Call `docker orchestrate run SERVICE` or `docker compose run --rm SERVICE` from cron or a systemd timer.",
    );
  });
}
