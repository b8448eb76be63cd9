import type { ScalarTag } from "yaml";
import { type DockerCli, type RunOptions, runDocker } from "#docker";
import type { ComposeModel } from "#model";
import { FROM_COMPOSE } from "#secrets/concealer";
import { HIDDEN } from "#secrets/context";
import { documentsOf, isRecord, mapValues, refusal } from "#util";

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

export const repeat = (flag: string, values: readonly (string | undefined)[] = []): string[] =>
  values.flatMap((value) => (value === undefined ? [] : `${flag}=${value}`));

/** Compose quotes a value that it cannot read. It is not known yet, so nothing else could hide it. */
const UNREAD_VALUE = /(?<=unterminated quoted value |in variable name |Invalid template: |with another \$\.\n).*/s;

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
  // The check costs a process. A deploy with nothing to do only runs `config`, and so skips it.
  if (!args.includes("config")) await requireCompose(compose.cli);
  const { ok, stdout, stderr } = await runDocker(compose.cli, ["compose", ...compose.flags, ...args], {
    input: compose.input,
    ...options,
  });
  if (ok) return { stdout, warnings: plainLines(stderr) };
  await requireCompose(compose.cli);
  // Lines that were shown as they came are not repeated.
  const errors = plainLines(stderr.replace(/^time="[^"]*" level=warning .*$/gm, ""));
  const complaint = (options.onLine ? errors.slice(-1) : errors).join("\n");
  throw refusal(FROM_COMPOSE + complaint.replace(UNREAD_VALUE, HIDDEN));
}

/**
 * Compose quotes only the strings that Go would misread, so `53e4567` and `0x…` can stand bare. A plain value is
 * therefore a number only if it is spelt as Go prints one, and fits.
 */
const GO_NUMBER: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  test: /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?$/,
  resolve: (text) => (Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER ? Number(text) : text),
};

/** What `docker compose config` prints with the given arguments. Only its YAML keeps `x-` keys below the top level. */
export async function readModel(
  compose: Compose,
  args: readonly string[] = [],
): Promise<{ model: ComposeModel; warnings: readonly string[] }> {
  const { stdout, warnings } = await runCompose(compose, ["config", ...args]);
  // It doubles every `$`.
  const [document] = documentsOf(
    stdout.replaceAll("$$", "$"),
    { uniqueKeys: false, schema: "failsafe", customTags: ["null", "bool", GO_NUMBER] },
    (line) => `Line ${line} of \`docker compose config\``,
  );
  const [error] = document?.errors ?? [];
  if (!document || error) throw refusal(`What Compose printed is not YAML (${error?.code ?? "it is empty"}).`);
  const model = document.toJS();
  if (!GO_LINE_BREAK.test(stdout)) return { model, warnings };
  const json = await runCompose(compose, ["config", "--format=json", ...args]);
  return { model: withStringsOf(model, JSON.parse(json.stdout.replaceAll("$$", "$"))) as ComposeModel, warnings };
}

/** Go's YAML indents after these, as after a newline. Its JSON has such strings right. */
const GO_LINE_BREAK = /[\u2028\u2029]/;

function withStringsOf(value: unknown, exact: unknown): unknown {
  if (typeof value === "string") return typeof exact === "string" && GO_LINE_BREAK.test(value) ? exact : value;
  const inner = (item: unknown, key: string | number): unknown => withStringsOf(item, Object(exact)[key]);
  return Array.isArray(value) ? value.map(inner) : isRecord(value) ? mapValues(value, inner) : value;
}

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

/** 2.29 gives a template container its network by ID, which costs a clone its aliases. Before that, `delay: 0s` cannot be read. */
const OLDEST_VERSION = "2.32.4";

const rank = (version: string): number => version.split(".").reduce((sum, part) => sum * 1000 + Number(part), 0);

let versionCheck: Promise<void> | undefined;

/** Refuses when Compose is missing or too old. A command has one Compose, so it is asked once. */
export function requireCompose(cli: DockerCli): Promise<void> {
  versionCheck ??= checkVersion(cli);
  return versionCheck;
}

/** A build with no number, such as "dev", is taken for a new one. */
async function checkVersion(cli: DockerCli): Promise<void> {
  const { ok, stdout } = await runDocker(cli, ["compose", "version", "--short"]);
  if (!ok) {
    throw refusal(
      "Docker Compose is not installed.",
      "Install the Compose plugin, so that `docker compose version` works.",
    );
  }
  const [version] = /\d+\.\d+\.\d+/.exec(stdout) ?? [];
  if (version && rank(version) < rank(OLDEST_VERSION)) {
    throw refusal(
      `Docker Compose ${version} is too old. Version ${OLDEST_VERSION} or later is needed.`,
      "Upgrade the Compose plugin, and check it with `docker compose version`.",
    );
  }
}
