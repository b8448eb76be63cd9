// Flags and arguments that several commands share.

import { type Command, InvalidArgumentError, Option } from "commander";
import { serviceWorkloadName } from "#model/pod";
import { MOST_REPLICAS } from "#sources/compose/settings";
import { parseDuration } from "#util/duration";
import { refusal } from "#util/errors";
import { kindOf } from "./kinds.ts";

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
const collectList = (value: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...value.split(",").map((item) => item.trim()),
];

/** They are the program's own, so that they can stand before the command, as in Compose, or after it. */
export function addProjectOptions(command: Command): Command {
  return command
    .option("-f, --file <file>", "Compose file, or manifests for apply, create and delete; may be repeated", collect)
    .option("-p, --project-name <name>", "project name")
    .option("--project-directory <path>", "working directory of the project")
    .option("--env-file <file>", "file of variables to interpolate; may be repeated", collect)
    .option("--profile <names>", "profiles to enable; may be repeated, or a comma list", collectList);
}

export const formatOption = (): Option =>
  new Option("--format <format>", "json prints one document, and progress on standard error").choices(["text", "json"]);

export function addChangeOptions(command: Command): Command {
  return command
    .option("--dry-run", "print the plan and change nothing")
    .option("-y, --yes", "accept a risk to a service's data without being asked")
    .option("--parallel <count>", "services to deploy side by side (default: 4)", wholeNumber(1))
    .option("--lock-timeout <duration>", "how long to wait for another deploy (default: 10m)", duration)
    .addOption(formatOption());
}

export const targetOption = (): Option =>
  new Option("--target <target>", "where the project runs; it is remembered").choices(["host", "swarm"]);

export const messageOption = (): Option => new Option("-m, --message <text>", "the cause to record in history");

/** A service may be written `web`, `deployment web` or `deployment/web`. */
export function serviceNames(words: readonly string[]): string[] {
  // It comes from an unset variable, and must not stand for the whole project.
  if (words.includes("")) throw refusal("A service's name is empty.");
  const rest = words.length > 1 && kindOf(words[0] ?? "") === "deployments" ? words.slice(1) : words;
  return rest.map((word) => {
    const [kind = "", name] = word.split(/\/(.*)/s);
    return name !== undefined && kindOf(kind) === "deployments" ? name : word;
  });
}

export function optionalService(words: readonly string[]): string | undefined {
  const [name, ...more] = serviceNames(words);
  if (more.length > 0) throw refusal(`Name one service, not ${[name, ...more].join(", ")}.`);
  return name;
}

export const oneService = (words: readonly string[]): string => optionalService(words) ?? "";

/** `edit` also takes a Kubernetes Service. */
export function editedName(words: readonly string[]): string {
  const [kind = "", name, ...more] = words.flatMap((word) => word.split("/"));
  return name && more.length === 0 && kindOf(kind) === "services" ? serviceWorkloadName(name) : oneService(words);
}
