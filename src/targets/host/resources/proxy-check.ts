// A proxy whose mounted configuration has changed is checked first, and reloaded with its ports open where it can be.

import { readContainerFile } from "#docker/archive";
import { inspectContainer } from "#docker/containers";
import { exec } from "#docker/exec";
import type { Goal } from "#model/goal";
import type { Replica } from "#model/replica";
import type { DeclaredMount } from "#model/storage";
import type { Host } from "#targets/shared/target";
import type { Reloadable } from "#traffic/proxies/reloadable";
import { omit } from "#util/data";
import { refusal } from "#util/errors";
import { containerFiles } from "../containers/copied-files.ts";
import { runHelper } from "../containers/helper.ts";
import { templateOf } from "../containers/template.ts";
import { deletedMounts } from "./mounted-files.ts";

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
