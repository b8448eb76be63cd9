// The nodes pull for themselves, so a service carries the user's login to its image's registry, and to no other.

import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { runDocker } from "#docker";
import type { Host } from "#targets/shared/target";

const HUB = "https://index.docker.io/v1/";

interface CliConfig {
  readonly auths?: Readonly<Record<string, { readonly auth?: string; readonly identitytoken?: string }>>;
  readonly credsStore?: string;
  readonly credHelpers?: Readonly<Record<string, string>>;
}

/** Undefined for Docker Hub. */
export const registryOf = (image: string): string | undefined =>
  /^(?!(?:index\.)?docker\.io\/)(localhost|[^/]*[.:][^/]*)\//.exec(image)?.[1];

const hostOf = (address: string): string => address.replace(/^https?:\/\//, "").replace(/\/.*/, "");

async function loginFor({ cli, hooks }: Host, server: string): Promise<object | undefined> {
  // The hooks' environment has what `docker --config` said.
  const configDirectory = hooks.env.DOCKER_CONFIG || join(homedir(), ".docker");
  const config: CliConfig = await readFile(join(configDirectory, "config.json"), "utf8")
    .then(JSON.parse)
    .catch(() => ({}));
  const helper = config.credHelpers?.[server] ?? config.credsStore;
  if (helper) {
    const program = { ...cli, program: `docker-credential-${helper}`, flags: [] };
    const answer = await runDocker(program, ["get"], { input: server }).catch(() => undefined);
    if (!answer?.ok) return undefined;
    const { Username: username, Secret: password } = JSON.parse(answer.stdout);
    return username === "<token>" ? { identitytoken: password } : { username, password };
  }
  const entry = Object.entries(config.auths ?? {}).find(([address]) => hostOf(address) === hostOf(server))?.[1];
  const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(entry?.auth ?? "", "base64").toString()) ?? [];
  return username || entry?.identitytoken ? { username, password, identitytoken: entry?.identitytoken } : undefined;
}

export async function registryHeaders(cluster: Host, image: string): Promise<Record<string, string>> {
  const serveraddress = registryOf(image) ?? HUB;
  const login = image.startsWith("sha256:") ? undefined : await loginFor(cluster, serveraddress);
  if (!login) return {};
  // The engine wants the URL alphabet with padding, which Node's base64url leaves out.
  const encoded = Buffer.from(JSON.stringify({ ...login, serveraddress })).toString("base64");
  return { "x-registry-auth": encoded.replaceAll("+", "-").replaceAll("/", "_") };
}
