import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import type { DockerCli } from "../docker/cli.ts";
import { mapValues } from "../model/data.ts";
import type { ComposeModel } from "../model/definition.ts";
import { refusal } from "../model/errors.ts";
import type { Origin } from "../model/workload.ts";
import { type Compose, readModel, runCompose } from "./run.ts";

/** The flags that we share with `docker compose`. */
export interface ProjectFlags {
  readonly file?: readonly string[];
  readonly projectName?: string;
  readonly projectDirectory?: string;
  readonly envFile?: readonly string[];
  readonly profile?: readonly string[];
}

/** The user's files, as Compose reads them. */
export interface Project {
  readonly compose: Compose;
  readonly flags: ProjectFlags;
  readonly model: ComposeModel;
  readonly origin: Origin;
  readonly warnings: readonly string[];
}

const DEFAULT_FILES = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_FILES = [
  "compose.override.yml",
  "compose.override.yaml",
  "docker-compose.override.yml",
  "docker-compose.override.yaml",
];

const repeat = (flag: string, values: readonly (string | undefined)[] = []): string[] =>
  values.flatMap((value) => (value === undefined ? [] : `${flag}=${value}`));

const environmentFlags = (flags: ProjectFlags): string[] => [
  ...repeat("--project-directory", [flags.projectDirectory]),
  ...repeat("--env-file", flags.envFile),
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
  const [{ model: read, warnings }, origin] = await Promise.all([readModel(compose), locate(cli, flags)]);
  let model = read;
  const project = { compose, flags, origin, warnings };
  const absent = named.filter((name) => !Object.hasOwn(model.services ?? {}, name));
  if (absent.length > 0) {
    const known = await allServices({ ...project, model });
    const unknown = absent.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw refusal(`No service is named ${unknown}.`, `The project has: ${known.join(", ")}.`);
    const { model: more } = await readModel(compose, absent);
    const sections = ["services", "networks", "volumes", "configs", "secrets"] as const;
    model = { ...model, ...Object.fromEntries(sections.map((key) => [key, { ...more[key], ...model[key] }])) };
  }
  return { ...project, model: { ...model, services: model.services ?? {} } };
}

/** The services of every profile. */
export async function allServices({ compose }: Project): Promise<string[]> {
  const { stdout } = await runCompose(compose, ["--profile=*", "config", "--no-consistency", "--services"]);
  return stdout.split("\n").filter(Boolean).sort();
}

/** The model before interpolation, which alone keeps a stated `0s`. Some valid files cannot be read that way. */
export const uninterpolated = ({ compose }: Project): Promise<ComposeModel | undefined> =>
  runCompose(compose, ["config", "--no-interpolate", "--format=json"]).then(
    ({ stdout }) => JSON.parse(stdout),
    () => undefined,
  );

/** The values that Compose would interpolate for the given variables, from the environment or an env file. */
export async function variables(
  cli: DockerCli,
  flags: ProjectFlags,
  names: readonly string[],
): Promise<Record<string, string | undefined>> {
  const values = Object.fromEntries(names.map((name) => [name, cli.env[name]]));
  const open = names.filter((name) => values[name] === undefined && /^[A-Za-z_]\w*$/.test(name));
  const hasEnvFile =
    flags.envFile?.length ||
    cli.env.COMPOSE_ENV_FILES ||
    existsSync(resolve(cli.cwd, flags.projectDirectory ?? "", ".env"));
  if (open.length === 0 || !hasEnvFile) return values;
  // The = tells an empty value from none.
  const asked = Object.fromEntries(open.map((name) => [name, `\${${name}+=}\${${name}-}`]));
  const input = JSON.stringify({ services: {}, "x-values": asked });
  const { model } = await readModel({ cli, input, flags: ["-p=values", "-f-", ...environmentFlags(flags)] });
  const found = model["x-values"] as Record<string, string>;
  return { ...values, ...mapValues(found, (value) => (value ? value.slice(1) : undefined)) };
}

/** Which files Compose reads. It has no command that tells, so this follows its rules. */
export async function locate(cli: DockerCli, flags: ProjectFlags): Promise<Origin> {
  const absolute = (path: string): string =>
    path === "-" || /^\w+:\/\/|^git@/.test(path) ? path : resolve(cli.cwd, path);
  let files = flags.file?.map(absolute) ?? [];
  if (files.length === 0) {
    const set = await variables(cli, flags, ["COMPOSE_FILE", "COMPOSE_PATH_SEPARATOR"]).catch(() => cli.env);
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
