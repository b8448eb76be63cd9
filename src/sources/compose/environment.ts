// The variables that Compose interpolates, from the shell and from env files.

import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { parseDocument } from "yaml";
import type { DockerCli } from "#docker";
import { privateValues } from "#secrets/sensitive";
import { filterEntries, isRecord, mapValues } from "#util";
import { type Compose, readModel, repeat, runCompose } from "./run.ts";

export interface EnvironmentFlags {
  readonly projectDirectory?: string;
  readonly envFile?: readonly string[];
}

export type Variables = Readonly<Record<string, string | undefined>>;

export const environmentFlags = (flags: EnvironmentFlags): string[] => [
  ...repeat("--project-directory", [flags.projectDirectory]),
  ...repeat("--env-file", flags.envFile),
];

const hasEnvFile = (cli: DockerCli, flags: EnvironmentFlags): boolean =>
  Boolean(flags.envFile?.length || cli.env.COMPOSE_ENV_FILES) ||
  existsSync(resolve(cli.cwd, flags.projectDirectory ?? "", ".env"));

const composeOnValues = (cli: DockerCli, flags: EnvironmentFlags, values: object): Compose => ({
  cli,
  input: JSON.stringify({ services: {}, "x-values": values }),
  flags: ["-p=values", "-f-", ...environmentFlags(flags)],
});

/** The exact values of the given variables. */
export async function variables(cli: DockerCli, flags: EnvironmentFlags, names: readonly string[]): Promise<Variables> {
  const values = Object.fromEntries(names.map((name) => [name, cli.env[name]]));
  const unset = names.filter((name) => values[name] === undefined && /^[A-Za-z_]\w*$/.test(name));
  if (unset.length === 0 || !hasEnvFile(cli, flags)) return values;
  // The = tells an empty value from none.
  const asked = Object.fromEntries(unset.map((name) => [name, `\${${name}+=}\${${name}-}`]));
  const found = (await readModel(composeOnValues(cli, flags, asked))).model["x-values"] as Record<string, string>;
  return { ...values, ...mapValues(found, (value) => (value ? value.slice(1) : undefined)) };
}

/**
 * Every variable, or only the shell's if an env file cannot be read. Compose lists them with no quotes, so a value of
 * several lines ends early at one that looks like an assignment.
 */
export async function allVariables(cli: DockerCli, flags: EnvironmentFlags): Promise<Variables> {
  if (!hasEnvFile(cli, flags)) return cli.env;
  const listing = await runCompose(composeOnValues(cli, flags, {}), ["config", "--environment"]).catch(() => undefined);
  const entries = listing?.stdout.trimEnd().split(/\n(?=[\w.-]+=(?!=))/) ?? [];
  return { ...Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2))), ...cli.env };
}

/** The values that an env file gave, and that may be secrets. */
export const envFileValues = (cli: DockerCli, all: Variables): string[] =>
  privateValues(filterEntries(all, (name) => !(name in cli.env)));

/** The variables of each project that the files include, which has env files of its own. Compose does not list them. */
export async function includedVariables(
  cli: DockerCli,
  files: readonly string[],
  seen: Set<string> = new Set(),
): Promise<Variables[]> {
  const visit = async (file: string): Promise<Variables[]> => {
    if (seen.has(file)) return [];
    seen.add(file);
    const paths = (value: unknown): string[] =>
      [value].flat().flatMap((path) => (typeof path === "string" ? resolve(dirname(file), path) : []));
    const found = (await includesOf(file)).map(async (entry) => {
      const { path, env_file, project_directory } = isRecord(entry)
        ? entry
        : ({ path: entry } as Record<string, unknown>);
      const [projectDirectory] = [...paths(project_directory), ...paths(path).map(dirname)];
      // One in the same folder, as a gateway's is, has the variables of the file that includes it.
      const own = env_file !== undefined || projectDirectory !== dirname(file);
      return Promise.all([
        own ? allVariables(cli, { projectDirectory, envFile: paths(env_file) }) : [],
        includedVariables(cli, paths(path), seen),
      ]);
    });
    return (await Promise.all(found)).flat(2);
  };
  return (await Promise.all(files.map(visit))).flat();
}

/** Empty for a pipe, which can be read once only, and for what is too large or cannot be read. */
export const plainText = (file: string, largestBytes: number = Infinity): Promise<string> =>
  stat(file)
    .then((found) => (found.isFile() && found.size <= largestBytes ? readFile(file, "utf8") : ""))
    .catch(() => "");

/** What is wrong with a file is for Compose to say. */
async function includesOf(file: string): Promise<unknown[]> {
  try {
    const text = await plainText(file);
    if (!/^\W?include\W?:/m.test(text)) return [];
    return [parseDocument(text, { logLevel: "silent" }).toJS({ maxAliasCount: -1 }).include ?? []].flat();
  } catch {
    return [];
  }
}
