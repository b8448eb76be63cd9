// How to call the Docker CLI, and where it looks for its plugins.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { DockerCli } from "#docker";
import type { Invocation } from "./invocation.ts";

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

const SYSTEM_FOLDERS = ["/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec"].map(
  (prefix) => `${prefix}/docker/cli-plugins`,
);

const configFolder = ({ dockerEnv }: Invocation): string =>
  resolve(dockerEnv.DOCKER_CONFIG || process.env.DOCKER_CONFIG || join(homedir(), ".docker"));

export const userPluginFolder = (invocation: Invocation): string => join(configFolder(invocation), "cli-plugins");

function extraFolders(invocation: Invocation): string[] {
  try {
    const config = JSON.parse(readFileSync(join(configFolder(invocation), "config.json"), "utf8"));
    return (config.cliPluginsExtraDirs ?? []).map((folder: string) => resolve(folder));
  } catch {
    // Docker also goes on without a configuration that it cannot read.
    return [];
  }
}

/** The program that `docker NAME` runs. */
export const findPlugin = (invocation: Invocation, name: string): string | undefined =>
  [...extraFolders(invocation), userPluginFolder(invocation), ...SYSTEM_FOLDERS]
    .map((folder) => join(folder, `docker-${name}`))
    .find(existsSync);
