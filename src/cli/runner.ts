// Runs one command, shows its result or its error, and sets the exit status.

import type { Command, OptionValues } from "commander";
import { stringify } from "yaml";
import type { Summary } from "#model/events";
import type { Context } from "#session/context";
import { messageOf, Problem } from "#util/errors";
import { Reporter } from "#views/reporter";
import { concealedSummary, summaryText } from "#views/summary";
import { createContext } from "./environment.ts";
import { EXIT } from "./exit.ts";
import type { Invocation } from "./plugin/invocation.ts";

export interface Call {
  readonly context: Context;
  readonly reporter: Reporter;
  readonly words: readonly string[];
  readonly flags: OptionValues;
  /** Prints the result, as data if that was asked for. */
  show(data: unknown, text: () => string): Promise<void>;
}

/** Resolves with the exit status, if that is not 0. */
export type Action = (call: Call) => Promise<number | undefined> | Promise<void>;

/** Gives a command its action, and the example that its help ends with. */
export type Define = (command: Command, example: string, action: Action) => void;

export const definer =
  (invocation: Invocation): Define =>
  (command, example, action) => {
    command.addHelpText("after", `\nExample:\n  docker orchestrate ${example}`).action(async () => {
      const flags = command.optsWithGlobals();
      const format = [flags.format, flags.output].find((value) => value === "json" || value === "yaml");
      const reporter = await Reporter.open(process, Boolean(format));
      const show = async (data: unknown, text: () => string): Promise<void> => {
        reporter.stop();
        if (format === "yaml")
          reporter.data(stringify(data, { version: "1.1", aliasDuplicateObjects: false }).trimEnd());
        else if (format || text()) reporter.data(format ? JSON.stringify(data, undefined, 2) : text());
      };
      const name = [command.parent?.parent && command.parent.name(), command.name()].filter(Boolean).join(" ");
      const changes = !flags.dryRun && command.options.some(({ long }) => long === "--dry-run");
      const context = createContext(invocation, reporter, name, changes);
      try {
        process.exitCode = (await action({ context, reporter, words: command.args, flags, show })) ?? EXIT.ok;
      } catch (thrown) {
        // Ctrl-C reaches our child processes too, and their failure is only its echo.
        const error =
          context.signal.aborted && !(thrown instanceof Problem && thrown.kind === "failed")
            ? context.signal.reason
            : thrown;
        const problem =
          error instanceof Problem
            ? error
            : new Problem(
                "failed",
                messageOf(error),
                invocation.dockerFlags.some((flag) => /^(-D|--debug)$/.test(flag)) ? (error as Error).stack : undefined,
              );
        // Who stops a command that only reads needs no word of it.
        if (changes || problem.kind !== "interrupted") reporter.error(problem.message, problem.hint);
        if (format === "json")
          await show(
            { result: problem.kind, error: reporter.concealer.own(problem.message), hint: problem.hint },
            () => "",
          );
        process.exitCode = EXIT[problem.kind];
      }
    });
  };

/** For a command that converges a project. */
export const changing =
  (run: (call: Call) => Promise<Summary | undefined>): Action =>
  async (call) => {
    const { reporter, flags } = call;
    const raw = await run(call);
    if (!raw) return EXIT.ok;
    const summary = concealedSummary(raw, reporter.concealer);
    await call.show(summary, () => summaryText(summary, reporter.paint));
    if (summary.result !== "dry-run") return EXIT[summary.result];
    const { services: steps, resources } = summary.plan;
    const changes =
      steps.some((step) => step.changed || step.condition || step.held) ||
      resources.some((step) => step.action === "replace");
    return flags.exitCode && changes ? EXIT.wouldChange : EXIT.ok;
  };
