// kubectl's commands. Their code is loaded only when one is run.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type Command, Option } from "commander";
import type { ObjectRef } from "#commands/delete";
import type { ManifestSummary } from "#commands/namespace";
import type { Summary } from "#model/events";
import { byHistory } from "#session/find-project";
import { withSession } from "#session/session";
import type { Inputs } from "#sources/kubernetes/files";
import { refusal } from "#util/errors";
import { inert } from "#views/text";
import { EXIT } from "../exit.ts";
import { type Kind, kindOf, kindsAndNames } from "../kinds.ts";
import { addChangeOptions, duration, messageOption, targetOption, wholeNumber } from "../options.ts";
import { type Action, type Call, changing, type Define } from "../runner.ts";

const DELETABLE: Partial<Record<Kind, string>> = {
  deployments: "Deployment",
  services: "Service",
  configmaps: "ConfigMap",
  secrets: "Secret",
  persistentvolumeclaims: "PersistentVolumeClaim",
};

/** Like `changing`, with kubectl's line for each object. */
export const changingObjects = (run: (call: Call) => Promise<Summary | ManifestSummary | undefined>): Action =>
  changing(async (call) => {
    const summary = await run(call);
    if (!summary || !("objects" in summary) || call.flags.format === "json") return summary;
    const dry = summary.result === "dry-run";
    if (summary.result !== "ok" && !dry) return summary;
    call.reporter.stop();
    for (const { object, result } of summary.objects)
      call.reporter.print(`${object} ${result}${dry ? " (dry run)" : ""}`);
    return dry || summary.services.some(({ state }) => state !== "unchanged") ? summary : undefined;
  });

const inputsOf = ({ flags, context }: Call): Inputs => ({
  paths: flags.file ?? [],
  recursive: Boolean(flags.recursive),
  cwd: context.cli.cwd,
  stdin: () => process.stdin,
});

const withFiles = (command: Command): Command =>
  addChangeOptions(command).option("-R, --recursive", "also read the folders inside a folder");

function objectsIn(words: readonly string[]): ObjectRef[] {
  const groups = words[0]?.includes("/") ? words.map((word) => [word]) : [words];
  return groups.map(kindsAndNames).flatMap(([kinds, names]) =>
    kinds.flatMap((listed) => {
      const kind = DELETABLE[listed];
      if (!kind)
        throw refusal(
          `The ${listed} belong to a deployment, and cannot be deleted.`,
          "`docker orchestrate rollout restart` replaces them.",
        );
      if (names.length === 0) throw refusal(`Name the ${listed} to delete.`);
      return names.map((name) => ({ kind, metadata: { name } }));
    }),
  );
}

/** `POD`, `pod/POD` or `deployment/NAME`. */
function podName(word: string = ""): string {
  const [kind = "", name] = word.split(/\/(.*)/s);
  return name !== undefined && ["pods", "deployments"].includes(kindOf(kind) ?? "") ? name : word;
}

export function addManifestCommands(program: Command, define: Define): void {
  const descriptions = {
    apply: "create or update what Kubernetes manifests describe, and wait for the rollout",
    create: "like apply, but it is an error if an object exists",
  };
  for (const [name, description] of Object.entries(descriptions)) {
    define(
      withFiles(program.command(name).description(description)).addOption(messageOption()).addOption(targetOption()),
      `${name} -f deployment.yaml`,
      changingObjects(async (call) => {
        const [{ inNamespaces }, { applyObjects }] = await Promise.all([
          import("#commands/namespace"),
          import("#commands/apply"),
        ]);
        return inNamespaces(call.context, call.flags, inputsOf(call), (session, objects) =>
          applyObjects(session, objects, { creates: name === "create" }),
        );
      }),
    );
  }

  define(
    withFiles(
      program.command("delete [kind] [name...]").description("remove objects of manifests, but no volume"),
    ).option("--ignore-not-found", "pass over objects that do not exist"),
    "delete deployment web",
    changingObjects(async (call) => {
      const { context, words, flags } = call;
      const [{ inNamespaces }, { deleteObjects }] = await Promise.all([
        import("#commands/namespace"),
        import("#commands/delete"),
      ]);
      const lenient = Boolean(flags.ignoreNotFound);
      if (words.length > 0 && flags.file) throw refusal("Name either objects or files, not both.");
      if (words.length === 0)
        return inNamespaces(
          context,
          flags,
          inputsOf(call),
          (session, objects) =>
            deleteObjects(
              session,
              objects.map(({ manifest }) => manifest),
              lenient,
            ),
          false,
        );
      const doomed = objectsIn(words);
      return withSession(context, flags, byHistory(context, flags, "writes"), (session) =>
        deleteObjects(session, doomed, lenient),
      );
    }),
  );

  const containerOption = (): Option =>
    new Option("-c, --container <name>", "which container of the pod (default: the first)");
  define(
    program
      .command("logs <pod> [container]")
      .description("print what a pod, or one pod of a deployment, has written")
      .addOption(containerOption())
      .option("--follow", "keep printing; also -f")
      .option("--tail <lines>", "only the last lines", (text) => (text === "-1" ? 1e9 : wholeNumber(0, 1e9)(text)))
      .option("--since <duration>", "only what is newer than this", duration)
      .option("--timestamps", "begin each line with its time"),
    "logs deployment/web --tail 20",
    async ({ context, words, flags, reporter }) => {
      // With `| head`, following would go on for nobody.
      process.stdout.on("error", () => process.exit(EXIT.ok));
      const pick = { name: podName(words[0]), container: words[1] ?? flags.container };
      await (await import("#commands/logs")).logs(context, pick, flags, (line) =>
        reporter.data(reporter.concealer.foreign(inert(line))),
      );
    },
  );

  define(
    program
      .command("exec <pod> <command...>")
      .usage("[options] <pod> -- <command...>")
      .description("run a command in a pod, or in one pod of a deployment")
      .addOption(containerOption())
      .option("-i, --stdin", "pass standard input on")
      .option("-t, --tty", "give it a terminal"),
    "exec -it deployment/web -- sh",
    async ({ context, words: [pod, ...command], flags }) => {
      const { findContainer } = await import("#commands/logs");
      const id = await findContainer(context, { name: podName(pod), container: flags.container }, flags);
      const { program: docker, flags: before, env } = context.cli;
      const modes = [...(flags.stdin ? ["-i"] : []), ...(flags.tty && process.stdin.isTTY ? ["-t"] : [])];
      const child = spawn(docker, [...before, "exec", ...modes, id, ...command], {
        env,
        stdio: "inherit",
        signal: context.signal,
      });
      return (await once(child, "exit"))[0] ?? 1;
    },
  );
}
