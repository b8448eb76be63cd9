import { type Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { describe } from "#commands/describe";
import { get, itemData, type LabelTest } from "#commands/get";
import { ps } from "#commands/ps";
import { engineStatus, projectStatus } from "#commands/status";
import { qualifiedName } from "#kinds/kind";
import { refusal } from "#util";
import { processTable } from "#views/overview/processes";
import { engineText, projectText } from "#views/overview/text";
import { FORMAT, kindsAndNames, serviceNames } from "../options.ts";
import type { Define } from "../runner.ts";

function selector(text: string): LabelTest[] {
  return text.split(",").map((term) => {
    const [, absent, key, operator, value] = /^\s*(!)?([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*))?\s*$/.exec(term) ?? [];
    if (!key) throw new InvalidArgumentError("It must be a comma list of KEY=VALUE, KEY!=VALUE, KEY and !KEY.");
    return { key, value, wanted: !absent && operator !== "!=" };
  });
}

/** Manifests come in Kubernetes' own wrapper, or bare if one was asked for by name. */
function dataOf(items: readonly object[], single: boolean): unknown {
  if (!items.some((item) => "apiVersion" in item)) return { items };
  return single && items.length === 1 ? items[0] : { apiVersion: "v1", kind: "List", items };
}

export function addViewCommands(program: Command, define: Define): void {
  define(
    program
      .command("get <kind> [name...]")
      .description("list deployments, replica sets (rs), pods, services, configmaps, secrets or claims (pvc)")
      .addOption(new Option("-o, --output <format>", "more columns, or data").choices(["wide", "json", "yaml", "name"]))
      .option("-l, --selector <labels>", "only those with these labels, such as app=web", selector)
      .option("--no-headers", "leave the titles of the columns out")
      .addOption(new Option("--format <format>").choices(["text", "json"]).hideHelp()),
    "get pods -o wide",
    async (call) => {
      const { words, flags, show } = call;
      const [kinds, names] = kindsAndNames(words);
      const listings = await get(call, kinds, names);
      const data = listings.flatMap(({ kind, items }) => items.map((item) => itemData(kind, item)));
      const { output, headers } = flags;
      await show(dataOf(data, names.length === 1), () => {
        if (output === "name")
          return listings.flatMap(({ kind, items }) => items.map(({ name }) => qualifiedName(kind, name))).join("\n");
        const tables = listings.flatMap(({ kind, items }) =>
          items.length > 0 ? kind.viewer.table(items, { wide: output === "wide", headers }) : [],
        );
        return headers ? tables.join("\n\n") || "No resources found." : tables.join("\n");
      });
    },
  );

  define(
    program
      .command("describe <kind> [name...]")
      .description("show a deployment, a pod or another object in detail")
      .addOption(FORMAT),
    "describe deployment web",
    async (call) => {
      const { words, show } = call;
      const [[kind, ...more], names] = kindsAndNames(words);
      if (!kind || more.length > 0) throw refusal("Only one kind can be described at a time.");
      const found = await describe(call, kind, names);
      const data = found.map((item) => item.data);
      await show(dataOf(data, false), () => found.map(({ text }) => text).join("\n\n") || "No resources found.");
    },
  );
}

export function addStatusCommands(program: Command, define: Define): void {
  define(
    program
      .command("status")
      .description("show the project at a glance, or outside one, every project on the engine")
      .option("-a, --all", "show every project on the engine")
      .addOption(FORMAT),
    "status -p shop",
    async (call) => {
      const overview = call.flags.all ? undefined : await projectStatus(call);
      if (overview) return call.show(overview, () => projectText(overview));
      const projects = await engineStatus(call);
      await call.show({ projects }, () => engineText(projects));
    },
  );
  define(
    program
      .command("ps [service...]")
      .description("list the project's replicas and one-off containers")
      .option("-q, --quiet", "only their IDs")
      // Stopped ones are listed anyway.
      .addOption(new Option("-a, --all").hideHelp())
      .addOption(FORMAT),
    "ps web",
    async (call) => {
      const items = await ps(call, serviceNames(call.words));
      await call.show({ items }, () =>
        call.flags.quiet ? items.map(({ id }) => id).join("\n") : processTable(items, { wide: true }),
      );
    },
  );
}
