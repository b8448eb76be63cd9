// kubectl's habits, which hold for every command.
import type { CommandUnknownOpts } from "@commander-js/extra-typings";

/** With no Compose file and no project named, these work in the namespace `default`. `down` must never. */
const NAMESPACED_COMMANDS = [
  "get",
  "describe",
  "edit",
  "image",
  "scale",
  "delete",
  "logs",
  "exec",
  "expose",
  "ps",
  "history",
  "rollback",
  "wait",
  "patch",
  "env",
  "port-forward",
];

export function addNamespaceOption(program: CommandUnknownOpts): void {
  program.option("-n, --namespace <name>", "the project, for manifests (default: the manifest's, else default)");
  program.hook("preAction", (_, command) => {
    const { namespace, projectName } = program.opts();
    if (namespace !== undefined && (namespace === "" || (projectName ?? namespace) !== namespace))
      program.error("error: -n must name a namespace, and the same one as -p.");
    if (namespace) program.setOptionValue("projectName", namespace);
    const names = NAMESPACED_COMMANDS.includes(command.name()) || command.parent?.name() === "rollout";
    if (names && (command.args.length > 0 || "selector" in command.opts()))
      program.setOptionValue("fallbackProject", "default");
  });
}

/** Spellings that would clash with the options that all commands share. */
export function respelled(args: readonly string[]): string[] {
  const takesValue = (word: string | undefined): boolean => /^(-[fpn]|--[a-z-]+)$/.test(word ?? "");
  const command = args.findIndex((word, index) => !word.startsWith("-") && !takesValue(args[index - 1]));
  const end = args.includes("--") ? args.indexOf("--") : args.length;
  return args.flatMap((word, index) => {
    if (index >= end) return word;
    if (word === "-f" && args[command] === "logs" && index > command) return "--follow";
    // A project's name has no colon or bracket, and every patch has.
    if (
      args[command] === "patch" &&
      index > command &&
      /^-p/.test(word) &&
      /[:[{]/.test(word.slice(2) || (args[index + 1] ?? ""))
    )
      return word.replace(/^-p(=|(?=.))/, "--patch=").replace(/^-p$/, "--patch");
    if (/^--(all-containers|all-namespaces|ignore-not-found|show-labels|all)=(true|false)$/.test(word))
      return word.endsWith("=true") ? word.slice(0, -"=true".length) : [];
    if (word === "--dry-run=none") return [];
    return word
      .replace(/^--dry-run=(client|server|true)$/, "--dry-run")
      .replace(/^--filename(?==|$)/, "--file")
      .replace(/^(-[fnolck])=(?=.)/, "$1");
  });
}
