// The commands that read objects: get, describe and wait.

import { type Command, Option } from "@commander-js/extra-typings";
import { describe } from "#commands/objects/describe";
import { get, watch } from "#commands/objects/get";
import type { Found } from "#commands/objects/selection";
import { parseExpectation, wait } from "#commands/objects/wait";
import { HIDDEN } from "#secrets/context";
import { inert } from "#views/text";
import { dataOf, type ListingFlags, printerFor, sorterFor } from "../listing.ts";
import { collect, collectList, duration, EXIT, FORMAT } from "../options.ts";
import type { CommandCall, Define } from "../runner.ts";
import type { SelectionFlags } from "../words.ts";
import {
  ALL_NAMESPACES,
  explicitSelectionOf,
  FIELD_SELECTOR,
  KUSTOMIZE,
  RECURSIVE,
  SELECTOR,
  selectionOf,
} from "../words.ts";

const NOTHING = "No resources found.";
const WEEK_MS = 7 * 86_400_000;

const selecting = (command: Command<unknown[]>) =>
  command
    .addOption(SELECTOR)
    .addOption(FIELD_SELECTOR)
    .addOption(ALL_NAMESPACES)
    .addOption(KUSTOMIZE)
    .addOption(RECURSIVE);

type GetFlags = ListingFlags & SelectionFlags & Partial<Record<"watch" | "watchOnly" | "ignoreNotFound", true>>;

async function list(call: CommandCall<GetFlags>): Promise<void> {
  const { flags, emit } = call;
  const selection = await selectionOf(call);
  const [printer, sorted] = await Promise.all([printerFor(flags, selection), sorterFor(flags)]);
  // A file or a pipe gets a ConfigMap's value as it is.
  const print = (text: string): unknown => process.stdout.write(process.stdout.isTTY ? inert(text) : text);
  if (flags.watch || flags.watchOnly) {
    // With `| head`, watching would go on for nobody.
    process.stdout.on("error", () => process.exit(EXIT.ok));
    let shown: readonly Found[] = [];
    return watch(call, selection, (changed, first) => {
      if (first && flags.watchOnly) return;
      print(printer.more(sorted(changed), shown));
      shown = [...shown, ...changed.filter(({ kind }) => !shown.some((one) => one.kind === kind))];
    });
  }
  const found = sorted(await get(call, selection));
  if (found.length === 0 && flags.ignoreNotFound) return;
  const text = printer.all(found);
  const isTable = flags.headers && (flags.output ?? "wide") === "wide";
  print(text || (isTable ? `${NOTHING}\n` : ""));
  if (flags.output?.includes("=") && text.includes(HIDDEN) && found.some(({ kind }) => kind.manifest?.secret))
    emit({ type: "warning", text: "A Secret's values are never printed. `exec` into a pod that has it shows them." });
}

export function addObjectCommands(program: Command, define: Define): void {
  define(
    selecting(program.command("get [kind] [name...]"))
      .description("list deployments, pods, services, events, namespaces or objects of another kind")
      .option("-o, --output <format>", "wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=TITLE:PATH,…")
      .option("-w, --watch", "go on to print each object that changes")
      .option("--watch-only", "the same, without the first listing")
      .option("--show-labels", "add a column with all labels")
      .option("-L, --label-columns <keys>", "add a column for each of these labels", collectList)
      .option("--sort-by <path>", "sort by a field, such as .metadata.creationTimestamp")
      .option("--no-headers", "leave the titles of the columns out")
      .option("--ignore-not-found", "pass over objects that do not exist")
      .addOption(new Option("--format <format>").choices(["text", "json"]).hideHelp()),
    "get pods -o wide",
    list,
  );
  define(
    selecting(program.command("describe [kind] [name...]"))
      .description("show a deployment, a pod or another object in detail")
      .addOption(FORMAT),
    "describe deployment web",
    async (call) => {
      const found = await describe(call, await selectionOf(call));
      const data = found.map((item) => item.data);
      await call.show(dataOf(data, false), () => found.map(({ text }) => text).join("\n\n") || NOTHING);
    },
  );
  define(
    selecting(program.command("wait [kind] [name...]"))
      .description("wait until objects meet a condition, exist or are gone")
      .requiredOption("--for <what>", "condition=TYPE[=STATUS], jsonpath='{PATH}'[=VALUE], create or delete", collect)
      .option("--all", "all objects of the kind")
      .option("--timeout <duration>", "give up after this long; 0 looks once (default: 30s)", (text) =>
        text.startsWith("-") && duration(text.slice(1)) ? WEEK_MS : duration(text),
      ),
    "wait --for=condition=Available deployment/web --timeout 2m",
    async (call) => {
      const { flags, reporter } = call;
      const expected = await Promise.all(flags.for.map(parseExpectation));
      const names = await wait(call, await explicitSelectionOf(call, "wait for"), expected, flags.timeout ?? 30_000);
      for (const name of names) reporter.data(`${inert(name)} condition met`);
    },
  );
}
