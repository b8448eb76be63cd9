import { basename } from "node:path";
import { type Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { expose } from "#commands/expose";
import { maintenance } from "#commands/maintenance";
import type { ExposeFlags, ExposeResult } from "#kinds/kind";
import { SERVICE_TYPES } from "#kinds/network/service-schema";
import { acmeServer, DOMAIN_FORM, emailAddress, parseDomain } from "#traffic/edge/sites";
import { fileName } from "#traffic/expose/gateway-file";
import { subnet } from "#traffic/gateway/settings";
import { refusal } from "#util";
import { colouredDiff, inert } from "#views/text";
import { EXIT, FORMAT, group, oneService, TARGET } from "../options.ts";
import { type CommandCall, type Define, showSummary } from "../runner.ts";
import { oneWorkload } from "../workload-words.ts";

type Port = NonNullable<ExposeFlags["port"]>[number];

function collectPort(text: string, earlier: readonly Port[] = []): Port[] {
  const [, published, target, protocol = "tcp"] = /^(?:(\d+):)?(\d+)(?:\/(\w+))?$/.exec(text) ?? [];
  if (protocol.toLowerCase() !== "tcp") throw new InvalidArgumentError("A gateway carries only TCP and HTTP, not UDP.");
  if (![published ?? "1", target].every((port) => Number(port) >= 1 && Number(port) <= 65535)) {
    throw new InvalidArgumentError("It must be TARGET or HOST:TARGET, with ports from 1 to 65535.");
  }
  return [...earlier, { target: Number(target), published }];
}

const checked =
  <T>(parse: (text: string) => T | undefined, form: string) =>
  (text: string): T => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${form}.`);
    return value;
  };

const collectProxy = (text: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  checked(subnet, "an address, or a subnet such as 10.0.0.0/8")(text),
];

function collectDomain(text: string, earlier: readonly string[] = []): string[] {
  const { host, path } = checked(parseDomain, DOMAIN_FORM)(text);
  return [...earlier, host + path];
}

async function showEdit({ words, flags, reporter, show }: CommandCall, result: ExposeResult): Promise<void> {
  if (result.kind === "already-exposed")
    return show(result, () =>
      [...result.notes, `${oneService(words)} is already behind ${result.gateway}. Nothing was changed.`]
        .map(inert)
        .join("\n"),
    );
  if (result.kind === "by-hand") {
    const json = flags.format === "json";
    if (!json) reporter.data(inert([result.paste, ...result.notes.map((note) => `# ${note}`)].join("\n")));
    throw refusal(
      `${result.reason} Nothing was changed.`,
      json ? result.paste : "Make the edit by hand, as printed above.",
    );
  }
  const closing = flags.dryRun
    ? "Dry run: nothing was changed."
    : "No container was changed. `docker orchestrate deploy` puts this into effect.";
  const name = fileName(oneService(words));
  const generated = result.files.some(({ path }) => basename(path) === name)
    ? [
        inert(
          `${name} ${flags.dryRun ? "would be" : "was"} generated from these settings. Keep it with your other files.`,
        ),
      ]
    : [];
  const { diff, notes, files } = result;
  return show({ kind: "edit", files: files.map(({ path }) => path), diff, notes }, () =>
    [...(diff ? [colouredDiff(diff, reporter.paint), ""] : []), ...generated, ...notes.map(inert), closing].join("\n"),
  );
}

export function addExposeCommand(program: Command, define: Define): void {
  define(
    program
      .command("expose <service...>")
      .usage("[options] <service>")
      .description("put a gateway in front of a service, so that deploys lose no request")
      .option("--port <[host:]target>", "a port that the service does not publish; may be repeated", collectPort)
      .addOption(new Option("--http", "the ports speak HTTP").conflicts(["tcp", "http2", "grpc"]))
      .addOption(new Option("--http2", "the ports speak HTTP/2 without TLS, as gRPC does").conflicts("tcp"))
      .addOption(new Option("--grpc", "the same as --http2").conflicts("tcp"))
      .option("--tcp", "carry the ports as plain TCP")
      .option("--probe <path>", "the path or URL at which the gateway asks whether a replica is well")
      .option("--sticky", "keep each session on one replica, by a cookie")
      .option(
        "--trusted-proxy <address>",
        "believe the forwarding headers of this address or subnet; may be repeated",
        collectProxy,
      )
      .option("--domain <host[/path]>", "serve it over HTTPS at this address; may be repeated", collectDomain)
      .option("--certificate <file>", "a PEM file of a certificate and its key, for its domains or else its ports")
      .option(
        "--acme-server <url>",
        "where its domains get certificates (default: Let's Encrypt)",
        checked(acmeServer, "an https:// URL"),
      )
      .option("--acme-email <address>", "the contact for that authority", checked(emailAddress, "an e-mail address"))
      .option("--acme-root <file>", "a PEM file of the root by which the ACME server itself is trusted")
      .option("--force", "overwrite a generated file that has been edited")
      .option("--image <image>", "the HAProxy image of the gateway")
      .option("--target-port <port>", "for a Deployment: the pods' port, by number or name (default: --port)")
      .addOption(new Option("--type <type>", "for a Deployment: the Service's type").choices(SERVICE_TYPES))
      .option("--name <name>", "for a Deployment: the Service's name (default: the Deployment's)")
      .addOption(new Option("--protocol <protocol>").choices(["TCP"]).hideHelp())
      .option("--dry-run", "show the edit and write nothing")
      .addOption(TARGET)
      .addOption(FORMAT),
    "expose web --http",
    async (call): Promise<number> => {
      const result = await expose(...(await oneWorkload(call)));
      if ("plan" in result) return showSummary(call, result);
      await showEdit(call, result);
      return EXIT.ok;
    },
  );
}

export function addMaintenanceCommands(program: Command, define: Define): void {
  const parent = group(program, "maintenance", "have a service's gateway answer 503 with a page", "maintenance on web");
  const command = (name: string, description: string): Command<unknown[]> =>
    parent.command(`${name} <service...>`).usage("[options] <service>").description(description);
  define(
    command("on", "answer every request with the page, through deploys and reboots").option(
      "--page <file>",
      "an HTML file of your own",
    ),
    "maintenance on web --page back-soon.html",
    (call) => maintenance(call, oneService(call.words), true),
  );
  define(command("off", "pass requests on to the service again"), "maintenance off web", (call) =>
    maintenance(call, oneService(call.words), false),
  );
}
