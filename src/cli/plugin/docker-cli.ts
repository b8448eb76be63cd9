import { existsSync, realpathSync } from "node:fs";
import type { DockerCli } from "#docker/cli";
import type { Invocation } from "./invocation.ts";
import { findPlugin } from "./plugins.ts";

/** Compose spells the folder as the shell does, links and all, and its labels are compared with ours. */
function workingDirectory(): string {
  const { PWD = "" } = process.env;
  return PWD.startsWith("/") && existsSync(PWD) && realpathSync(PWD) === process.cwd() ? PWD : process.cwd();
}

export function dockerCli(invocation: Invocation): DockerCli {
  const caller = process.env.DOCKER_CLI_PLUGIN_ORIGINAL_CLI_COMMAND;
  return {
    // For completion, Docker gives the plugin's path as its own.
    program: caller && !caller.endsWith("/docker-orchestrate") ? caller : "docker",
    flags: invocation.dockerFlags,
    env: { ...process.env, DOCKER_CLI_PLUGIN_SOCKET: undefined, DOCKER_CLI_PLUGIN_ORIGINAL_CLI_COMMAND: undefined },
    cwd: workingDirectory(),
    // Unless Docker has called us, `docker` may be a wrapper that finds its plugins by other rules.
    compose: caller && findPlugin(invocation, "compose"),
  };
}
