import { posix } from "node:path";
import { exec, readContainerFile } from "#docker";
import type { Replica } from "#model";
import { failure } from "#util";
import { textAt } from "./proxy.ts";
import type { Reloadable } from "./reloadable.ts";

const caddyfileOf = ({ command }: Pick<Replica, "command">): string => /--config[ =](\S+)/.exec(command)?.[1] ?? "";

export const CADDY: Reloadable = {
  name: "Caddy",
  runs: ({ image, command }) => /caddy/i.test(`${image} ${command}`),
  // Files that it imports are usually beside it.
  configuration: async (engine, container) => {
    const path = caddyfileOf(container);
    const others = path.startsWith("/") && !path.startsWith("/etc/caddy/") ? [path] : [];
    return `${container.command}\n${await textAt(engine, container.id, ["/etc/caddy", ...others])}`;
  },
  folders: /^\/etc\/caddy(\/|$)/,
  command: /^(\S*\/)?caddy run .*--config[ =]\/\S*Caddyfile/,
  checking: (command) =>
    command.flatMap((word) => (word === "run" ? "validate" : /^--(watch|resume|environ)$/.test(word) ? [] : word)),
  async takesUp(engine, replica, { target }, inPlace) {
    const text = (await readContainerFile(engine, replica.id, caddyfileOf(replica)))?.toString();
    return text !== undefined && !/^\s*admin\s/m.test(text) && (inPlace || target === caddyfileOf(replica));
  },
  async reload(engine, replica, signal) {
    // From standard input, since the container may hold on to a file that has been replaced.
    const path = caddyfileOf(replica);
    const input = (await readContainerFile(engine, replica.id, path))?.toString();
    const command = ["caddy", "reload", "--config=-", "--adapter=caddyfile", "--force"];
    const workingDir = posix.dirname(path);
    const { status, output } = await exec(engine, replica.id, command, { input, workingDir, signal });
    if (status !== 0) throw failure(`Caddy did not take its configuration: ${output.trim().split("\n").at(-1)}`);
  },
};
