import { type Command, InvalidArgumentError, Option } from "commander";
import { refusal } from "../model/errors.ts";
import { colouredDiff, inert } from "../report/text.ts";
import { formatOption, oneService, targetOption } from "./options.ts";
import type { Define } from "./runner.ts";

interface Port {
  readonly target: number;
  readonly published?: string;
}

function collectPort(text: string, earlier: readonly Port[] = []): Port[] {
  const [, published, target, protocol = "tcp"] = /^(?:(\d+):)?(\d+)(?:\/(\w+))?$/.exec(text) ?? [];
  if (protocol.toLowerCase() !== "tcp") throw new InvalidArgumentError("A gateway carries only TCP and HTTP, not UDP.");
  if (![published ?? "1", target].every((port) => Number(port) >= 1 && Number(port) <= 65535)) {
    throw new InvalidArgumentError("It must be TARGET or HOST:TARGET, with ports from 1 to 65535.");
  }
  return [...earlier, { target: Number(target), published }];
}

export function addExposeCommand(program: Command, define: Define): void {
  define(
    program
      .command("expose <service...>")
      .usage("[options] <service>")
      .description("put a gateway in front of a service, so that deploys lose no request")
      .option("--port <[host:]target>", "a port that the service does not publish; may be repeated", collectPort)
      .addOption(new Option("--http", "the ports speak HTTP").conflicts("tcp"))
      .option("--tcp", "carry the ports as plain TCP")
      .option("--image <image>", "the HAProxy image of the gateway")
      .option("--dry-run", "show the edit and write nothing")
      .addOption(targetOption())
      .addOption(formatOption()),
    "expose web --http",
    async ({ context, words, flags, show, reporter }) => {
      const service = oneService(words);
      const result = await (await import("../commands/expose.ts")).expose(context, service, flags);
      if (result.kind === "already-exposed")
        return show(result, () => inert(`${service} is already behind ${result.gateway}. Nothing was changed.`));
      if (result.kind === "by-hand") {
        if (flags.format !== "json")
          reporter.data(inert([result.paste, ...result.notes.map((note) => `# ${note}`)].join("\n")));
        throw refusal(
          `${result.reason} Nothing was changed.`,
          flags.format === "json" ? result.paste : "Make the edit by hand, as printed above.",
        );
      }
      const closing = flags.dryRun
        ? "Dry run: nothing was changed."
        : "No container was changed. `docker orchestrate deploy` starts the gateway.";
      const { diff, notes, files } = result;
      return show({ kind: "edit", files: files.map(({ path }) => path), diff, notes }, () =>
        [colouredDiff(diff, reporter.paint), "", ...notes.map(inert), closing].join("\n"),
      );
    },
  );
}
