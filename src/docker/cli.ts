import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { refusal } from "#util";

/** How to call the `docker` command so that it reaches the engine that the user chose. */
export interface DockerCli {
  readonly program: string;
  /** The flags before the subcommand, such as `--context X`. The CLI does not put them in the environment. */
  readonly flags: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly cwd: string;
  /** Compose's own program. `docker compose` starts it twice, the first time to ask what it is, so we start it ourselves. */
  readonly compose?: string;
}

export interface RunOptions {
  readonly input?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
  /** Receives each line of either output as it comes. */
  readonly onLine?: (line: string) => void;
}

export interface RunResult {
  readonly ok: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

export function spawnDocker(
  cli: DockerCli,
  args: readonly string[],
  options: RunOptions = {},
): ChildProcessWithoutNullStreams {
  const plugin = args[0] === "compose" ? cli.compose : undefined;
  // The variable tells a plugin that it is called as one, with Docker's flags first.
  const env = { ...cli.env, ...options.env, ...(plugin && { DOCKER_CLI_PLUGIN_ORIGINAL_CLI_COMMAND: cli.program }) };
  return spawn(plugin ?? cli.program, [...cli.flags, ...args], { cwd: cli.cwd, env, signal: options.signal });
}

export async function runDocker(cli: DockerCli, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const child = spawnDocker(cli, args, options);
  // A child that fails early closes its input; its exit status tells why.
  child.stdin.on("error", () => {}).end(options.input);
  const read = async (input: NodeJS.ReadableStream): Promise<string> => {
    if (!options.onLine) return text(input);
    const lines: string[] = [];
    for await (const line of createInterface({ input })) {
      options.onLine(line);
      lines.push(line);
    }
    return lines.join("\n");
  };
  try {
    const [[status], stdout, stderr] = await Promise.all([
      once(child, "close"),
      read(child.stdout),
      read(child.stderr),
    ]);
    options.signal?.throwIfAborted();
    return { ok: status === 0, stdout, stderr: stderr.trim() };
  } catch (error) {
    options.signal?.throwIfAborted();
    const { code, path } = error as NodeJS.ErrnoException;
    // Docker has the words for a plugin that cannot be started.
    if (path !== undefined && path === cli.compose) return runDocker({ ...cli, compose: undefined }, args, options);
    if (code !== "ENOENT") throw error;
    throw refusal("The docker command was not found.", "Install Docker, or put it on your PATH.");
  }
}

/** Runs `docker` on our own input and output, since it knows how to handle a terminal. Resolves with its exit status. */
export async function handTerminalTo(cli: DockerCli, args: readonly string[], signal?: AbortSignal): Promise<number> {
  const child = spawn(cli.program, [...cli.flags, ...args], { env: cli.env, stdio: "inherit", signal });
  return (await once(child, "exit"))[0] ?? 1;
}

/**
 * Has a container stopped and removed if this process ends before it calls the result. A shell in a session of its own
 * waits on a pipe from us, which the kernel closes even after a kill.
 */
export function removeOnDeath(cli: DockerCli, container: string): () => void {
  const script = 'name=$1; shift; read -r _ || { "$@" stop "$name"; "$@" rm --force --volumes "$name"; }';
  const watcher = spawn("/bin/sh", ["-c", script, "sh", container, cli.program, ...cli.flags], {
    cwd: cli.cwd,
    env: cli.env,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  watcher.on("error", () => {}).stdin.on("error", () => {});
  return () => void watcher.stdin.end("\n");
}
