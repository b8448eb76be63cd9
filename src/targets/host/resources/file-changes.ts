// What a changed file means for its service: a reload, or new containers. A proxy's new configuration is checked
// first, and reloaded with its ports open where it can be.

import { inspectContainer, readContainerFile } from "#docker";
import type { DeclaredMount, Goal, History, Identity, Replica } from "#model";
import { gatewayFor, isLive, runs } from "#model";
import type { ServiceFacts } from "#plan/service";
import type { Host } from "#targets/shared/target";
import { RELOADABLE } from "#traffic/proxies/all";
import type { Reloadable } from "#traffic/proxies/reloadable";
import { omit, refusal } from "#util";
import { containerFiles } from "../containers/copied-files.ts";
import { runHelper } from "../containers/helper.ts";
import { templateOf } from "../containers/template.ts";
import { compareFiles, deletedMounts, type FileComparison, readInside } from "./mounted-files.ts";

export interface MountChange extends FileComparison {
  /** Set if a file has changed. */
  readonly cause?: string;
  readonly reloads?: boolean;
  readonly proxy?: Reloadable;
  readonly notes?: readonly string[];
}

export async function fileChange(
  host: Host,
  { workload }: Goal,
  identity: Identity,
  all: readonly Replica[],
  history: History,
): Promise<MountChange | undefined> {
  const replicas = all.filter((replica) => replica.state === "running" && runs(replica, identity));
  const known = history.services[workload.name]?.mounted;
  const comparison = await compareFiles(host, workload, replicas, known, history.key);
  const [first] = replicas;
  if (!comparison?.changed.length || !first) return comparison;
  const cause = `${comparison.changed.map(({ title }) => title).join(", ")} changed`;
  const proxy = gatewayFor(workload) ? undefined : RELOADABLE.find(({ command }) => command.test(first.command));
  if (!proxy && !gatewayFor(workload)) return { ...comparison, cause };
  for (const replica of replicas) {
    for (const mount of comparison.changed) {
      const inPlace = await seesInPlace(host, replica, mount);
      if (await (proxy?.takesUp(host.engine, replica, mount, inPlace) ?? inPlace)) continue;
      const note = `A reload would not do: the container holds on to the file that ${mount.source} was before. Mount its folder instead, and a change needs no new container.`;
      return { ...comparison, cause, proxy, notes: inPlace ? [] : [note] };
    }
  }
  return { ...comparison, cause, proxy, reloads: true };
}

/** Whether the container sees what the host has now. It does not if the file was replaced, and not written to. */
async function seesInPlace(host: Host, replica: Replica, { target }: DeclaredMount): Promise<boolean> {
  const present = await readContainerFile(host.engine, replica.id, target);
  if (!present) return (await deletedMounts(host, replica))?.includes(target) === false;
  return (await readInside(host, replica, target)) === new TextDecoder().decode(present);
}

/** A copy of the container mounts the files anew, and so checks what a new one would start with. */
export async function checkProxy(
  host: Host,
  { goal, replicas }: ServiceFacts,
  proxy: Reloadable | undefined,
): Promise<void> {
  const replica = replicas.find(isLive);
  if (!proxy || !replica) return;
  const container = await inspectContainer(host.engine, replica.id);
  if (!container) return;
  const { Config, HostConfig, Endpoints } = templateOf(container, undefined);
  const [program = "", ...args] = proxy.checking([...(Config.Entrypoint ?? []), ...(Config.Cmd ?? [])]);
  const lines: string[] = [];
  const helper = {
    Config: {
      ...omit(Config, "ExposedPorts", "MacAddress"),
      Image: goal.pinned?.imageId ?? container.Image,
      Entrypoint: [program],
      Cmd: args,
      Tty: false,
      Healthcheck: { Test: ["NONE"] },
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
