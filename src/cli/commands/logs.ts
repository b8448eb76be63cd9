import { type Command, Option } from "@commander-js/extra-typings";
import { type LogOutput, logs } from "#commands/logs/logs";
import { parseLabelSelector } from "#sources/kubernetes/kubectl/selectors";
import type { Reporter } from "#views/reporter";
import { inert } from "#views/text";
import { duration, EXIT, wholeNumber } from "../options.ts";
import type { Define } from "../runner.ts";
import { podName, SELECTOR } from "../words.ts";
import { CONTAINER } from "./manifests.ts";

const PREVIOUS = new Option("--previous", "the last lines of the version that failed or was undone");

function outputTo(reporter: Reporter, flags: { logPrefix: boolean; timestamps?: boolean }): LogOutput {
  const safe = (text: string): string => reporter.concealer.foreign(inert(text));
  let width = 0;
  return {
    expect(names) {
      width = Math.max(width, ...names.map(({ length }) => length));
    },
    line(name, text, stamp) {
      const prefix = flags.logPrefix ? `${reporter.paint("cyan", `${inert(name).padEnd(width)} |`)} ` : "";
      reporter.data(`${prefix}${flags.timestamps && stamp ? `${stamp} ` : ""}${safe(text)}`);
    },
    plain: (text) => reporter.data(safe(text)),
    note: (text) => reporter.print(inert(text), process.stderr),
  };
}

export function addLogsCommand(program: Command, define: Define): void {
  define(
    program
      .command("logs [service...]")
      .description("print what the replicas of services, or one pod, have written")
      .addOption(CONTAINER)
      .addOption(new Option("--all-containers", "every container of each pod").conflicts("container"))
      .addOption(SELECTOR)
      // kubectl's flag for what holds anyway.
      .addOption(new Option("--prefix").hideHelp())
      .option("--follow", "keep printing, across rollouts; also -f")
      .option("--tail <lines>", "only the last lines of each replica", (text) =>
        ["-1", "all"].includes(text) ? 1e9 : wholeNumber(0, 1e9)(text),
      )
      .option("--since <duration>", "only what is newer than this", duration)
      .option("-t, --timestamps", "begin each line with its time")
      .option("--no-log-prefix", "leave the replicas' names out")
      .addOption(PREVIOUS.conflicts(["follow", "since", "timestamps", "container", "allContainers", "selector"])),
    "logs -f --tail 20 web worker",
    async (call) => {
      const { words, flags, reporter } = call;
      // With `| head`, following would go on for nobody.
      process.stdout.on("error", () => process.exit(EXIT.ok));
      const names = words.map((word) => podName(word));
      const labels = flags.selector === undefined ? undefined : parseLabelSelector(flags.selector);
      const whole = await logs(call, { names, labels, qualified: names[0] !== words[0] }, outputTo(reporter, flags));
      return whole ? EXIT.ok : EXIT.failed;
    },
  );
}
