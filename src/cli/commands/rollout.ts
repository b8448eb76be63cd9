import { type Command, Option } from "@commander-js/extra-typings";
import { history } from "#commands/rollout/history";
import { pause } from "#commands/rollout/pause";
import { restart } from "#commands/rollout/restart";
import { resume } from "#commands/rollout/resume";
import { status } from "#commands/rollout/status";
import { undo } from "#commands/rollout/undo";
import { historyText } from "#views/history";
import { statusText } from "#views/status";
import {
  duration,
  EXIT,
  FORMAT,
  group,
  MESSAGE,
  oneService,
  optionalService,
  revisionNumber,
  serviceNames,
} from "../options.ts";
import { changeDefiner, type Define } from "../runner.ts";

export function addRolloutCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  const rollout = group(program, "rollout", "follow, pause or undo a service's rollouts", "rollout undo web");
  const command = (name: string, argument: "<service>" | "[service]", description: string): Command<unknown[]> =>
    rollout
      .command(`${name} ${argument.replace("service", "service...")}`)
      .usage(`[options] ${argument}`)
      .description(description);

  define(
    command("history", "<service>", "list a service's revisions")
      .option("--revision <number>", "show how one revision differs from the one before", revisionNumber)
      .option("--show-secrets", "show the values of variables and configs in the diff")
      .addOption(FORMAT),
    "rollout history web --revision 2",
    async (call) => {
      const view = await history(call, oneService(call.words));
      await call.show(view, () => historyText(view, call.reporter.paint));
    },
  );
  defineChange(
    command("undo", "[service]", "go back to the last revision that worked; with no service, undo the last deploy")
      .option("--to-revision <number>", "the revision to go back to", revisionNumber)
      .addOption(MESSAGE),
    "rollout undo web --to-revision 3",
    (call) => undo(call, optionalService(call.words)),
  );
  define(
    command("status", "[service]", "follow a rollout; exit with 0 only when it is complete")
      .option("--timeout <duration>", "give up after this long", duration)
      .addOption(new Option("-w, --watch [boolean]", "--watch=false reports once").choices(["true", "false"]))
      .addOption(FORMAT),
    "rollout status web --timeout 5m",
    async (call) => {
      const view = await status(call, optionalService(call.words), call.flags.watch !== "false");
      await call.show(view, () => statusText(view));
      return view.complete ? EXIT.ok : EXIT.failed;
    },
  );
  define(
    command("pause", "<service>", "record a service's changes without rolling them out"),
    "rollout pause web",
    (call) => pause(call, oneService(call.words)),
  );
  defineChange(
    command("resume", "[service]", "end a pause, and roll the latest change out"),
    "rollout resume web",
    (call) => resume(call, optionalService(call.words)),
  );
  defineChange(
    command("restart", "<service>", "replace a service's containers with new ones of the same revision").addOption(
      MESSAGE,
    ),
    "rollout restart web",
    (call) => restart(call, serviceNames(call.words)),
  );
}
