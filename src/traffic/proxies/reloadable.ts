// A proxy whose mounted configuration has changed is reloaded with its ports open, where it can be.

import type { Engine } from "#docker";
import type { DeclaredMount, Replica } from "#model";
import type { ReverseProxy } from "./proxy.ts";

export interface Reloadable extends ReverseProxy {
  /** The folders that it reads only when it starts or reloads. */
  readonly folders: RegExp;
  /** Matches a container whose own command is the proxy. A script around it may do more with the files. */
  readonly command: RegExp;
  /** Turns the container's command into one that only checks the configuration. */
  checking(command: readonly string[]): string[];
  /** Whether a reload would load the file. `inPlace` says that the container sees its present text. */
  takesUp(engine: Engine, replica: Replica, mount: DeclaredMount, inPlace: boolean): Promise<boolean>;
  reload(engine: Engine, replica: Replica, signal: AbortSignal): Promise<void>;
}
