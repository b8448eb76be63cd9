// The commands that change one thing of a live object: set image, set env and patch.

import { createReadStream } from "node:fs";
import { resolve } from "node:path";
import { type Command, Option } from "@commander-js/extra-typings";
import { setImage } from "#commands/manifests/set-image";
import { patch } from "#commands/objects/patch";
import { listEnv, setEnv } from "#commands/objects/set-env";
import { readText } from "#sources/kubernetes/files";
import { PATCH_TYPES } from "#sources/kubernetes/kubectl/patch";
import { parseVariableChange } from "#sources/kubernetes/kubectl/variables";
import { parseDocuments } from "#sources/kubernetes/parse";
import { refusal } from "#util";
import { inert } from "#views/text";
import { collect, collectList, group, MESSAGE } from "../options.ts";
import { type CommandCall, changeDefiner, type Define } from "../runner.ts";
import { oneObject } from "../words.ts";
import { oneWorkload } from "../workload-words.ts";

async function patchOf({ flags, cli }: CommandCall<{ patch?: string; patchFile?: string }>): Promise<unknown> {
  const path = flags.patchFile;
  const { file, text = "" } = path
    ? await readText(path, createReadStream(resolve(cli.cwd, path)))
    : { file: "the patch", text: flags.patch };
  const [only, ...more] = parseDocuments(text, file);
  if (!only || more.length > 0) throw refusal("Give one patch, in JSON or YAML, with -p or --patch-file.");
  return only.value;
}

function addSetEnv(set: Command, define: Define): void {
  changeDefiner(define)(
    set
      .command("env <service> [change...]")
      .usage("[options] <service> [NAME=VALUE...] [NAME-...]")
      .description("set or remove a service's variables, and roll that out")
      .option("-e, --env <name=value>", "set a variable; may be repeated", collect)
      .option("-c, --containers <name>", "which containers of a pod; * stands for any text (default: all)")
      .option("--from <kind/name>", "a variable for each key of a ConfigMap or Secret")
      .option("--keys <keys>", "only these keys of --from", collectList)
      .option("--prefix <text>", "goes before each variable's name")
      .option("--list", "print the variables, with secrets hidden")
      .addOption(MESSAGE),
    "set env web LOG_LEVEL=debug OLD_FLAG-",
    async (call) => {
      const { words, flags } = call;
      const first = words.findIndex((word, index) => word.includes("=") || (index > 0 && word.endsWith("-")));
      const end = first < 0 ? words.length : first;
      const changes = [...words.slice(end), ...(flags.env ?? [])].map(parseVariableChange);
      const from = flags.from === undefined ? undefined : (await oneObject({ ...call, words: [flags.from] }))[1];
      if (Boolean(flags.list) === Boolean(changes.length > 0 || from))
        throw refusal("Give either changes, such as NAME=VALUE, NAME- or --from, or --list.");
      const [found, service] = await oneWorkload(call, words.slice(0, end));
      const context = { ...found, flags: { ...found.flags, from } };
      if (!flags.list) return setEnv(context, service, changes);
      const lines = await listEnv(context, service);
      await call.show({ lines }, () => inert(lines.join("\n")));
      return undefined;
    },
  );
}

export function addChangeCommands(program: Command, define: Define): void {
  const defineChange = changeDefiner(define);
  const set = group(program, "set", "change one thing of a live service", "set image web shop:1.4");
  defineChange(
    set
      .command("image <service> <image...>")
      .usage("[options] <service> <image>")
      .description("roll a service to another image")
      .addOption(MESSAGE),
    "set image web shop:1.4",
    async (call) => {
      const { words } = call;
      const first = words.findIndex((word, index) => index > 0 && word.includes("="));
      return setImage(...(await oneWorkload(call, words.slice(0, first))), words.slice(first));
    },
  );
  addSetEnv(set, define);
  defineChange(
    program
      .command("patch [kind] [name]")
      .description("change fields of an object of a manifest, and roll that out")
      .option("--patch <patch>", "the patch, in JSON or YAML; also -p")
      .addOption(new Option("--patch-file <path>", "a file with the patch").conflicts("patch"))
      .addOption(new Option("--type <type>", "how it is applied").choices(PATCH_TYPES).default("strategic" as const))
      .addOption(MESSAGE),
    `patch deployment web -p '{"spec": {"replicas": 3}}'`,
    async (call) => patch(...(await oneObject(call)), await patchOf(call), call.flags.type),
  );
}
