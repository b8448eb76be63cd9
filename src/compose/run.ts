import { parse } from "yaml";
import { type DockerCli, type RunOptions, runDocker } from "../docker/cli.ts";
import type { ComposeModel } from "../model/definition.ts";
import { refusal } from "../model/errors.ts";
import { requireCompose } from "./version.ts";

/** A way to call `docker compose` on one model: its flags, and what it reads from standard input. */
export interface Compose {
  readonly cli: DockerCli;
  readonly flags: readonly string[];
  readonly input?: string;
}

export interface ComposeOutput {
  readonly stdout: string;
  readonly warnings: readonly string[];
}

const LOG_LINE = /^time="[^"]*" level=\w+ msg=("(?:[^"\\]|\\.)*")/;
const plainLines = (stderr: string): string[] =>
  stderr
    .split("\n")
    .filter(Boolean)
    .map((line) => LOG_LINE.exec(line)?.[1]?.slice(1, -1).replaceAll('\\"', '"') ?? line);

export async function runCompose(
  compose: Compose,
  args: readonly string[],
  options: RunOptions = {},
): Promise<ComposeOutput> {
  // The check costs a process, which a deploy with nothing to do is spared: that only reads the files.
  if (!args.includes("config")) await requireCompose(compose.cli);
  const { ok, stdout, stderr } = await runDocker(compose.cli, ["compose", ...compose.flags, ...args], {
    input: compose.input,
    ...options,
  });
  if (ok) return { stdout, warnings: plainLines(stderr) };
  await requireCompose(compose.cli);
  // Lines that were shown as they came are not repeated.
  const errors = plainLines(stderr.replace(/^time="[^"]*" level=warning .*$/gm, ""));
  throw refusal(`Compose: ${(options.onLine ? errors.slice(-1) : errors).join("\n")}`);
}

/** Compose doubles every `$` in what it prints. Only its YAML keeps `x-` keys below the top level. */
export const parseModel = (yaml: string): ComposeModel => parse(yaml.replaceAll("$$", "$"), { uniqueKeys: false });

/** Compose on a model of our making, whose values are final: nothing in it is interpolated. */
export function onModel(cli: DockerCli, model: ComposeModel, directory?: string): Compose {
  const json = JSON.stringify(model, (_, value) => (typeof value === "string" ? value.replaceAll("$", "$$$$") : value));
  // JSON is YAML, but for these characters.
  const input = json.replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  // Compose 2 wants a secret's value when it creates a container. We copy the real one in later.
  const secrets = Object.values(model.secrets ?? {}).flatMap(({ environment }) => environment ?? []);
  const standIns = Object.fromEntries(secrets.map((name) => [name, cli.env[name] || "unused"]));
  // The model holds only part of the project, so the rest would look orphaned.
  const env = { ...cli.env, ...standIns, COMPOSE_REMOVE_ORPHANS: "false", COMPOSE_IGNORE_ORPHANS: "true" };
  const place = directory ? ["--project-directory", directory] : [];
  return { cli: { ...cli, env }, flags: ["-p", model.name, ...place, "--env-file", "/dev/null", "-f", "-"], input };
}
