import { type DockerCli, runDocker } from "../docker/cli.ts";
import { refusal } from "../model/errors.ts";

/** The oldest that `npm run test:versions` runs on. */
const OLDEST = { major: 2, minor: 26 };

/** Refuses when Compose is missing or too old. A build with no number, such as "dev", is taken for a new one. */
export async function requireCompose(cli: DockerCli): Promise<void> {
  const { ok, stdout } = await runDocker(cli, ["compose", "version", "--short"]);
  if (!ok) {
    throw refusal(
      "Docker Compose is not installed.",
      "Install the Compose plugin, so that `docker compose version` works.",
    );
  }
  const [version, major, minor] = /\b(\d+)\.(\d+)\.\d+/.exec(stdout.replace(/^v/, "")) ?? [];
  if (version && (Number(major) - OLDEST.major || Number(minor) - OLDEST.minor) < 0) {
    throw refusal(
      `Docker Compose ${version} is too old. Version ${OLDEST.major}.${OLDEST.minor} or later is needed.`,
      "Upgrade the Compose plugin, and check it with `docker compose version`.",
    );
  }
}
