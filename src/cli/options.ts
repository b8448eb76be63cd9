// Flags and arguments that several commands share.

import { type Command, type CommandUnknownOpts, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { kindOf } from "#kinds/all";
import { DEPLOYMENT } from "#kinds/workloads/deployment";
import { MOST_REPLICAS } from "#model";
import { parseDuration, refusal } from "#util";

export const wholeNumber =
  (least: number, most: number = MOST_REPLICAS) =>
  (text: string): number => {
    if (!/^\d+$/.test(text) || Number(text) < least || Number(text) > most) {
      throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
    }
    return Number(text);
  };

export const revisionNumber = wholeNumber(0, 1e9);

export function duration(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError("It must be a duration such as 30s or 5m.");
  return ms;
}

export const collect = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];
export const collectList = (value: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...value.split(",").map((item) => item.trim()),
];

/** These belong to the program, so that they can come before the command, as in Compose, or after it. */
export function addProjectOptions(command: Command): void {
  command
    .option("-f, --file <file>", "Compose file, or manifests for the commands of kubectl; may be repeated", collect)
    .option("-p, --project-name <name>", "project name")
    .option("--project-directory <path>", "working directory of the project")
    .option("--env-file <file>", "file of variables to interpolate; may be repeated", collect)
    .option("--profile <names>", "profiles to enable; may be repeated, or a comma list", collectList);
}

export const FORMAT = new Option(
  "--format <format>",
  "json prints one document, and progress on standard error",
).choices(["text", "json"]);

export function addChangeOptions(command: CommandUnknownOpts): void {
  command
    .option("--dry-run", "print the plan and change nothing")
    .option("-y, --yes", "accept a risk to a service's data without being asked")
    .option("--parallel <count>", "services to deploy side by side (default: 4)", wholeNumber(1))
    .option("--lock-timeout <duration>", "how long to wait for another deploy (default: 10m)", duration)
    .addOption(FORMAT);
}

export const TARGET = new Option("--target <target>", "where the project runs; it is remembered").choices([
  "host",
  "swarm",
]);

export const MESSAGE = new Option("-m, --message <text>", "the cause to record in history");

/** A service may be written `web`, `deployment web` or `deployment/web`. */
export function serviceNames(words: readonly string[]): string[] {
  // An empty name comes from an unset variable, and must not mean the whole project.
  if (words.includes("")) throw refusal("A service's name is empty.");
  const rest = words.length > 1 && kindOf(words[0] ?? "") === DEPLOYMENT ? words.slice(1) : words;
  return rest.map((word) => {
    const [kind = "", name] = word.split(/\/(.*)/s);
    return name !== undefined && kindOf(kind) === DEPLOYMENT ? name : word;
  });
}

export function oneService(words: readonly string[]): string {
  const [name = "", ...more] = serviceNames(words);
  if (more.length > 0) throw refusal(`Name one service, not ${[name, ...more].join(", ")}.`);
  return name;
}

export const exampleText = (example: string): string => `\nExample:\n  docker orchestrate ${example}`;

/** A command that only has subcommands. */
export const group = (program: Command<unknown[]>, name: string, description: string, example: string): Command =>
  program.command(name).description(description).addHelpText("after", exampleText(example));

export const EXIT = { ok: 0, failed: 1, refused: 2, wouldChange: 3, locked: 4, interrupted: 130 } as const;

const CANARY = new Option(
  "--canary <percent>",
  "give the new version this share of requests beside the old, then pause; 0 is a preview",
)
  .argParser((text) => wholeNumber(0, 100)(text.replace(/%$/, "")))
  .conflicts("pauseAfter");

/** Each command that replaces replicas has a trial. Those that bring a new version can take a longer look too. */
const ROLLS = ["undo", "rollback", "restart"];
const BRINGS_VERSION = ["deploy", "apply", "edit", "image", "env", "patch", "resume"];

export function addAnalysisOptions(command: CommandUnknownOpts): void {
  if ([...ROLLS, ...BRINGS_VERSION].includes(command.name()))
    command.option("--no-trial", "do not have real requests judge the new replicas");
  if (!BRINGS_VERSION.includes(command.name())) return;
  command
    .addOption(CANARY)
    .option("--verify <duration>", "keep the old containers and go on judging for this long", duration)
    .option("--retry-on-old", "have the old version answer a GET or HEAD that the new one fails");
}
