// kubectl's commands.
import { type Command, Option } from "@commander-js/extra-typings";
import { execIn } from "#commands/exec";
import { applyObjects } from "#commands/manifests/apply";
import { deleteObjects } from "#commands/manifests/delete";
import { inNamespaces } from "#commands/manifests/namespaces";
import { deleteSelected } from "#commands/objects/delete";
import { diff } from "#commands/objects/diff";
import { withKinds } from "#kinds/all";
import { isProblem, messageOf, refusal } from "#util";
import { colouredDiff } from "#views/text";
import { EXIT, MESSAGE, TARGET } from "../options.ts";
import { changeDefiner, type Define } from "../runner.ts";
import { explicitSelectionOf, FIELD_SELECTOR, inputsOf, KUSTOMIZE, podName, RECURSIVE, SELECTOR } from "../words.ts";
import { addCreateCommands } from "./create.ts";

export const CONTAINER = new Option("-c, --container <name>", "which container of the pod (default: the first)");

const reading = (command: Command<unknown[]>) => command.addOption(RECURSIVE).addOption(KUSTOMIZE);

export function addManifestCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  const descriptions = {
    apply: "create or update what Kubernetes manifests describe, and wait for the rollout",
    create: "like apply, but it is an error if an object exists; or make one object from flags",
  };
  for (const [name, description] of Object.entries(descriptions)) {
    const creates = name === "create";
    const command = reading(program.command(name)).description(description).addOption(MESSAGE).addOption(TARGET);
    defineChange(command, `${name} -f deployment.yaml`, (call) => {
      const [word] = call.words;
      if (word !== undefined)
        throw refusal(
          `"${word}" cannot be created from flags.`,
          "A deployment, configmap, secret or namespace can. -f takes any manifest.",
        );
      return inNamespaces(call, inputsOf(call), (session, objects) => applyObjects(session, objects, { creates }));
    });
    if (creates) addCreateCommands(command, define);
  }
  define(
    reading(program.command("diff"))
      .description("show what apply would change; exit with 1 if anything")
      .addOption(TARGET),
    "diff -f deployment.yaml",
    async (call) => {
      // As with kubectl, 1 means only that something differs.
      const diffs = await diff(call, inputsOf(call)).catch((error) => {
        throw isProblem(error, "refused") ? error : refusal(messageOf(error), error.hint);
      });
      for (const text of diffs) call.reporter.data(colouredDiff(text, call.reporter.paint));
      return diffs.length > 0 ? EXIT.failed : EXIT.ok;
    },
  );
  defineChange(
    reading(program.command("delete [kind] [name...]"))
      .description("remove objects of manifests, but no volume; a deployment's pod is replaced")
      .addOption(SELECTOR)
      .addOption(FIELD_SELECTOR)
      .option("--all", "all objects of the kind")
      .option("--ignore-not-found", "pass over objects that do not exist"),
    "delete deployment web",
    async (call) => {
      const { words, flags } = call;
      if (words.length > 0 && flags.file) throw refusal("Name either objects or files, not both.");
      if (words.length > 0) return deleteSelected(call, await explicitSelectionOf(call, "delete"));
      if (flags.all || (flags.selector ?? flags.fieldSelector) !== undefined)
        throw refusal("A selector or --all goes with a kind, as in `delete deployments -l app=web`.");
      const ignoreNotFound = Boolean(flags.ignoreNotFound);
      return inNamespaces(
        call,
        inputsOf(call),
        (session, found) => deleteObjects(session, withKinds(found), ignoreNotFound),
        false,
      );
    },
  );
}

export function addExecCommand(program: Command, define: Define): void {
  define(
    program
      .command("exec <pod> <command...>")
      .usage("[options] <pod> -- <command...>")
      .description("run a command in a pod, or in one pod of a deployment")
      .addOption(CONTAINER)
      .option("-i, --stdin", "pass standard input on")
      .option("-t, --tty", "give it a terminal"),
    "exec -it deployment/web -- sh",
    (call) => {
      const [pod, ...command] = call.words;
      const flags = { ...call.flags, tty: call.flags.tty && process.stdin.isTTY };
      return execIn(
        { ...call, flags },
        { name: podName(pod), qualified: podName(pod) !== pod, container: flags.container },
        command,
      );
    },
  );
}
