import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import type { DockerCli } from "#docker";
import type { ComposeModel, Origin } from "#model";
import { hider, variableSecrets } from "#secrets/sensitive";
import { Problem, refusal, unique } from "#util";
import type { EnvironmentFlags, Variables } from "./environment.ts";
import { allVariables, envFileValues, environmentFlags, includedVariables, plainText } from "./environment.ts";
import { type Compose, readModel, repeat, runCompose } from "./run.ts";

/** The flags that we share with `docker compose`. */
export interface ProjectFlags extends EnvironmentFlags {
  readonly file?: readonly string[];
  readonly projectName?: string;
  readonly profile?: readonly string[];
}

/** The user's files, as Compose reads them. */
export interface Project {
  readonly compose: Compose;
  readonly flags: ProjectFlags;
  readonly model: ComposeModel;
  readonly origin: Origin;
  readonly warnings: readonly string[];
  /** The values of the sensitive variables that Compose could interpolate. */
  readonly sensitive: readonly string[];
  /** The values of its env files, under any name. */
  readonly fromEnvFiles: readonly string[];
}

const DEFAULT_FILES = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_FILES = [
  "compose.override.yml",
  "compose.override.yaml",
  "docker-compose.override.yml",
  "docker-compose.override.yaml",
];

/** `named` services are loaded whatever their profiles, as Compose does. `input` is for `-f -`. */
export async function loadProject(
  cli: DockerCli,
  flags: ProjectFlags,
  named: readonly string[] = [],
  input?: string,
): Promise<Project> {
  const compose: Compose = {
    cli,
    input,
    flags: [
      ...repeat("--file", flags.file),
      ...repeat("--project-name", [flags.projectName]),
      ...repeat("--profile", flags.profile),
      ...environmentFlags(flags),
    ],
  };
  const environment = readEnvironment(cli, flags);
  const [{ model: read, warnings }, { origin, sensitive, fromEnvFiles }] = await Promise.all([
    readModel(compose).catch(async (error) => {
      if (!(error instanceof Problem)) throw error;
      throw new Problem(error.kind, hider((await environment).sensitive)(error.message), error.hint);
    }),
    environment,
  ]);
  let model = read;
  const fragments = await secretFragments(warnings, origin);
  const absent = named.filter((name) => !Object.hasOwn(model.services ?? {}, name));
  if (absent.length > 0) {
    const known = await allServices(compose);
    const unknown = absent.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw refusal(`No service is named ${unknown}.`, `The project has: ${known.join(", ")}.`);
    const { model: more } = await readModel(compose, absent);
    const sections = ["services", "networks", "volumes", "configs", "secrets"] as const;
    model = { ...model, ...Object.fromEntries(sections.map((key) => [key, { ...more[key], ...model[key] }])) };
  }
  model = { ...model, services: model.services ?? {} };
  return {
    compose,
    flags,
    model,
    origin,
    warnings: unique(warnings),
    sensitive: [...sensitive, ...fragments],
    fromEnvFiles,
  };
}

/** It runs while the model is read. The variables and the search for the files mostly share one Compose process. */
async function readEnvironment(
  cli: DockerCli,
  flags: ProjectFlags,
): Promise<Pick<Project, "origin" | "sensitive" | "fromEnvFiles">> {
  const here = allVariables(cli, flags);
  const origin = await locateFiles(cli, flags, here);
  const elsewhere = !flags.projectDirectory && !flags.envFile?.length && origin.directory !== cli.cwd;
  const all = await Promise.all([
    here,
    elsewhere ? allVariables(cli, { projectDirectory: origin.directory }) : [],
    includedVariables(cli, origin.files),
  ]);
  return {
    origin,
    sensitive: all.flat().flatMap((each) => variableSecrets(each)),
    fromEnvFiles: all.flat().flatMap((each) => envFileValues(cli, each)),
  };
}

/** Compose takes what follows a `$` in a password for a variable, and names it in a warning. */
async function secretFragments(warnings: readonly string[], { files }: Origin): Promise<string[]> {
  const names = warnings
    .flatMap((warning) => /^The "(\w+)" variable is not set/.exec(warning)?.[1] ?? [])
    .filter((name) => !/^[A-Z]+(_[A-Z\d]+)*$/.test(name));
  if (names.length === 0) return [];
  const texts = await Promise.all(files.map((file) => plainText(file)));
  const shown = hider([])(texts.join("\n"));
  return names.filter((name) => !shown.includes(name));
}

export async function listInAllProfiles(compose: Compose, what: "--services" | "--images"): Promise<string[]> {
  const { stdout } = await runCompose(compose, ["--profile=*", "config", "--no-consistency", what]);
  return stdout.split("\n").filter(Boolean);
}

export const allServices = async (compose: Compose): Promise<string[]> =>
  (await listInAllProfiles(compose, "--services")).sort();

/** The model before interpolation, which alone keeps a stated `0s`. Some valid files cannot be read that way. */
export const uninterpolated = ({ compose }: Project): Promise<ComposeModel | undefined> =>
  runCompose(compose, ["config", "--no-interpolate", "--format=json"]).then(
    ({ stdout }) => JSON.parse(stdout),
    () => undefined,
  );

/** Which files Compose reads. It has no command that tells, so this follows its rules. */
export async function locateFiles(cli: DockerCli, flags: ProjectFlags, known?: Promise<Variables>): Promise<Origin> {
  const absolute = (path: string): string =>
    path === "-" || /^\w+:\/\/|^git@/.test(path) ? path : resolve(cli.cwd, path);
  let files = flags.file?.map(absolute) ?? [];
  if (files.length === 0) {
    const set = await (known ?? allVariables(cli, flags));
    files =
      set.COMPOSE_FILE?.split(set.COMPOSE_PATH_SEPARATOR || delimiter).map(absolute) ??
      discover(absolute(flags.projectDirectory ?? "."));
  }
  const first = files.find((file) => file.startsWith("/"));
  return {
    directory: flags.projectDirectory ? absolute(flags.projectDirectory) : first ? dirname(first) : cli.cwd,
    files,
    envFiles: (flags.envFile ?? cli.env.COMPOSE_ENV_FILES?.split(",") ?? []).map(absolute),
  };
}

function discover(directory: string): string[] {
  const first = (names: readonly string[]): string[] =>
    names
      .map((name) => join(directory, name))
      .filter(existsSync)
      .slice(0, 1);
  if (first(DEFAULT_FILES).length > 0) return [...first(DEFAULT_FILES), ...first(OVERRIDE_FILES)];
  return dirname(directory) === directory ? [] : discover(dirname(directory));
}
