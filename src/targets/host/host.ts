import type { DockerCli } from "#docker/cli";
import type { Engine } from "#docker/engine";
import type { HookSetting } from "#hooks/host-command";
import type { Emit } from "#model/events";

/** One project on one engine, for the length of a command. */
export interface Host {
  readonly project: string;
  readonly engine: Engine;
  readonly cli: DockerCli;
  readonly emit: Emit;
  /** Aborts on Ctrl-C, or when the lock is lost. Putting things back does not heed it. */
  readonly signal: AbortSignal;
  readonly hooks: HookSetting;
}
