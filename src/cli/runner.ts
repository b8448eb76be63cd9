// Runs one command, shows its result or its error, and sets the exit status.

import type { Command, OptionValues } from "@commander-js/extra-typings";
import { changesEdge, type Summary } from "#model";
import type { ChangeFlags, Context } from "#session";
import { failure, isProblem, messageOf, Problem } from "#util";
import { Reporter } from "#views/reporter";
import { concealedSummary, summaryText } from "#views/summary";
import { yamlText } from "#views/text";
import { createContext } from "./environment.ts";
import { addAnalysisOptions, addChangeOptions, EXIT, exampleText } from "./options.ts";
import type { Invocation } from "./plugin/invocation.ts";

/** The flags that every command may have, beside its own. */
type CommonFlags = ChangeFlags & { readonly format?: string; readonly output?: string; readonly exitCode?: boolean };

export interface CommandCall<Flags = unknown> extends Context<Flags & CommonFlags> {
  readonly reporter: Reporter;
  readonly words: readonly string[];

  /** Prints the result, as data if that was asked for. */
  show(data: unknown, text: () => string): Promise<void>;
}

/** Resolves with the exit status, if that is not 0. */
export type CommandAction<Flags> = (call: CommandCall<Flags>) => Promise<number | undefined> | Promise<void>;

/** Gives a command its action, and the example that its help ends with. */
export type Define = <Flags extends OptionValues>(
  command: Command<unknown[], Flags>,
  example: string,
  action: CommandAction<Flags>,
) => void;

function problemOf(thrown: unknown, signal: AbortSignal, { dockerFlags }: Invocation): Problem {
  // Ctrl-C reaches our child processes too, so report the interruption and not their failure.
  const error = signal.aborted && !isProblem(thrown, "failed") ? signal.reason : thrown;
  if (error instanceof Problem) return error;
  return failure(messageOf(error), dockerFlags.some((flag) => /^(-D|--debug)$/.test(flag)) ? error.stack : undefined);
}

export const definer =
  (invocation: Invocation): Define =>
  (command, example, action) => {
    command.addHelpText("after", exampleText(example)).action(async () => {
      const common: CommonFlags = command.optsWithGlobals();
      const flags = { ...common, ...command.opts() };
      const format = [flags.format, flags.output].find((value) => value === "json" || value === "yaml");
      const reporter = await Reporter.open(process, Boolean(format));
      const show = async (data: unknown, text: () => string): Promise<void> => {
        reporter.stop();
        if (format === "yaml") reporter.data(yamlText(data).trimEnd());
        else if (format || text()) reporter.data(format ? JSON.stringify(data, undefined, 2) : text());
      };
      const name = [command.parent?.parent && command.parent.name(), command.name()].filter(Boolean).join(" ");
      const changes = !flags.dryRun && command.options.some(({ long }) => long === "--dry-run");
      const context = createContext(invocation, reporter, name, changes);
      try {
        process.exitCode = (await action({ ...context, reporter, words: command.args, flags, show })) ?? EXIT.ok;
      } catch (thrown) {
        const { kind, message, hint } = problemOf(thrown, context.signal, invocation);
        // Interrupting a command that only reads needs no message.
        if (changes || kind !== "interrupted") reporter.error(message, hint);
        if (format === "json") await show({ result: kind, error: reporter.concealer.own(message), hint }, () => "");
        process.exitCode = EXIT[kind];
      }
    });
  };

/** Shows how a command that converges a project went. Resolves with the exit status. */
export async function showSummary({ reporter, flags, show }: CommandCall, raw: Summary | undefined): Promise<number> {
  if (!raw) return EXIT.ok;
  const summary = concealedSummary(raw, reporter.concealer);
  const dry = summary.result === "dry-run";
  if (summary.objects && flags.format !== "json" && (dry || summary.result === "ok")) {
    reporter.stop();
    for (const { object, result } of summary.objects) reporter.print(`${object} ${result}${dry ? " (dry run)" : ""}`);
    if (!dry && summary.services.every(({ state }) => state === "unchanged")) return EXIT.ok;
  }
  await show(summary, () => summaryText(summary, reporter.paint));
  if (summary.result !== "dry-run") return EXIT[summary.result];
  const { services, resources } = summary.plan;
  const changes =
    services.some((step) => step.changed || step.condition || step.held) ||
    resources.some((step) => step.action === "replace") ||
    changesEdge(summary.plan);
  return flags.exitCode && changes ? EXIT.wouldChange : EXIT.ok;
}

/** Defines a command that converges a project, with the flags that all of those have. */
export const changeDefiner =
  (define: Define) =>
  <Flags extends OptionValues>(
    command: Command<unknown[], Flags>,
    example: string,
    run: (call: CommandCall<Flags>) => Promise<Summary | undefined>,
  ): void => {
    addAnalysisOptions(command);
    addChangeOptions(command);
    define(command, example, async (call) => showSummary(call, await run(call)));
  };
