// Where the Docker CLI looks for its plugins.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Invocation } from "./invocation.ts";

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
