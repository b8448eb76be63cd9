import { type DockerCli, runDocker } from "#docker/cli";
import { refusal } from "#util/errors";

/** 2.29 gives a mould its network by ID, which costs a clone its aliases. Before that, `delay: 0s` cannot be read. */
const OLDEST = "2.32.4";

const rank = (version: string): number => version.split(".").reduce((sum, part) => sum * 1000 + Number(part), 0);

let verdict: Promise<void> | undefined;

/** Refuses when Compose is missing or too old. A command has one Compose, so it is asked once. */
export function requireCompose(cli: DockerCli): Promise<void> {
  verdict ??= checkVersion(cli);
  return verdict;
}

/** A build with no number, such as "dev", is taken for a new one. */
async function checkVersion(cli: DockerCli): Promise<void> {
  const { ok, stdout } = await runDocker(cli, ["compose", "version", "--short"]);
  if (!ok) {
    throw refusal(
      "Docker Compose is not installed.",
      "Install the Compose plugin, so that `docker compose version` works.",
    );
  }
  const [version] = /\d+\.\d+\.\d+/.exec(stdout) ?? [];
  if (version && rank(version) < rank(OLDEST)) {
    throw refusal(
      `Docker Compose ${version} is too old. Version ${OLDEST} or later is needed.`,
      "Upgrade the Compose plugin, and check it with `docker compose version`.",
    );
  }
}
