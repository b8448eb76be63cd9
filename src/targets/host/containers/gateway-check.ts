// A gateway that takes the place of something that serves has its configuration checked before that is stopped.

import { containerTemplate, type PinnedGoal } from "#model";
import { isAdmissionNetwork } from "#plan/admission";
import type { Host } from "#targets/shared/target";
import { CHECK_COMMAND, rejection } from "#traffic/gateway/reload";
import { filterEntries, omit } from "#util";
import { containerFiles } from "./copied-files.ts";
import { runHelper } from "./helper.ts";

export async function checkNewGateway(host: Host, goal: PinnedGoal): Promise<void> {
  const { Config, HostConfig, Endpoints } = containerTemplate(goal.pinned);
  const networks = Object.keys(Endpoints).filter((name) => !isAdmissionNetwork(host.project, name));
  const lines: string[] = [];
  const helper = {
    Config: {
      ...omit(Config, "ExposedPorts"),
      Image: goal.pinned.imageId,
      ...CHECK_COMMAND,
      Healthcheck: { Test: ["NONE"] },
    },
    HostConfig: {
      ...omit(HostConfig, "PortBindings", "RestartPolicy", "LogConfig"),
      NetworkMode: networks[0] ?? "none",
    },
    Endpoints: filterEntries(Endpoints, (name) => networks.includes(name)),
    files: containerFiles(goal),
  };
  if ((await runHelper(host, helper, (line) => lines.push(line))) !== 0) throw rejection(lines.join("\n"));
}
