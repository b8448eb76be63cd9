// `create deployment`, `configmap`, `secret` and `namespace`: a manifest from flags.

import { type Command, Option, type OptionValues } from "@commander-js/extra-typings";
import { applyObjects } from "#commands/manifests/apply";
import { inNamespaces } from "#commands/manifests/namespaces";
import { createNamespace } from "#commands/objects/namespace";
import { manifestKind } from "#kinds/all";
import type { Manifest, Summary } from "#model";
import { generateConfigMap, generateDeployment, generateSecret } from "#sources/kubernetes/kubectl/generate";
import { Place } from "#sources/kubernetes/place";
import { dnsLabel } from "#sources/kubernetes/pod/schema";
import { refusal } from "#util";
import { collect, collectList, group, MESSAGE, TARGET, wholeNumber } from "../options.ts";
import { type CommandCall, changeDefiner, type Define } from "../runner.ts";
import { inputsOf } from "../words.ts";

const OUTPUT = new Option("-o, --output <format>", "with --dry-run, print the manifest").choices(["yaml", "json"]);

const withData = (command: Command<unknown[]>) =>
  command
    .option("--from-literal <key=value>", "a key and its value; may be repeated", collect)
    .option("--from-file <[key=]path>", "a file, or each file of a folder; may be repeated", collect)
    .option("--from-env-file <path>", "a file of NAME=VALUE lines; may be repeated", collect);

function createObject(call: CommandCall, manifest: Manifest): Promise<Summary | undefined> {
  const file = `${manifest.kind.toLowerCase()}/${manifest.metadata.name}`;
  const inputs = { ...inputsOf(call), paths: [file], render: async () => ({ file, text: JSON.stringify(manifest) }) };
  // It exists even if its rollout fails, so this is the way to try again.
  const typed = ["rollout", "restart", file, "-n", call.flags.projectName ?? "default"];
  return inNamespaces({ ...call, typed }, inputs, (session, objects) =>
    applyObjects(session, objects, { creates: true }),
  );
}

/** With `-o` no engine is needed, and a Secret has its values, since the text is for `apply`. */
const creator =
  (define: Define) =>
  <Flags extends OptionValues>(
    command: Command<unknown[], Flags>,
    example: string,
    generate: (call: CommandCall<Flags>, name: string) => Manifest | Promise<Manifest>,
    create: (call: CommandCall, manifest: Manifest) => Promise<Summary | undefined> = createObject,
  ): void => {
    // Every object is stored whole, which is what that flag asks for.
    command.addOption(OUTPUT).addOption(MESSAGE).addOption(TARGET).addOption(new Option("--save-config").hideHelp());
    changeDefiner(define)(command, example, async (call) => {
      const { words, flags, show } = call;
      if (flags.file) throw refusal(`-f cannot go with create ${command.name()}.`);
      if (flags.output && !flags.dryRun) throw refusal("-o prints the manifest, and goes with --dry-run=client.");
      const generated = await generate(call, words[0] ?? "");
      const schema = manifestKind(generated.kind)?.schema;
      const metadata = { ...generated.metadata, namespace: schema && flags.projectName };
      const manifest = { ...generated, metadata };
      schema?.(Place.of(manifest, `create ${command.name()}`));
      if (!flags.output) return create(call, manifest);
      await show(manifest, () => "");
      return undefined;
    });
  };

export function addCreateCommands(create: Command<unknown[]>, define: Define): void {
  const defineCreate = creator(define);
  defineCreate(
    create
      .command("deployment <name> [command...]")
      .alias("deploy")
      .usage("[options] <name> --image <image> [-- <command...>]")
      .description("create a Deployment of an image")
      .requiredOption("--image <image>", "a container's image; may be repeated", collectList)
      .option("-r, --replicas <count>", "how many pods (default: 1)", wholeNumber(0))
      .option("--port <port>", "the port that the container listens on", wholeNumber(1, 65535)),
    "create deployment web --image nginx:1.29 --replicas 2 --port 80",
    ({ flags, words }, name) => generateDeployment(name, flags, words.slice(1)),
  );
  defineCreate(
    withData(create.command("configmap <name>").alias("cm").description("create a ConfigMap of values or files")),
    "create configmap site --from-file nginx.conf",
    ({ flags, cli }, name) => generateConfigMap(name, flags, cli),
  );
  const secret = group(create, "secret", "create a Secret", "create secret generic db --from-env-file db.env");
  defineCreate(
    withData(secret.command("generic <name>").description("create a Secret of values or files")).option(
      "--type <type>",
      "its type (default: Opaque)",
    ),
    "create secret generic db --from-file password=./password.txt",
    ({ flags, cli }, name) => generateSecret(name, flags, cli),
  );
  defineCreate(
    secret
      .command("tls <name>")
      .description("create a Secret of a certificate and its key")
      .requiredOption("--cert <path>", "the certificate, in PEM")
      .requiredOption("--key <path>", "its private key, in PEM"),
    "create secret tls site --cert site.crt --key site.key",
    ({ flags, cli }, name) =>
      generateSecret(
        name,
        { type: "kubernetes.io/tls", fromFile: [`tls.crt=${flags.cert}`, `tls.key=${flags.key}`] },
        cli,
      ),
  );
  defineCreate(
    create.command("namespace <name>").alias("ns").description("create an empty namespace; apply needs none"),
    "create namespace staging",
    (_, name) => ({
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name: dnsLabel(Place.of({ name }, "create namespace").in("name")) },
    }),
    createNamespace,
  );
  // Last, so that the commands above do not inherit it.
  create.allowExcessArguments();
}
