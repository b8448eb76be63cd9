import { type Command, Option } from "@commander-js/extra-typings";
import { history, projectHistory } from "#commands/rollout/history";
import { pause } from "#commands/rollout/pause";
import { restart } from "#commands/rollout/restart";
import { resume } from "#commands/rollout/resume";
import { status } from "#commands/rollout/status";
import { undo } from "#commands/rollout/undo";
import { refusal } from "#util";
import { historyText, projectHistoryText } from "#views/history";
import { statusText } from "#views/status";
import { duration, EXIT, FORMAT, group, MESSAGE, revisionNumber } from "../options.ts";
import { changeDefiner, type Define } from "../runner.ts";
import { KUSTOMIZE, RECURSIVE, SELECTOR } from "../words.ts";
import { oneWorkload, optionalWorkload, workloadsOf } from "../workload-words.ts";

const UNDO = "go back to the last revision that worked; with no service, undo the last deploy";

const commandsOf =
  (parent: Command) =>
  (name: string, argument: "<service>" | "[service]", description: string): Command<unknown[]> =>
    parent.command(`${name} [service...]`).usage(`[options] ${argument}`).description(description);

const picking = (command: Command<unknown[]>) => command.addOption(SELECTOR).addOption(KUSTOMIZE).addOption(RECURSIVE);

function addHistory(command: Command<unknown[]>, example: string, define: Define): void {
  define(
    command
      .option("--revision <number>", "show how one revision differs from the one before", revisionNumber)
      .option("--show-secrets", "show the values of variables and configs in the diff")
      .addOption(FORMAT),
    example,
    async (call) => {
      const [context, service] = await optionalWorkload(call);
      if (service === undefined) {
        const services = await projectHistory(call);
        return call.show({ services }, () => projectHistoryText(services));
      }
      const view = await history(context, service);
      await call.show(view, () => historyText(view, call.reporter.paint));
    },
  );
}

function addUndo(command: Command<unknown[]>, example: string, define: Define): void {
  changeDefiner(define)(
    command.option("--to-revision <number>", "the revision to go back to", revisionNumber).addOption(MESSAGE),
    example,
    async (call) => undo(...(await optionalWorkload(call))),
  );
}

export function addRolloutCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  const rollout = group(program, "rollout", "follow, pause or undo a service's rollouts", "rollout undo web");
  const command = commandsOf(rollout);
  const short = commandsOf(program);
  addHistory(short("history", "[service]", "list the revisions of a service, or of all"), "history web", define);
  addUndo(short("rollback", "[service]", UNDO), "rollback", define);

  addHistory(command("history", "<service>", "list a service's revisions"), "rollout history web --revision 2", define);
  addUndo(command("undo", "[service]", UNDO), "rollout undo web --to-revision 3", define);
  define(
    picking(command("status", "[service]", "follow a rollout; exit with 0 only when it is complete"))
      .option("--timeout <duration>", "give up after this long", duration)
      .addOption(new Option("-w, --watch [boolean]", "--watch=false reports once").choices(["true", "false"]))
      .addOption(FORMAT),
    "rollout status web --timeout 5m",
    async (call) => {
      const view = await status(...(await workloadsOf(call, true)), call.flags.watch !== "false");
      await call.show(view, () => statusText(view));
      return view.complete ? EXIT.ok : EXIT.failed;
    },
  );
  define(
    command("pause", "<service>", "record a service's changes without rolling them out"),
    "rollout pause web",
    async (call) => pause(...(await oneWorkload(call))),
  );
  defineChange(
    command("resume", "[service]", "end a pause, and roll the latest change out"),
    "rollout resume web",
    async (call) => resume(...(await optionalWorkload(call))),
  );
  defineChange(
    picking(
      command("restart", "<service>", "replace a service's containers with new ones of the same revision"),
    ).addOption(MESSAGE),
    "rollout restart web",
    async (call) => {
      const [context, names] = await workloadsOf(call, true);
      if (names.length === 0) throw refusal("Name the services to restart.", "`rollout restart deployment` takes all.");
      return restart(context, names);
    },
  );
}
