// A proxy whose mounted configuration has changed is checked first, and reloaded with its ports open where it can be.

import { posix } from "node:path";
import { readContainerFile } from "#docker/archive";
import { inspectContainer } from "#docker/containers";
import { exec } from "#docker/exec";
import type { Goal } from "#model/goal";
import type { Replica } from "#model/replica";
import type { DeclaredMount } from "#model/storage";
import { omit } from "#util/data";
import { failure, refusal } from "#util/errors";
import { containerFiles } from "../containers/copied-files.ts";
import { runHelper } from "../containers/helper.ts";
import { templateOf } from "../containers/template.ts";
import type { Host } from "../host.ts";
import { signalNginx } from "../nginx.ts";
import { deletedMounts } from "./mounted-files.ts";

export interface Reloadable {
  readonly name: string;
  /** Turns the container's command into one that only checks the configuration. */
  checking(command: readonly string[]): string[];
  /** Whether a reload would take the file up. `inPlace` says that the container sees its present text. */
  takesUp(host: Host, replica: Replica, mount: DeclaredMount, inPlace: boolean): Promise<boolean>;
  reload(host: Host, replica: Replica): Promise<void>;
}

const NGINX: Reloadable = {
  name: "nginx",
  checking: (command) => [...command, "-t"],
  // The official image renders its templates, and runs its scripts, only at a start.
  takesUp: async (_host, _replica, { target }, inPlace) => inPlace && !/template|docker-entrypoint/.test(target),
  reload: (host, { id }) => signalNginx(host, id),
};

const caddyfileOf = ({ command }: Replica): string => /--config[ =](\S+)/.exec(command)?.[1] ?? "";

const CADDY: Reloadable = {
  name: "Caddy",
  checking: (command) =>
    command.flatMap((word) => (word === "run" ? "validate" : /^--(watch|resume|environ)$/.test(word) ? [] : word)),
  async takesUp({ engine }, replica, { target }, inPlace) {
    const text = (await readContainerFile(engine, replica.id, caddyfileOf(replica)))?.toString();
    return text !== undefined && !/^\s*admin\s/m.test(text) && (inPlace || target === caddyfileOf(replica));
  },
  async reload({ engine, signal }, replica) {
    // From standard input, since the container may hold on to a file that has been replaced.
    const path = caddyfileOf(replica);
    const input = (await readContainerFile(engine, replica.id, path))?.toString();
    const command = ["caddy", "reload", "--config=-", "--adapter=caddyfile", "--force"];
    const { status, output } = await exec(engine, replica.id, command, {
      input,
      workingDir: posix.dirname(path),
      signal,
    });
    if (status !== 0) throw failure(`Caddy did not take its configuration: ${output.trim().split("\n").at(-1)}`);
  },
};

/** Only where the proxy is the container's own command: a script around it may do more with the files. */
export function proxyIn({ command }: Replica): Reloadable | undefined {
  if (/^(\S*entrypoint\S* )?(\S*\/)?(nginx|openresty)( |$)/.test(command)) return NGINX;
  return /^(\S*\/)?caddy run .*--config[ =]\/\S*Caddyfile/.test(command) ? CADDY : undefined;
}

/** Whether the container sees what the host has now. It does not if the file was replaced, and not written to. */
export async function seesInPlace(host: Host, replica: Replica, { target }: DeclaredMount): Promise<boolean> {
  const present = await readContainerFile(host.engine, replica.id, target);
  if (!present) return (await deletedMounts(host, replica))?.includes(target) === false;
  const { status, output } = await exec(host.engine, replica.id, ["cat", target]).catch(() => ({
    status: 1,
    output: "",
  }));
  return status === 0 && output === new TextDecoder().decode(present);
}

/** A copy of the container mounts the files anew, and so checks what a new one would start with. */
export async function checkProxy(host: Host, proxy: Reloadable, replica: Replica, goal: Goal): Promise<void> {
  const container = await inspectContainer(host.engine, replica.id);
  if (!container) return;
  const { Config, HostConfig, Endpoints } = templateOf(container, undefined);
  const [program = "", ...args] = proxy.checking([...(Config.Entrypoint ?? []), ...(Config.Cmd ?? [])]);
  const lines: string[] = [];
  const helper = {
    Config: {
      ...omit(Config, "ExposedPorts", "MacAddress"),
      ...{
        Image: goal.pinned?.imageId ?? container.Image,
        Entrypoint: [program],
        Cmd: args,
        Tty: false,
        Healthcheck: { Test: ["NONE"] },
      },
    },
    HostConfig: {
      ...omit(HostConfig, "PortBindings", "RestartPolicy", "Binds", "Mounts", "LogConfig", "Links"),
      VolumesFrom: [replica.id],
    },
    Endpoints,
    files: containerFiles(goal),
  };
  if ((await runHelper(host, helper, (line) => lines.push(line))) === 0) return;
  for (const text of lines.slice(-10)) host.emit({ type: "output", service: replica.service, text });
  throw refusal(
    `${proxy.name} rejects the new configuration of service ${replica.service}, and still serves with the old one.`,
    "Correct the file before anything restarts it, and deploy again.",
  );
}
