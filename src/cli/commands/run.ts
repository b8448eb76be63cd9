import { type Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { run } from "#commands/run";
import { refusal } from "#util";
import { oneService } from "../options.ts";
import type { Define } from "../runner.ts";

/** A name alone passes this process's value on, as with `docker run`. */
function collectVariable(text: string, earlier: readonly string[] = []): string[] {
  if (!/^[^=\s]+(=|$)/.test(text)) throw new InvalidArgumentError("It must be NAME=VALUE or NAME.");
  if (text.includes("=")) return [...earlier, text];
  return process.env[text] === undefined ? [...earlier] : [...earlier, `${text}=${process.env[text]}`];
}

export function addRunCommand(program: Command, define: Define): void {
  define(
    program
      .command("run <service> [command...]")
      .usage("[options] <service> [-- <command...>]")
      .description("run a one-off container of the revision that serves")
      .option("-e, --env <name=value>", "set a variable; may be repeated", collectVariable)
      .option("-u, --user <user>", "run as this user")
      .option("-w, --workdir <path>", "run in this folder")
      .option("--entrypoint <program>", "run this program in place of the service's entrypoint")
      .option("-T, --no-tty", "give it no terminal, even if there is one")
      .option("--read-only-data", "mount the service's volumes and folders read-only")
      .option("-y, --yes", "accept being a second writer of data that one container has to itself")
      // Habits from `docker run`, all of which hold anyway.
      .addOption(new Option("--rm").hideHelp())
      .addOption(new Option("-i, --interactive").hideHelp())
      .addOption(new Option("-t").hideHelp()),
    "run web -- bin/rails console",
    (call) => {
      const { words, flags, typed } = call;
      const command = typed.includes("--") ? typed.slice(typed.indexOf("--") + 1) : [];
      const named = words.slice(0, words.length - command.length);
      // Without it, a flag of the command such as -f or -y would be taken for one of ours.
      if (named.length !== 1)
        throw refusal(
          "Name one service, and put -- before the command.",
          "For example: docker orchestrate run web -- ls -l",
        );
      const tty = Boolean(flags.tty && process.stdin.isTTY && process.stdout.isTTY);
      // Other commands outlast their terminal.
      if (tty) process.once("SIGHUP", () => process.emit("SIGTERM"));
      return run(call, oneService(named), {
        command,
        entrypoint: flags.entrypoint,
        variables: flags.env ?? [],
        user: flags.user,
        workdir: flags.workdir,
        tty,
        readOnlyData: Boolean(flags.readOnlyData),
      });
    },
  );
}
