// Shell completion. Docker's own script calls `__complete orchestrate WORD…`, the last word being the unfinished one,
// and reads a candidate from each line, then a colon and what else the shell may offer.
import type { CommandUnknownOpts, Option } from "@commander-js/extra-typings";
import { type DockerCli, runDocker } from "#docker";
import { KINDS } from "#kinds/all";
import { COMPOSE_LABEL, projectLabel } from "#model";
import { loadProject, type ProjectFlags } from "#sources/compose/project";
import { unique } from "#util";

const ALSO = { files: 0, nothing: 4, folders: 16 } as const;

type Candidate = readonly [word: string, description?: string];

interface Offer {
  readonly candidates?: readonly Candidate[];
  readonly also?: keyof typeof ALSO;
}

/** What the finished words say. */
interface Line {
  readonly command: CommandUnknownOpts;
  readonly operands: readonly string[];
  readonly values: ReadonlyMap<string, readonly string[]>;
  /** A flag whose value is the unfinished word. */
  readonly open?: Option;
}

const optionsOf = (command: CommandUnknownOpts): Option[] => [
  ...command.createHelp().visibleOptions(command),
  ...(command.parent ? optionsOf(command.parent) : []),
];

const findOption = (command: CommandUnknownOpts, flag: string): Option | undefined =>
  optionsOf(command).find(({ long, short }) => flag === long || flag === short);

const splitFlag = (word: string): (string | undefined)[] => word.split(/=(.*)/s);
const plain = (words: readonly string[]): Candidate[] => words.map((word) => [word]);

function read(program: CommandUnknownOpts, words: readonly string[]): Line {
  let command = program;
  let open: Option | undefined;
  const operands: string[] = [];
  const values = new Map<string, string[]>();
  const set = (option: Option, value: string): void => {
    values.set(option.attributeName(), [...(values.get(option.attributeName()) ?? []), value]);
    open = undefined;
  };
  for (const word of words) {
    const [flag = "", value] = splitFlag(word);
    const subcommand = command.commands.find((child) => [child.name(), ...child.aliases()].includes(word));
    if (open) set(open, word);
    else if (word.startsWith("-")) {
      const option = findOption(command, flag);
      if (option && value !== undefined) set(option, value);
      else if (option?.required) open = option;
    } else if (subcommand && operands.length === 0) command = subcommand;
    else if (word !== "help" || command.commands.length === 0) operands.push(word);
  }
  return { command, operands, values, open };
}

function valuesOf(option: Option): Offer {
  if (/directory/.test(option.name())) return { also: "folders" };
  if (/file/.test(option.name())) return { also: "files" };
  return { candidates: plain(option.argChoices ?? []) };
}

/** The services in the files. With a project's name and no file, also those that it has on the engine. */
async function services(cli: DockerCli, { values }: Line): Promise<string[]> {
  const flags: ProjectFlags = {
    file: values.get("file"),
    envFile: values.get("envFile"),
    projectName: (values.get("projectName") ?? values.get("namespace"))?.at(-1),
    projectDirectory: values.get("projectDirectory")?.at(-1),
    // A service can be named whatever its profile.
    profile: ["*"],
  };
  const declared = loadProject(cli, flags).then(({ model }) => Object.keys(model.services));
  const format = `--format={{.Label "${COMPOSE_LABEL.service}"}}`;
  const listDeployed = async (project: string): Promise<string[]> =>
    (await runDocker(cli, ["ps", "--all", `--filter=label=${projectLabel(project)}`, format])).stdout.split("\n");
  const deployed = flags.projectName && !flags.file ? listDeployed(flags.projectName) : [];
  const found = (await Promise.allSettled([declared, deployed])).flatMap((result) =>
    result.status === "fulfilled" ? result.value : [],
  );
  // Anyone can write labels, and these names go to a shell.
  return unique(found.filter((name) => /^[\w.-]+$/.test(name))).sort();
}

async function offer(cli: DockerCli, line: Line, partial: string): Promise<Offer> {
  const { command, operands, open } = line;
  if (open) return valuesOf(open);
  if (partial.startsWith("-"))
    return { candidates: optionsOf(command).flatMap(({ long, description }) => (long ? [[long, description]] : [])) };
  if (command.commands.length > 0 && operands.length === 0) {
    const visible = command.createHelp().visibleCommands(command);
    return { candidates: visible.map((child) => [child.name(), child.description()]) };
  }
  const declared = command.registeredArguments;
  const last = declared.at(-1);
  const argument = (declared[operands.length] ?? (last?.variadic ? last : undefined))?.name();
  if (argument === "kind") return { candidates: plain(KINDS.map(({ plural }) => plural)) };
  if (argument !== "service" && !(argument === "name" && /^deploy/.test(operands[0] ?? ""))) return {};
  return { candidates: plain((await services(cli, line)).filter((name) => !operands.includes(name))) };
}

/** `args` begins with `__complete`. */
export async function complete(program: CommandUnknownOpts, cli: DockerCli, args: readonly string[]): Promise<string> {
  const words = args.slice(1);
  let partial = words.pop() ?? "";
  const [flag = "", value] = splitFlag(partial);
  if (partial.startsWith("-") && value !== undefined) {
    words.push(flag);
    partial = value;
  }
  const { candidates = [], also = "nothing" } = await offer(cli, read(program, words), partial);
  const lines = [...new Map(candidates.map(([word, description]) => [word, description]))]
    .filter(([word]) => word.startsWith(partial))
    .map(([word, description]) => (description ? `${word}\t${description}` : word));
  return [...lines, `:${ALSO[also]}`, ""].join("\n");
}
