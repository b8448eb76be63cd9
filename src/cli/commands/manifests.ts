// kubectl's commands.
import { type Command, Option } from "@commander-js/extra-typings";
import { execIn } from "#commands/exec";
import { applyObjects } from "#commands/manifests/apply";
import { deleteObjects } from "#commands/manifests/delete";
import { inNamespaces } from "#commands/manifests/namespaces";
import { POD, withKinds } from "#kinds/all";
import { type ObjectRef, objectRef } from "#kinds/kind";
import { DEPLOYMENT } from "#kinds/workloads/deployment";
import type { Summary } from "#model";
import { type Session, withProject } from "#session";
import type { Inputs } from "#sources/kubernetes/files";
import { refusal } from "#util";
import { kindsAndNames, MESSAGE, TARGET } from "../options.ts";
import { type CommandCall, changeDefiner, type Define } from "../runner.ts";

const RECURSIVE = new Option("-R, --recursive", "also read the folders inside a folder");
export const CONTAINER = new Option("-c, --container <name>", "which container of the pod (default: the first)");

const inputsOf = ({ flags, cli }: CommandCall<{ recursive?: true }>): Inputs => ({
  paths: flags.file ?? [],
  recursive: Boolean(flags.recursive),
  cwd: cli.cwd,
  stdin: () => process.stdin,
});

function objectsIn(words: readonly string[]): ObjectRef[] {
  const groups = words[0]?.includes("/") ? words.map((word) => [word]) : [words];
  return groups.map(kindsAndNames).flatMap(([kinds, names]) =>
    kinds.flatMap((kind) => {
      if (!kind.manifest)
        throw refusal(
          `The ${kind.plural} belong to a deployment, and cannot be deleted.`,
          "`docker orchestrate rollout restart` replaces them.",
        );
      if (names.length === 0) throw refusal(`Name the ${kind.plural} to delete.`);
      return names.map((name) => objectRef(kind, name));
    }),
  );
}

/** `POD`, `pod/POD` or `deployment/NAME`. */
export function podName(word: string = ""): string {
  const [kind = "", name] = word.split(/\/(.*)/s);
  return name !== undefined && [POD, DEPLOYMENT].some(({ spellings }) => spellings.test(kind)) ? name : word;
}

export function addManifestCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  const descriptions = {
    apply: "create or update what Kubernetes manifests describe, and wait for the rollout",
    create: "like apply, but it is an error if an object exists",
  };
  for (const [name, description] of Object.entries(descriptions)) {
    defineChange(
      program.command(name).description(description).addOption(RECURSIVE).addOption(MESSAGE).addOption(TARGET),
      `${name} -f deployment.yaml`,
      (call) =>
        inNamespaces(call, inputsOf(call), (session, objects) =>
          applyObjects(session, objects, { creates: name === "create" }),
        ),
    );
  }
  defineChange(
    program
      .command("delete [kind] [name...]")
      .description("remove objects of manifests, but no volume")
      .addOption(RECURSIVE)
      .option("--ignore-not-found", "pass over objects that do not exist"),
    "delete deployment web",
    async (call) => {
      const { words, flags } = call;
      const remove = (session: Session, objects: readonly ObjectRef[]): Promise<Summary> =>
        deleteObjects(session, objects, Boolean(flags.ignoreNotFound));
      if (words.length === 0)
        return inNamespaces(call, inputsOf(call), (session, found) => remove(session, withKinds(found)), false);
      if (flags.file) throw refusal("Name either objects or files, not both.");
      const objects = objectsIn(words);
      return withProject(call, "writes", (session) => remove(session, objects));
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
      return execIn({ ...call, flags }, { name: podName(pod), container: flags.container }, command);
    },
  );
}
