import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BIN } from "./project.js";
import { docker, expectStatus, start } from "./run.js";

/** The address of the current engine, and the programs of the user's plugins, by name. */
export const ENDPOINT = await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}");
export const PLUGINS = Object.fromEntries(
  JSON.parse(await docker("info", "--format={{json .ClientInfo.Plugins}}"))
    .filter(({ Err }) => !Err)
    .map(({ Name, Path }) => [Name, Path]),
);

export function temporaryFolder(t) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "orchestrate-")));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The variables for a Docker configuration of the test's own, with this build, Compose and the given plugins. */
export function dockerConfig(t, plugins = {}) {
  const folder = temporaryFolder(t);
  mkdirSync(`${folder}/cli-plugins`);
  for (const [name, path] of Object.entries({ compose: PLUGINS.compose, orchestrate: BIN, ...plugins }))
    if (path) symlinkSync(path, `${folder}/cli-plugins/docker-${name}`);
  return { DOCKER_CONFIG: folder, DOCKER_HOST: ENDPOINT, DOCKER_CONTEXT: undefined };
}

/** Like a project's own `start`, `exits` and `ok`, but through `docker FLAGS orchestrate`. */
export function asPlugin(t, p, env, flags = []) {
  const self = {
    start(args, variables) {
      const options = { cwd: p.dir, env: { PROJECT: p.name, ...env, ...variables } };
      const command = start("docker", [...flags, "orchestrate", ...args.split(" ")], options);
      t.after(() => command.signal("SIGKILL"));
      return command;
    },
    exits: async (status, ...call) => expectStatus(await self.start(...call).done, status),
    ok: (...call) => self.exits(0, ...call),
  };
  return self;
}
