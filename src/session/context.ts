import type { DockerCli, Engine } from "#docker";
import type { Self } from "#history/lock";
import type { HookSetting } from "#hooks/host-command";
import type { Emit } from "#model";
import type { Concealer } from "#secrets/concealer";
import type { ProjectFlags } from "#sources/compose/project";
import type { Located } from "#sources/kubernetes/place";

/** All that a command may use of the process that it runs in. */
export interface Context<Flags = unknown> {
  readonly flags: Flags & ChangeFlags;
  readonly cli: DockerCli;
  /** A connection that outlasts one project, and that whoever set it closes. */
  readonly engine?: Promise<Engine>;
  readonly hooks: HookSetting;
  readonly self: Self;
  readonly emit: Emit;
  readonly concealer: Concealer;
  /** The words after `docker orchestrate`, as they were typed. */
  readonly typed: readonly string[];
  /** Aborts on Ctrl-C. */
  readonly signal: AbortSignal;
  /** Absent when there is no terminal to ask on. */
  readonly confirm?: (question: string) => Promise<boolean>;
  /** What the command's manifests hold, by namespace, in the order in which it handles them. */
  readonly manifests?: ReadonlyMap<string, readonly Located[]>;
  readStdin(): Promise<string>;
  /** Opens a file in the user's editor, and waits. */
  edit(path: string): Promise<void>;
}

/** The flags of every command that changes a project. */
export interface ChangeFlags extends ProjectFlags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly lockTimeout?: number;
  readonly parallel?: number;
  readonly message?: string;
  /** False for `--no-trial`. */
  readonly trial?: boolean;
  readonly retryOnOld?: boolean;
  readonly verify?: number;
  readonly canary?: number;
  /** The project was named as a namespace, so no Compose file is looked for. */
  readonly namespace?: string;
  /** The project to use where nothing names one. */
  readonly fallbackProject?: string;
  /** Where a first deploy goes. After that the project remembers. */
  readonly target?: "host" | "swarm";
}
