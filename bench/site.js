// A project to measure on, and timed `docker` commands in it.
import { readFileSync } from "node:fs";
import { send } from "../test/support/load.js";
import { dockerConfig, PLUGINS } from "../test/support/plugins.js";
import { APP, HAPROXY, project } from "../test/support/project.js";
import { expectStatus, run, start, until } from "../test/support/run.js";

const LIMIT_MS = 20 * 60_000;
const GNU_TIME = await run("time", ["--version"]).then(
  ({ output }) => /GNU/.test(output),
  () => false,
);

const cleanups = [];
/** Stands for a test, to the helpers that want one. */
export const scope = { after: (cleanup) => cleanups.push(cleanup) };

export async function cleanUp() {
  while (cleanups.length > 0) await cleanups.pop()();
}

/** It listens after 1 s, takes 50 ms a request, and exits at once on SIGTERM. All replicas are replaced together. */
export const web = (replicas, { order = "start-first", ...rest } = {}) => ({
  image: APP,
  environment: { VERSION: "${RELEASE:-v1}", BOOT_MS: 1000, WORK_MS: 50 },
  healthcheck: {
    test: ["CMD", "wget", "-qO-", "http://127.0.0.1:8080/health"],
    interval: "${INTERVAL:-1}s",
    retries: 60,
  },
  deploy: { replicas, update_config: { order, parallelism: 0, delay: "0s" } },
  ...rest,
});

/** It costs the engine as little as a container can, so that our own work shows. */
export const sleeper = (deploy) => ({
  image: APP,
  command: ["sleep", "100000"],
  stop_signal: "SIGKILL",
  network_mode: "none",
  environment: { VERSION: "${RELEASE:-v1}" },
  deploy,
});

export const OURS = "orchestrate deploy";
export const COMPOSE = "compose up -d --wait";
export const EXPOSE = `orchestrate expose web --http --image ${HAPROXY}`;

export const serves = (port, version) =>
  until(async () => (await send(port, { timeoutMs: 1000 })).body === version, `${version} to answer`);

export function site(model, files) {
  const env = dockerConfig(scope, { rollout: PLUGINS.rollout });
  const p = project(scope, model, { files });
  let version = 1;
  return Object.assign(p, {
    /** The variables of a version that has not been deployed yet. docker-rollout overwrites one named VERSION. */
    next: (variables) => ({ RELEASE: `v${++version}`, ...variables }),
    /** Runs `docker ARGS`, which must succeed. Gives its seconds, and the peak megabytes of its largest process. */
    async timed(args, variables) {
      const memory = `${env.DOCKER_CONFIG}/memory`;
      const [program, ...rest] = [...(GNU_TIME ? ["time", "-f%M", "-o", memory] : []), "docker", ...args.split(" ")];
      const began = performance.now();
      const command = start(program, rest, {
        cwd: p.dir,
        env: { PROJECT: p.name, ...env, ...variables },
        timeout: LIMIT_MS,
      });
      scope.after(() => command.signal("SIGKILL"));
      expectStatus(await command.done, 0);
      const seconds = (performance.now() - began) / 1000;
      return { seconds, megabytes: GNU_TIME ? (Number(readFileSync(memory, "utf8")) * 1024) / 1e6 : Number.NaN };
    },
  });
}
