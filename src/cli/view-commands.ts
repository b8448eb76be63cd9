import { type Command, Option } from "commander";
import { describe } from "../commands/describe.ts";
import { get, type Listing } from "../commands/get.ts";
import { refusal } from "../model/errors.ts";
import { descriptionText, listingText } from "../report/views.ts";
import { formatOption } from "./options.ts";
import type { Define } from "./runner.ts";

const SPELLINGS: Readonly<Record<Listing["kind"], RegExp>> = {
  deployments: /^(deployments?|deploy)(\.apps)?$/i,
  replicasets: /^(replicasets?|rs)(\.apps)?$/i,
  pods: /^(pods?|po)$/i,
};
const KINDS = Object.keys(SPELLINGS) as Listing["kind"][];

/** Reads `pods`, `pod NAME`, `pod/NAME`, `deploy,rs` and `all`. */
function kindsAndNames([first = "", ...rest]: readonly string[]): [Listing["kind"][], string[]] {
  const [kinds = "", name] = first.split(/\/(.*)/s);
  const found = kinds.split(",").flatMap((word) => {
    const kind = word === "all" ? KINDS : KINDS.find((candidate) => SPELLINGS[candidate].test(word));
    if (!kind) throw refusal(`"${word}" is not a kind of resource.`, `There are: ${KINDS.join(", ")}.`);
    return kind;
  });
  return [found, [name ?? [], rest.map((word) => word.replace(`${kinds}/`, ""))].flat()];
}

export function addViewCommands(program: Command, define: Define): void {
  define(
    program
      .command("get <kind> [name...]")
      .description("list deployments, replica sets (rs) or pods")
      .addOption(new Option("-o, --output <format>", "more columns, or data").choices(["wide", "json", "yaml"]))
      .addOption(formatOption().hideHelp()),
    "get pods -o wide",
    async ({ context, words, flags, show }) => {
      const listings = await get(context, ...kindsAndNames(words), flags);
      const items = listings.flatMap(({ kind, items }) => items.map((item) => ({ kind: kind.slice(0, -1), ...item })));
      const tables = listings
        .filter((listing) => listing.items.length > 0)
        .map((listing) => listingText(listing, flags.output === "wide"));
      await show({ items }, () => tables.join("\n\n") || "No resources found.");
    },
  );
  define(
    program
      .command("describe <kind> [name...]")
      .description("show a deployment or a pod in detail")
      .addOption(formatOption()),
    "describe deployment web",
    async ({ context, words, flags, show }) => {
      const [[kind, ...more], names] = kindsAndNames(words);
      if (more.length > 0 || (kind !== "deployments" && kind !== "pods"))
        throw refusal("Only a deployment or a pod can be described.");
      const items = await describe(context, kind === "pods" ? "pod" : "deployment", names, flags);
      await show({ items }, () => items.map(descriptionText).join("\n\n") || "No resources found.");
    },
  );
}
