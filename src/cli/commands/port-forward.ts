import { isIP } from "node:net";
import type { Command } from "@commander-js/extra-typings";
import { type Forward, portForward } from "#commands/port-forward";
import { refusal } from "#util";
import { collectList } from "../options.ts";
import type { Define } from "../runner.ts";
import { podName } from "../words.ts";

/** `8080`, `8080:80`, `:80` or `8080:http`. */
export function parseForward(text: string): Forward {
  const [, local, number, name] = /^(?:(\d*):)?(?:([1-9]\d*)|([a-z][a-z0-9-]*))$/.exec(text) ?? [];
  if (!(number ?? name) || Number(local) > 65535 || Number(number) > 65535)
    throw refusal(`"${text}" is not a port to forward.`, "Write PORT, LOCAL:REMOTE, or :REMOTE for any free port.");
  return { local: local === undefined ? undefined : Number(local), remote: name ?? Number(number) };
}

export function addPortForwardCommand(program: Command, define: Define): void {
  define(
    program
      .command("port-forward <service> <port...>")
      .usage("[options] <pod|service|kind/name> <[local:]remote...>")
      .description("reach the ports of a replica from this machine")
      .option("--address <addresses>", "where to listen; a comma list (default: localhost)", collectList),
    "port-forward deployment/web 8080:80",
    (call) => {
      const [name, ...ports] = call.words;
      const { address = ["localhost"] } = call.flags;
      const bad = address.find((one) => one !== "localhost" && !isIP(one));
      if (bad !== undefined) throw refusal(`--address must be localhost or an IP address, not "${bad}".`);
      return portForward({ ...call, flags: { ...call.flags, address } }, podName(name), ports.map(parseForward));
    },
  );
}
