// Engines of a test's own, for what must not be done to the shared one: restarts, prunes, other versions.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { APP, ROOT } from "./project.js";
import { expectStatus, run } from "./run.js";

export const LAB_HOME = process.env.LAB_HOME ?? "/var/tmp/docker-orchestrate-lab";
export const COMPOSE_2 = join(LAB_HOME, "compose2/bin/docker-compose");
export const OLDEST_COMPOSE = join(LAB_HOME, "tools/compose-2.32.4/bin/docker-compose");

/** A reason to skip, where the lab cannot run. */
export const NO_LAB =
  process.getuid() === 0 && existsSync(join(LAB_HOME, "installed")) ? false : "needs root and `lab/engine install`";

/**
 * `suite` is Debian's: forky has engine 28, and bookworm 20.10. Only forky has a choice of image `store`, containerd or
 * classic. The caller must call `down`.
 */
export async function ownEngine(suite = "forky", images = [APP], store = "containerd", variables = {}) {
  const name = `e${randomBytes(3).toString("hex")}`;
  const lab = async (...args) => expectStatus(await run(join(ROOT, "lab/engine"), args, { env: variables }), 0);
  const env = { DOCKER_HOST: `unix://${LAB_HOME}/${name}/docker.sock`, DOCKER_CONTEXT: undefined };
  const engine = {
    name,
    env,
    /** Put before a command to run it where the engine's published ports are. */
    enter: [join(ROOT, "lab/engine"), "run", name],
    up: () => lab("up", name, suite, store),
    stop: () => lab("stop", name),
    down: () => lab("down", name),
  };
  try {
    await engine.up();
    expectStatus(
      await run("sh", ["-c", `docker save ${images.join(" ")} | docker -H ${env.DOCKER_HOST} load`], {
        env: { DOCKER_CONTEXT: undefined },
      }),
      0,
    );
  } catch (error) {
    await engine.down();
    throw error;
  }
  return engine;
}
