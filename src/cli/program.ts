import { Command } from "@commander-js/extra-typings";
import { addChangeCommands } from "./commands/changes.ts";
import { addDeployCommands, addRemovalCommands } from "./commands/deploy.ts";
import { addExposeCommand, addMaintenanceCommands } from "./commands/expose.ts";
import { addInstallCommand } from "./commands/install.ts";
import { addLogsCommand } from "./commands/logs.ts";
import { addExecCommand, addManifestCommands } from "./commands/manifests.ts";
import { addObjectCommands } from "./commands/objects.ts";
import { addPortForwardCommand } from "./commands/port-forward.ts";
import { addRolloutCommands } from "./commands/rollout.ts";
import { addRunCommand } from "./commands/run.ts";
import { addStatusCommands } from "./commands/view.ts";
import { addNamespaceOption, respelled } from "./kubectl.ts";
import { addProjectOptions, EXIT, exampleText, FORMAT } from "./options.ts";
import { complete } from "./plugin/completion.ts";
import { dockerCli } from "./plugin/docker-cli.ts";
import { type Invocation, splitInvocation } from "./plugin/invocation.ts";
import { METADATA } from "./plugin/metadata.ts";
import { definer } from "./runner.ts";

export function buildProgram(invocation: Invocation): Command {
  const program = new Command("docker orchestrate")
    .description(METADATA.ShortDescription)
    .version(METADATA.Version, "-v, --version")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error/, "Error")) })
    .addHelpText("after", exampleText("deploy"))
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? EXIT.ok : EXIT.refused));
  addProjectOptions(program);
  addNamespaceOption(program);
  const define = definer(invocation);
  addDeployCommands(program, define);
  addChangeCommands(program, define);
  addRemovalCommands(program, define);
  addRolloutCommands(program, define);
  addStatusCommands(program, define);
  addObjectCommands(program, define);
  addExposeCommand(program, define);
  addMaintenanceCommands(program, define);
  addManifestCommands(program, define);
  addLogsCommand(program, define);
  addRunCommand(program, define);
  addExecCommand(program, define);
  addPortForwardCommand(program, define);
  addInstallCommand(program, define, invocation);
  define(program.command("version").description("print the version").addOption(FORMAT), "version", ({ show }) =>
    show({ version: METADATA.Version }, () => METADATA.Version),
  );
  return program;
}

export async function main(argv: readonly string[]): Promise<void> {
  // A closed pipe or a lost terminal must not end a rollout halfway.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  const invocation = splitInvocation(argv);
  const program = buildProgram(invocation);
  if (invocation.args[0]?.startsWith("__complete"))
    process.stdout.write(await complete(program, dockerCli(invocation), invocation.args));
  else await program.parseAsync(respelled(invocation.args), { from: "user" });
  // A hook's background child may still hold a pipe of ours.
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}
