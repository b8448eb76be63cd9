import { type Command, InvalidArgumentError, Option } from "commander";
import { isDeployment } from "#commands/get";
import { byHistory } from "#session/find-project";
import { withSession } from "#session/session";
import { refusal } from "#util/errors";
import { colouredDiff, inert } from "#views/text";
import { formatOption, oneService, targetOption } from "../options.ts";
import type { Action, Define } from "../runner.ts";
import { changingObjects } from "./manifests.ts";

interface Port {
  readonly target: number;
  readonly published?: string;
}

function collectPort(text: string, earlier: readonly Port[] = []): Port[] {
  const [, published, target, protocol = "tcp"] = /^(?:(\d+):)?(\d+)(?:\/(\w+))?$/.exec(text) ?? [];
  if (protocol.toLowerCase() !== "tcp") throw new InvalidArgumentError("A gateway carries only TCP and HTTP, not UDP.");
  if (![published ?? "1", target].every((port) => Number(port) >= 1 && Number(port) <= 65535)) {
    throw new InvalidArgumentError("It must be TARGET or HOST:TARGET, with ports from 1 to 65535.");
  }
  return [...earlier, { target: Number(target), published }];
}

const exposeDeployment: Action = changingObjects(async ({ context, words, flags }) => {
  if (flags.image)
    throw refusal(
      "--image is for a Compose service.",
      "ORCHESTRATE_GATEWAY_IMAGE picks the image of a Service's gateway.",
    );
  const exposure = {
    ports: ((flags.port ?? []) as Port[]).map(({ target, published }) =>
      published ? { port: Number(published), targetPort: target } : { port: target },
    ),
    targetPort: /^\d+$/.test(flags.targetPort) ? Number(flags.targetPort) : flags.targetPort,
    type: flags.type,
    name: flags.name,
    appProtocol: flags.tcp ? "tcp" : undefined,
  };
  const edits = await import("#commands/kube-edits");
  return withSession(context, flags, byHistory(context, flags, "writes"), (session) =>
    edits.exposeDeployment(session, oneService(words), exposure),
  );
});

export function addExposeCommand(program: Command, define: Define): void {
  define(
    program
      .command("expose <service...>")
      .usage("[options] <service>")
      .description("put a gateway in front of a service, so that deploys lose no request")
      .option("--port <[host:]target>", "a port that the service does not publish; may be repeated", collectPort)
      .addOption(new Option("--http", "the ports speak HTTP").conflicts("tcp"))
      .option("--tcp", "carry the ports as plain TCP")
      .option("--image <image>", "the HAProxy image of the gateway")
      .option("--target-port <port>", "for a Deployment: the pods' port, by number or name (default: --port)")
      .addOption(
        new Option("--type <type>", "for a Deployment: the Service's type").choices([
          "ClusterIP",
          "NodePort",
          "LoadBalancer",
        ]),
      )
      .option("--name <name>", "for a Deployment: the Service's name (default: the Deployment's)")
      .addOption(new Option("--protocol <protocol>").choices(["TCP"]).hideHelp())
      .option("--dry-run", "show the edit and write nothing")
      .addOption(targetOption())
      .addOption(formatOption()),
    "expose web --http",
    async (call): Promise<number | undefined> => {
      const { context, words, flags, reporter } = call;
      const show = (...args: Parameters<typeof call.show>): Promise<undefined> =>
        call.show(...args).then(() => undefined);
      const service = oneService(words);
      if (await isDeployment(context, service, flags)) return (await exposeDeployment(call)) ?? undefined;
      if (flags.targetPort || flags.type || flags.name)
        throw refusal(
          `--target-port, --type and --name are for a Deployment, and ${service} is none.`,
          "-n names its namespace.",
        );
      const result = await (await import("#commands/expose")).expose(context, service, flags);
      if (result.kind === "already-exposed")
        return show(result, () => inert(`${service} is already behind ${result.gateway}. Nothing was changed.`));
      if (result.kind === "by-hand") {
        if (flags.format !== "json")
          reporter.data(inert([result.paste, ...result.notes.map((note) => `# ${note}`)].join("\n")));
        throw refusal(
          `${result.reason} Nothing was changed.`,
          flags.format === "json" ? result.paste : "Make the edit by hand, as printed above.",
        );
      }
      const closing = flags.dryRun
        ? "Dry run: nothing was changed."
        : "No container was changed. `docker orchestrate deploy` starts the gateway.";
      const { diff, notes, files } = result;
      return show({ kind: "edit", files: files.map(({ path }) => path), diff, notes }, () =>
        [colouredDiff(diff, reporter.paint), "", ...notes.map(inert), closing].join("\n"),
      );
    },
  );
}
