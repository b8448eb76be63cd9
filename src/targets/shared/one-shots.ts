import type { DockerCli } from "#docker";
import type { Workload } from "#model";
import { failure, formatDuration, type Problem, parseDuration } from "#util";

const INFERRED_LIMIT_MS = 30 * 60_000;

export const NOT_A_ONE_SHOT = "If it is meant to keep running, set x-one-shot: false";

/** How long a one-shot may run. One that was only inferred may be a server, which would never finish. */
export const oneShotLimitMs = ({ env }: DockerCli, { oneShot }: Workload): number | undefined =>
  oneShot === "inferred" ? (parseDuration(env.ORCHESTRATE_ONE_SHOT_TIMEOUT ?? "") ?? INFERRED_LIMIT_MS) : undefined;

export const oneShotTimedOut = (limitMs: number): Problem =>
  failure(`did not finish in ${formatDuration(limitMs)}, and was left running. ${NOT_A_ONE_SHOT}`);
