import { type Command, InvalidArgumentError, Option } from "commander";
import { describe } from "#commands/describe";
import { get, type LabelTest, type Listing } from "#commands/get";
import { refusal } from "#util/errors";
import { descriptionText, listingText } from "#views/views";
import { kindsAndNames } from "../kinds.ts";
import { formatOption } from "../options.ts";
import type { Define } from "../runner.ts";

function selector(text: string): LabelTest[] {
  return text.split(",").map((term) => {
    const [, absent, key, operator, value] = /^\s*(!)?([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*))?\s*$/.exec(term) ?? [];
    if (!key) throw new InvalidArgumentError("It must be a comma list of KEY=VALUE, KEY!=VALUE, KEY and !KEY.");
    return { key, value, wanted: !absent && operator !== "!=" };
  });
}

/** Objects that came from manifests are shown as manifests, and the rest as their views. */
function dataOf(listings: readonly Listing[], single: boolean): unknown {
  const items = listings.flatMap(({ kind, items }) =>
    items.map((item) => ("manifest" in item && item.manifest) || { kind: kind.slice(0, -1), ...item }),
  );
  if (!items.some((item) => "apiVersion" in item)) return { items };
  return single && items.length === 1 ? items[0] : { apiVersion: "v1", kind: "List", items };
}

const namesText = ({ kind, items }: Listing): string =>
  items
    .map(({ name }) => `${kind.slice(0, -1)}${["deployments", "replicasets"].includes(kind) ? ".apps" : ""}/${name}`)
    .join("\n");

export function addViewCommands(program: Command, define: Define): void {
  define(
    program
      .command("get <kind> [name...]")
      .description("list deployments, replica sets (rs), pods, services, configmaps, secrets or claims (pvc)")
      .addOption(new Option("-o, --output <format>", "more columns, or data").choices(["wide", "json", "yaml", "name"]))
      .option("-l, --selector <labels>", "only those with these labels, such as app=web", selector)
      .option("--no-headers", "leave the titles of the columns out")
      .addOption(formatOption().hideHelp()),
    "get pods -o wide",
    async ({ context, words, flags, show }) => {
      const [kinds, names] = kindsAndNames(words);
      const listings = await get(context, kinds, names, flags);
      const found = listings.filter((listing) => listing.items.length > 0);
      await show(dataOf(listings, names.length === 1), () => {
        if (flags.output === "name") return found.map(namesText).join("\n");
        const tables = found.map((listing) => listingText(listing, flags.output === "wide"));
        if (!flags.headers) return tables.map((table) => table.replace(/^.*\n/, "")).join("\n");
        return tables.join("\n\n") || "No resources found.";
      });
    },
  );

  define(
    program
      .command("describe <kind> [name...]")
      .description("show a deployment, a pod or another object in detail")
      .addOption(formatOption()),
    "describe deployment web",
    async ({ context, words, flags, show }) => {
      const [[kind, ...more], names] = kindsAndNames(words);
      if (!kind || more.length > 0) throw refusal("Only one kind can be described at a time.");
      if (kind === "deployments" || kind === "pods") {
        const items = await describe(context, kind === "pods" ? "pod" : "deployment", names, flags);
        return show({ items }, () => items.map(descriptionText).join("\n\n") || "No resources found.");
      }
      const [listings, { detailText }] = await Promise.all([
        get(context, [kind], names, flags),
        import("#views/kube-views"),
      ]);
      return show(dataOf(listings, false), () => listings.flatMap(detailText).join("\n\n") || "No resources found.");
    },
  );
}
