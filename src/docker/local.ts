// The engine on the user's own machine, while a command is aimed at a server.

import { omit } from "#util";
import type { DockerCli } from "./cli.ts";
import { Engine } from "./engine.ts";

const ENGINE_VARIABLES = ["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"];

/** `docker` with no choice of engine, or with `ORCHESTRATE_BUILD_HOST`, which is an address or a context. */
export function localCli(cli: DockerCli): DockerCli {
  const chosen = cli.env.ORCHESTRATE_BUILD_HOST;
  const choice = chosen && { [chosen.includes("://") ? "DOCKER_HOST" : "DOCKER_CONTEXT"]: chosen };
  return {
    ...cli,
    flags: cli.flags.filter((flag, index) => /^--config(=|$)/.test(flag) || cli.flags[index - 1] === "--config"),
    env: { ...omit(cli.env, ...ENGINE_VARIABLES), ...choice },
  };
}

export async function withLocalEngine<T>(cli: DockerCli, use: (local: Engine) => Promise<T>): Promise<T> {
  const hint = "--send takes images from that engine. Start it, or name another with ORCHESTRATE_BUILD_HOST.";
  const local = await Engine.connect(localCli(cli), hint);
  return use(local).finally(() => local.close());
}
